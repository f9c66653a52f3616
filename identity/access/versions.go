package access

import (
	"math"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// behaviour is what differs between Salt's versions. How each one lists its keys is in the package keystore.
type behaviour struct {
	// refusesEmptyRule means that a rule which matches nobody allows nothing. That is the fix for CVE-2022-22941.
	refusesEmptyRule bool
	// checksAtSyndic means that a master sends the user's rules down with a job, and a syndic applies them.
	checksAtSyndic bool
	// splitsCache means that grains and pillar have a directory each.
	splitsCache bool
	// readsKeyFirst means that a rule for '*' always fits, and one for '@...' never does.
	readsKeyFirst bool
	// hidesRunnerArguments means that a rule sees none of a runner's arguments,
	// since the master looks for them a level too high.
	hidesRunnerArguments bool
	// mixesUpPatternKeys means that an account which only a pattern in publisher_acl covers may get no key file.
	mixesUpPatternKeys bool
	// Dialect is how targets are matched.
	target.Dialect
}

// releaseRange is the releases from one up to, and without, another.
type releaseRange struct{ from, until saltversion.Version }

func between(major, minor, untilMajor, untilMinor int) releaseRange {
	return releaseRange{
		from:  saltversion.Version{Major: major, Minor: minor},
		until: saltversion.Version{Major: untilMajor, Minor: untilMinor},
	}
}

// restOf is a release and the later ones of its series.
func restOf(major, minor int) releaseRange { return between(major, minor, major+1, 0) }

// since is a release and every later one.
func since(major, minor int) releaseRange { return between(major, minor, math.MaxInt, 0) }

// behaviourOf holds the table. Salt keeps several series alive, so a change arrives once in each.
func behaviourOf(version saltversion.Version) behaviour {
	in := func(ranges ...releaseRange) bool {
		return slices.ContainsFunc(ranges, func(s releaseRange) bool {
			return version.Compare(s.from) >= 0 && version.Compare(s.until) < 0
		})
	}
	return behaviour{
		refusesEmptyRule:     in(restOf(3002, 8), restOf(3003, 4), between(3004, 1, 3006, 0)),
		checksAtSyndic:       in(since(3006, 0)),
		splitsCache:          in(since(3008, 0)),
		readsKeyFirst:        in(since(3008, 0)),
		mixesUpPatternKeys:   in(since(3007, 0)),
		hidesRunnerArguments: in(since(3008, 6)),
		Dialect: target.Dialect{
			NeedsData:          in(restOf(3006, 26), restOf(3007, 15), since(3008, 2)),
			PatternsMatchKeys:  in(restOf(3006, 28), restOf(3007, 15), since(3008, 3)),
			SplitsGlobs:        in(since(3008, 0)),
			FailsOnEmptyID:     in(since(3008, 0)),
			HasResources:       in(since(3008, 0)),
			CompoundNeedsCache: in(since(3008, 0)),
		},
	}
}

// behaviourFor is behaviourOf, but for a version that is only assumed and that no cache of 3008 bears out.
// Such a master is likely older, so it is taken to match as 3006.0 does, which also lets the most through.
func behaviourFor(choice saltversion.Choice, hasSplitCache bool) behaviour {
	b := behaviourOf(choice.Version)
	if choice.Source == saltversion.Assumed && !hasSplitCache {
		b.Dialect, b.hidesRunnerArguments, b.mixesUpPatternKeys = target.Dialect{}, false, false
	}
	return b
}
