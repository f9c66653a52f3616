package fight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// State is how sure a conflict is.
type State int

// The states.
const (
	// Live is a fight that goes on, or that the catalog predicts.
	Live State = iota
	// Quiet is one that the latest run did not show.
	Quiet
	// Undecided is one between a name and a number that may be the same account.
	Undecided
)

// Conflict is a fight over one attribute of one file.
type Conflict struct {
	Path      string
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
}

type place struct {
	path      string
	attribute Attribute
}

// search is the state of one call of Conflicts.
type search struct {
	*Field
	found []*Conflict
	// byPlace and byPair hold each conflict by its file, and by any two of its parties.
	byPlace map[place]*Conflict
	byPair  map[[2]place]*Conflict
	// hiding remembers the suspects of each run.
	hiding map[*runs.Run][]string
}

// Conflicts returns the fights, sorted by path and then as owner, group and mode.
func (f *Field) Conflicts() []Conflict {
	s := &search{Field: f, byPlace: map[place]*Conflict{}, byPair: map[[2]place]*Conflict{}, hiding: map[*runs.Run][]string{}}
	probed := map[string]bool{}
	for _, path := range f.probes {
		if !probed[path] {
			probed[path] = true
			s.examine(f.spotAt(path), true)
		}
	}
	// Two trees or patterns can meet in a file that no one names.
	for _, c := range f.claims {
		for _, at := range f.samples(c) {
			s.examine(at, false)
		}
	}
	s.addRuns()
	conflicts := make([]Conflict, len(s.found))
	for i, c := range s.found {
		slices.Sort(c.Refreshes)
		c.Refreshes = slices.Compact(c.Refreshes)
		conflicts[i] = *c
	}
	slices.SortStableFunc(conflicts, func(a, b Conflict) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), slices.Index(attributes, a.Attribute)-slices.Index(attributes, b.Attribute))
	})
	return conflicts
}

// samples returns files that stand for those which a claim reaches without naming them.
func (f *Field) samples(c *claim) []spot {
	var samples []spot
	if c.isGlob {
		matches, _ := f.m.Glob(c.root) // the pattern itself stands for what cannot be listed
		for _, match := range matches {
			samples = append(samples, f.spotAt(match))
		}
		samples = append(samples, spot{c.root, machine.File})
	}
	if c.depth > 0 && (c.isGlob || f.spotAt(c.root).kind == machine.Directory) {
		for _, name := range append([]string{"*"}, c.filter.Names()...) {
			samples = append(samples, spot{f.m.Join(c.root, name), machine.File}, spot{f.m.Join(c.root, name), machine.Directory})
		}
	}
	return samples
}

// contest is the parties that undo each other on one file.
type contest struct {
	stances []stance
	pairs   [][2]place
	state   State
}

func (s *search) examine(at spot, isNamed bool) {
	reaches := s.reaching(at)
	for _, attribute := range attributes {
		c := s.contest(stancesOn(attribute, at, reaches))
		if len(c.pairs) > 0 && (isNamed || slices.ContainsFunc(c.pairs, func(pair [2]place) bool { return s.byPair[pair] == nil })) {
			s.report(place{at.path, attribute}, c)
		}
	}
}

func (s *search) contest(stances []stance) contest {
	c := contest{state: Undecided}
	fights := make([]bool, len(stances))
	for i, a := range stances {
		for j, b := range stances[:i] {
			if a.Resource == b.Resource || !s.meet(a, b) {
				continue
			}
			truth := min(s.undoes(a, b), s.undoes(b, a))
			if truth == command.No {
				continue
			}
			attribute := a.last().attribute
			fights[i], fights[j] = true, true
			c.pairs = append(c.pairs, [2]place{{b.Resource, attribute}, {a.Resource, attribute}})
			if truth == command.Yes {
				c.state = min(c.state, s.stateOf(a, b))
			}
		}
	}
	for i, a := range stances {
		if fights[i] && !slices.ContainsFunc(c.stances, func(known stance) bool { return known.Resource == a.Resource }) {
			c.stances = append(c.stances, a)
		}
	}
	return c
}

// meet reports whether two parties both go on acting.
func (s *search) meet(a, b stance) bool {
	if a.IsSetting() || b.IsSetting() {
		return a.IsSetting() != b.IsSetting() && s.recurs(a, b) && s.recurs(b, a)
	}
	if a.seen != nil || b.seen != nil {
		return s.seriesOf(a).SharesRun(s.seriesOf(b))
	}
	return s.recurs(a, b) && s.recurs(b, a)
}

func (s *search) recurs(a, against stance) bool {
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
func (s *search) seriesOf(a stance) *runs.Series {
	if a.seen != nil {
		return a.seen
	}
	if a.IsExec() {
		return s.history.Find(runs.Key{Resource: a.Resource})
	}
	key := runs.Key{Resource: a.Resource, Attribute: a.last().attribute, To: s.party(a).Value}
	if len(a.reaches[0].file.Names) > 0 {
		key.Resource = fmt.Sprintf("File[%s]", a.at.path)
	}
	return s.history.Find(key)
}

// stateOf lets a later run overrule an earlier one, or a guard that the catalog cannot work out.
func (s *search) stateOf(a, b stance) State {
	isConditional := func(a stance) bool { return a.seen != nil || a.isGuarded || a.runsOnce }
	if s.history.Runs() > 0 && (isConditional(a) || isConditional(b)) && !s.seriesOf(a).IsCurrent() && !s.seriesOf(b).IsCurrent() {
		return Quiet
	}
	return Live
}

func (s *search) report(at place, c contest) {
	conflict := &Conflict{Path: at.path, Attribute: at.attribute, State: c.state}
	class := func(a stance) int {
		switch {
		case a.IsSetting():
			return 1
		case a.IsExec():
			return 2
		}
		return 0
	}
	slices.SortStableFunc(c.stances, func(a, b stance) int { return class(a) - class(b) })
	for _, stance := range c.stances {
		conflict.Parties = append(conflict.Parties, s.party(stance))
		conflict.Refreshes = append(conflict.Refreshes, s.refreshes(stance.Resource, s.seriesOf(stance))...)
	}
	for _, pair := range c.pairs {
		s.byPair[pair] = cmp.Or(s.byPair[pair], conflict)
	}
	s.byPlace[at], s.found = conflict, append(s.found, conflict)
}

// refreshes asks the catalog, then the lines that schedule a refresh. A log at the level
// notice has only the refreshes themselves, which are then put down to the fight.
func (s *search) refreshes(resource string, series *runs.Series) []string {
	if s.catalog.Find(resource) != nil {
		return s.catalog.Refreshes(resource)
	}
	if scheduled := s.history.Scheduled(resource); len(scheduled) > 0 || series == nil || s.history.NamesCauses() {
		return scheduled
	}
	return series.LastRun().Refreshed
}
