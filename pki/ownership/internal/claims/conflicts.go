package claims

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// State is how sure a conflict is.
type State int

// The states. Of the first three, each says more than the next.
const (
	// Live is a fight that goes on, or that the catalog predicts.
	Live State = iota
	// Quiet is one that the latest run did not show.
	Quiet
	// Undecided is one between a name and a number that may be the same account.
	Undecided
	// Unplaced is a change that an Exec keeps making to a relative path, from a directory that nothing shows.
	Unplaced
)

// Conflict is a fight over one attribute of one file, or of all the files that one command sweeps.
type Conflict struct {
	Path string
	// Paths lists the files if there are several. Path is then their tree, and the party that sweeps it is the last.
	Paths     []string
	Attribute Attribute
	Parties   []Party
	State     State
	// Runs counts the runs that show it.
	Runs int
	// Refreshes lists what is restarted or run as a result.
	Refreshes []string
	// Suspects are Execs of unknown effect that ran beside a fight with a party outside Puppet.
	Suspects []string
	// ThroughLink says that the parties are taken to reach one file, though no link was seen.
	ThroughLink bool

	sweep sweep
}

type fileAttribute struct {
	path      string
	attribute Attribute
}

// partyPair is two resources that disagree about an attribute.
type partyPair struct {
	first, second string
	attribute     Attribute
}

// conflictSearch is the state of one call of Conflicts.
type conflictSearch struct {
	*Index
	found    []*Conflict
	examined map[targetFile]bool
	// byFile and byPair hold each conflict by its file, and by any two of its parties.
	byFile map[fileAttribute]*Conflict
	byPair map[partyPair]*Conflict
	// suspectsByRun remembers the suspects of each run.
	suspectsByRun map[*runs.Run][]string
}

// mostComparisons bounds the work on a catalog in which hundreds of Execs each reach most of the files.
// It is many times what the largest catalog needs otherwise.
const mostComparisons = 20_000_000

// Conflicts returns the fights, sorted by path and then as owner, group and mode.
func (ix *Index) Conflicts() ([]Conflict, error) {
	s := &conflictSearch{
		Index:         ix,
		examined:      map[targetFile]bool{},
		byFile:        map[fileAttribute]*Conflict{},
		byPair:        map[partyPair]*Conflict{},
		suspectsByRun: map[*runs.Run][]string{},
	}
	for _, path := range ix.namedPaths {
		s.examine(ix.fileAt(path), true)
	}
	// Two trees or patterns can meet in a file that no one names.
	for _, c := range ix.claims {
		for _, at := range ix.sampleFiles(c) {
			s.examine(at, false)
		}
	}
	if s.comparisons > mostComparisons {
		return nil, finding.Invalidf("so many Execs of the catalog reach the same files that comparing them is %w "+
			"of %d steps", limit.ErrExceeded, mostComparisons)
	}
	s.addRuns()
	s.found = s.joinSweeps()
	conflicts := make([]Conflict, len(s.found))
	for i, c := range s.found {
		slices.Sort(c.Refreshes)
		c.Refreshes = slices.Compact(c.Refreshes)
		conflicts[i] = *c
	}
	slices.SortStableFunc(conflicts, func(a, b Conflict) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path),
			cmp.Compare(slices.Index(attributes, a.Attribute), slices.Index(attributes, b.Attribute)))
	})
	return conflicts, nil
}

// sampleFiles returns files that stand for those which a claim reaches without naming them.
func (ix *Index) sampleFiles(c *claim) []targetFile {
	var files []targetFile
	if c.isGlob {
		paths, _ := ix.m.Glob(c.root) // the pattern itself stands for what cannot be listed
		for _, match := range paths {
			files = append(files, ix.fileAt(match))
		}
		files = append(files, targetFile{c.root, machine.File})
	}
	if c.depth > 0 && (c.isGlob || ix.fileAt(c.root).kind == machine.Directory) {
		for _, name := range append([]string{"*"}, c.filter.Names()...) {
			files = append(files,
				targetFile{ix.m.Join(c.root, name), machine.File}, targetFile{
					ix.m.Join(c.root, name), machine.Directory,
				})
		}
	}
	return files
}

// disagreement is the parties that undo each other on one file.
type disagreement struct {
	sides []actorClaims
	pairs []partyPair
	state State
}

func (s *conflictSearch) examine(at targetFile, isNamed bool) {
	if s.examined[at] || s.comparisons > mostComparisons {
		return
	}
	s.examined[at] = true
	s.m.Report("paths compared", len(s.examined))
	applied := s.claimsOn(at)
	for _, attribute := range attributes {
		c := s.findDisagreement(groupByActor(attribute, at, applied))
		if len(c.pairs) > 0 &&
			(isNamed || slices.ContainsFunc(c.pairs, func(pair partyPair) bool { return s.byPair[pair] == nil })) {
			s.report(fileAttribute{at.path, attribute}, c)
		}
	}
}

