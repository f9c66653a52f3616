package claims

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// sweep is one act that reaches many files, such as a chown -R. The zero sweep is none.
type sweep struct {
	resource, value string
	// root is the top of the tree or the pattern, and is empty if runs alone show the act.
	root string
	// run stands in for the resource of a party outside Puppet: it is the run that set those files back.
	run *runs.Run
}

// sweepOf returns the sweep by which an Exec reaches the file, if it does not name that file alone.
func sweepOf(side actorClaims) sweep {
	c, act := side.last(), sweep{resource: side.Resource, value: side.last().values[0]}
	switch {
	case !side.IsExec():
		return sweep{}
	case c.depth > 0 || c.isGlob:
		act.root = c.root
	case side.seen == nil || side.seen.Path == "":
		return sweep{}
	}
	return act
}

// joinSweeps makes one conflict of all those that one sweep causes over one attribute.
func (s *conflictSearch) joinSweeps() []*Conflict {
	type cause struct {
		sweep
		attribute Attribute
		state     State
	}
	causeOf := func(c *Conflict) cause { return cause{c.sweep, c.Attribute, c.State} }
	byCause := map[cause][]*Conflict{}
	for _, c := range s.found {
		byCause[causeOf(c)] = append(byCause[causeOf(c)], c)
	}
	var joined []*Conflict
	for _, c := range s.found {
		switch alike := byCause[causeOf(c)]; {
		case c != alike[0]:
		case len(alike) == 1 || c.sweep == sweep{} || c.sweep.run != nil && !s.looksLikeATree(alike):
			joined = append(joined, alike...)
		default:
			joined = append(joined, s.join(alike))
		}
	}
	return joined
}

// looksLikeATree reports whether files that something outside Puppet changes are too alike for that to be chance.
func (s *conflictSearch) looksLikeATree(conflicts []*Conflict) bool {
	const fewestFiles, fewestLevels = 3, 2
	top := s.commonDir(conflicts)
	return len(conflicts) >= fewestFiles && s.m.IsAbs(top) && len(s.m.Names(top)) >= fewestLevels
}

// commonDir returns the closest path that is or holds the path of each conflict.
func (s *conflictSearch) commonDir(conflicts []*Conflict) string {
	top := conflicts[0].Path
	for _, c := range conflicts {
		for !s.m.Within(top, c.Path) && s.m.Dir(top) != top {
			top = s.m.Dir(top)
		}
	}
	return top
}

// join lists the party that sweeps last, as it stands in each of the conflicts.
func (s *conflictSearch) join(conflicts []*Conflict) *Conflict {
	first := conflicts[0]
	joined := &Conflict{
		Path: cmp.Or(first.sweep.root, s.commonDir(conflicts)), Attribute: first.Attribute, State: first.State,
		Suspects: first.Suspects,
	}
	sweeper := first.Parties[len(first.Parties)-1]
	isListed := map[string]bool{sweeper.Resource: true}
	for _, c := range conflicts {
		joined.Paths, joined.Refreshes = append(joined.Paths, c.Path), append(joined.Refreshes, c.Refreshes...)
		joined.Runs = max(joined.Runs, c.Runs)
		for _, party := range c.Parties {
			if !isListed[party.Resource] {
				isListed[party.Resource], joined.Parties = true, append(joined.Parties, party)
			}
		}
	}
	joined.Parties = append(joined.Parties, sweeper)
	slices.Sort(joined.Paths)
	return joined
}
