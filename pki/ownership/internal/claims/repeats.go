package claims

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// addRuns counts the runs that show each conflict, and finds a party for each repeated change that has none yet.
func (s *conflictSearch) addRuns() {
	var unexplained []*runs.Series
	for _, series := range s.series {
		if series.Attribute == "" {
			continue
		}
		if c := s.conflictBehind(series); c != nil {
			c.Runs = max(c.Runs, series.Times())
		} else if !s.replacesOwnValue(series) {
			unexplained = append(unexplained, series)
		}
	}
	for _, series := range s.reportSwaps(unexplained) {
		// A correction made once is no fight.
		if series.Times() > 1 {
			s.reportSeries(series, nil)
		}
	}
}

// conflictBehind returns the conflict that a change is part of, which may be one over a whole tree.
func (s *conflictSearch) conflictBehind(series *runs.Series) *Conflict {
	at := fileAttribute{s.pathOf(series), series.Attribute}
	if c := s.byFile[at]; c != nil {
		return c
	}
	file := s.fileAt(at.path)
	c := s.findDisagreement(groupByActor(at.attribute, file, s.claimsOn(file)))
	if len(c.pairs) == 0 {
		return nil
	}
	if known := s.byPair[c.pairs[0]]; known != nil {
		known.State = min(known.State, c.state)
		return known
	}
	s.report(at, c)
	return s.byFile[at]
}

// replacesOwnValue reports whether the resource only replaces what it set itself,
// as when its manifest is edited to and fro.
func (s *conflictSearch) replacesOwnValue(series *runs.Series) bool {
	earlier := series.Key
	earlier.To = series.From
	return series.From != series.To && s.history.Find(earlier) != nil
}

// reportSwaps reports resources that keep swapping two values within a run: they reach one
// file, through a link that is not on the examined disk. It returns the other changes.
func (s *conflictSearch) reportSwaps(unexplained []*runs.Series) []*runs.Series {
	type swap struct {
		attribute      Attribute
		from, to, name string
	}
	paired := map[*runs.Series]bool{}
	// Two paths with the same last name are probably one file. With different names, both changes must repeat.
	for _, byName := range []bool{true, false} {
		waiting := map[swap]*runs.Series{}
		for _, b := range unexplained {
			key := swap{attribute: b.Attribute, from: b.From, to: b.To}
			if byName {
				key.name = s.m.Base(s.pathOf(b))
			}
			if paired[b] || !byName && b.Times() < 2 {
				continue
			}
			a := waiting[swap{key.attribute, key.to, key.from, key.name}]
			if a == nil || paired[a] || max(a.Times(), b.Times()) < 2 || !a.SharesRun(b) || s.areTwoFiles(a, b) {
				waiting[key] = b
				continue
			}
			paired[a], paired[b] = true, true
			s.reportSeries(a, b)
		}
	}
	return slices.DeleteFunc(unexplained, func(series *runs.Series) bool { return paired[series] })
}

func (s *conflictSearch) areTwoFiles(a, b *runs.Series) bool {
	if s.isUnplaced(a) || s.isUnplaced(b) {
		return false
	}
	one, oneErr := s.m.Stat(s.pathOf(a))
	other, otherErr := s.m.Stat(s.pathOf(b))
	return oneErr == nil && otherErr == nil && one.ID != other.ID
}

// reportSeries reports a fight between two changes, or between one and a party outside Puppet.
func (s *conflictSearch) reportSeries(own, other *runs.Series) {
	if other != nil && s.isUnplaced(own) {
		own, other = other, own
	}
	c := &Conflict{Path: s.pathOf(own), Attribute: own.Attribute, ThroughLink: other != nil && !s.isUnplaced(other)}
	for _, series := range []*runs.Series{own, other} {
		if series != nil {
			party := s.actorOf(series).Party
			party.Value, c.Runs = series.To, max(c.Runs, series.Times())
			c.Parties = append(c.Parties, party)
			c.Refreshes = append(c.Refreshes, s.refreshes(party.Resource, series)...)
		}
	}
	if other == nil {
		// A nightly job leaves most runs quiet, so a quiet run does not end this kind of fight.
		c.Parties = append(c.Parties, Party{Kind: Outside, Value: cmp.Or(own.From, "unknown")})
		c.Suspects = slices.DeleteFunc(slices.Clone(s.suspects(own.LastRun())), func(exec string) bool {
			return exec == own.Resource
		})
		c.sweep = sweep{value: own.From, run: own.LastRun()}
		if s.isUnplaced(own) {
			c.State, c.sweep = Unplaced, sweep{}
		}
	} else if !own.IsCurrent() && !other.IsCurrent() {
		c.State = Quiet
	}
	s.found = append(s.found, c)
}

// suspects lists the Execs of a run whose commands are not known to be harmless.
func (s *conflictSearch) suspects(run *runs.Run) []string {
	suspects, known := s.suspectsByRun[run]
	if !known {
		for _, exec := range run.Execs {
			const most = 20
			if _, isUnknown := s.unknownExecs[exec]; (isUnknown || s.catalog.Find(exec) == nil) &&
				len(suspects) < most {
				suspects = append(suspects, exec)
			}
		}
		slices.Sort(suspects)
		s.suspectsByRun[run] = suspects
	}
	return suspects
}