func (s *conflictSearch) findDisagreement(sides []actorClaims) disagreement {
	c := disagreement{state: Undecided}
	if s.comparisons += len(sides) * (len(sides) - 1) / 2; s.comparisons > mostComparisons {
		return c
	}
	isInvolved := make([]bool, len(sides))
	for i, a := range sides {
		for j, b := range sides[:i] {
			if a.Resource == b.Resource || !s.bothKeepActing(a, b) {
				continue
			}
			holds := s.undoes(a, b).And(s.undoes(b, a))
			if holds == truth.No {
				continue
			}
			attribute := a.last().attribute
			isInvolved[i], isInvolved[j] = true, true
			c.pairs = append(c.pairs, partyPair{b.Resource, a.Resource, attribute})
			if holds == truth.Yes {
				c.state = min(c.state, s.stateOf(a, b))
			}
		}
	}
	for i, a := range sides {
		if isInvolved[i] &&
			!slices.ContainsFunc(c.sides, func(known actorClaims) bool { return known.Resource == a.Resource }) {
			c.sides = append(c.sides, a)
		}
	}
	return c
}

// bothKeepActing reports whether two parties both go on acting.
func (s *conflictSearch) bothKeepActing(a, b actorClaims) bool {
	if a.IsSetting() || b.IsSetting() {
		return a.IsSetting() != b.IsSetting() && s.keepsActing(a, b) && s.keepsActing(b, a)
	}
	if a.seen != nil || b.seen != nil {
		return s.seriesOf(a).SharesRun(s.seriesOf(b))
	}
	return s.keepsActing(a, b) && s.keepsActing(b, a)
}

func (s *conflictSearch) keepsActing(a, against actorClaims) bool {
	switch {
	case !a.runsOnce && !a.onRefresh, s.seriesOf(a).Times() > 1:
		return true
	case a.runsOnce:
		return false
	}
	_, refreshed := slices.BinarySearch(s.catalog.Refreshes(against.Resource), a.Resource)
	return refreshed
}

// seriesOf is what the runs show of a party, or nil.
func (s *conflictSearch) seriesOf(a actorClaims) *runs.Series {
	if a.seen != nil {
		return a.seen
	}
	if a.IsExec() {
		return s.history.Find(runs.Key{Resource: a.Resource})
	}
	key := runs.Key{Resource: a.Resource, Attribute: a.last().attribute, To: s.party(a).Value}
	if len(a.applied[0].file.Names) > 0 {
		key.Resource = fmt.Sprintf("File[%s]", a.at.path)
	}
	return s.history.Find(key)
}

// stateOf is Quiet if the latest run shows neither party acting, and one of them need not act on every run.
func (s *conflictSearch) stateOf(a, b actorClaims) State {
	isConditional := func(a actorClaims) bool { return a.seen != nil || a.isGuarded || a.runsOnce }
	if s.history.Runs() > 0 && (isConditional(a) || isConditional(b)) && !s.seriesOf(a).IsCurrent() &&
		!s.seriesOf(b).IsCurrent() {
		return Quiet
	}
	return Live
}

func (s *conflictSearch) report(at fileAttribute, c disagreement) {
	conflict := &Conflict{Path: at.path, Attribute: at.attribute, State: c.state}
	kinds := []PartyKind{File, Setting, Exec}
	slices.SortStableFunc(c.sides, func(a, b actorClaims) int {
		return cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind))
	})
	conflict.sweep = sweepOf(c.sides[len(c.sides)-1])
	for _, side := range c.sides {
		conflict.Parties = append(conflict.Parties, s.party(side))
		conflict.Refreshes = append(conflict.Refreshes, s.refreshes(side.Resource, s.seriesOf(side))...)
	}
	for _, pair := range c.pairs {
		s.byPair[pair] = cmp.Or(s.byPair[pair], conflict)
	}
	s.byFile[at], s.found = conflict, append(s.found, conflict)
}

// refreshes lists what a resource refreshes, from the catalog or else from the log lines that schedule it.
// A log at the level notice shows refreshes but not their causes, so all those of the run are then listed.
func (s *conflictSearch) refreshes(resource string, series *runs.Series) []string {
	if s.catalog.Find(resource) != nil {
		return s.catalog.Refreshes(resource)
	}
	if scheduled := s.history.Scheduled(resource); len(scheduled) > 0 || series == nil || s.history.NamesCauses() {
		return scheduled
	}
	return series.LastRun().Refreshed
}
