package access

import "github.com/nodetrust/nodetrust/internal/saltversion"

// behaviour is what differs between Salt's versions.
type behaviour struct {
	// refusesEmptyRule: a rule that matches nobody allows nothing (the fix for CVE-2022-22941).
	refusesEmptyRule bool
	// checksAtSyndic: a master sends the user's rules down with a job, and a syndic applies them.
	checksAtSyndic bool
	// splitsCache: grains and pillar have a directory each, and keys are read through a driver.
	splitsCache bool
	// readsKeyFirst: a rule for '*' always fits, and one for '@...' never.
	readsKeyFirst bool
	// patternsMatchKeys: globs and regexes also match the keys of a mapping.
	patternsMatchKeys bool
}

// behaviours holds each behaviour from its version until the next row's.
var behaviours = [...]struct {
	major, minor int
	behaviour
}{
	{3002, 8, behaviour{refusesEmptyRule: true}},
	{3003, 0, behaviour{}},
	{3003, 4, behaviour{refusesEmptyRule: true}},
	{3004, 0, behaviour{}},
	{3004, 1, behaviour{refusesEmptyRule: true}},
	{3006, 0, behaviour{checksAtSyndic: true}},
	{3008, 0, behaviour{checksAtSyndic: true, splitsCache: true, readsKeyFirst: true}},
	{3008, 3, behaviour{checksAtSyndic: true, splitsCache: true, readsKeyFirst: true, patternsMatchKeys: true}},
}

func behaviourOf(version saltversion.Version) (b behaviour) {
	for _, row := range behaviours {
		if version.AtLeast(row.major, row.minor) {
			b = row.behaviour
		}
	}
	return b
}
