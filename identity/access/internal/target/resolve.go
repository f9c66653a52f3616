package target

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Set is whom an expression matches.
type Set struct {
	*Expression
	// Faults are the minions whose data is damaged, sorted. One that IsFatal empties the set.
	Faults []Fault
	// Cause says why some minions are Unsure.
	Cause error

	minions []miniondata.Minion
	answers []answer
	mutex   sync.Mutex
	causeAt int
}

type answer struct {
	holds truth.Value
	// forLackOfData means that the minion has no data, and that with data the answer could be another.
	forLackOfData bool
}

// Fault is damaged data of one minion.
type Fault struct {
	ID string
	miniondata.Data
}

// IsFatal reports whether Salt gives up the whole expression over it.
func (f Fault) IsFatal() bool { return f.State == miniondata.Corrupt }

// HasFatalFault reports whether the set is empty because of a fatal fault.
func (s *Set) HasFatalFault() bool { return slices.ContainsFunc(s.Faults, Fault.IsFatal) }

// Match resolves all the targets in one pass over the cache. It fails only on what is over
// a limit or cannot be known; what Salt itself fails on is an empty Set that says why.
func (m *Matcher) Match(specs ...Spec) ([]*Set, error) {
	sets := make([]*Set, len(specs))
	need, readsLeftovers := miniondata.Need{}, false
	for i, spec := range specs {
		expression, err := m.compile(spec)
		if err != nil {
			return nil, err
		}
		sets[i] = &Set{Expression: expression, minions: m.Cache.Minions, answers: make([]answer, len(m.Cache.Minions))}
		for _, test := range expression.tests {
			test.addTo(need)
			readsLeftovers = readsLeftovers || test.byAddress
		}
	}
	wanted := func(minion miniondata.Minion) bool { return minion.HasKey || minion.Listed || readsLeftovers }
	err := m.Cache.Each(need, wanted, func(index int, record *miniondata.Record) error {
		for _, set := range sets {
			if err := set.judge(index, record); err != nil {
				return err
			}
		}
		return m.Regexes.Err()
	})
	for _, set := range sets {
		slices.SortStableFunc(set.Faults, func(a, b Fault) int { return cmp.Compare(a.ID, b.ID) })
		if set.HasFatalFault() {
			clear(set.answers)
		}
	}
	return sets, err
}

func (n *node) addTo(need miniondata.Need) {
	pick, known := need[string(n.bank)]
	if n.keys == nil || known && pick == nil {
		need[string(n.bank)] = nil
		return
	}
	if !known {
		pick = payload.Pick{}
		need[string(n.bank)] = pick
	}
	for _, key := range n.keys {
		pick[key] = nil
	}
}

func (s *Set) judge(index int, record *miniondata.Record) error {
	minion := s.minions[index]
	// Salt has a fixed answer for a minion without data; withUnknowns has Maybe there, to tell when that made the
	// difference.
	var space [2][8]truth.Value
	asSalt, withUnknowns, lacksData := space[0][:0], space[1][:0], false
	for _, n := range s.tests {
		holds, err := s.runTest(n, index, record.Bank(n.bank))
		if err != nil {
			return err
		}
		asSalt = append(asSalt, holds)
		if record.Bank(n.bank).State == miniondata.Missing {
			holds, lacksData = truth.Maybe, true
		}
		withUnknowns = append(withUnknowns, holds)
	}
	holds := s.root.evaluate(minion, asSalt)
	forLackOfData := lacksData && holds != truth.Maybe && s.root.evaluate(minion, withUnknowns) == truth.Maybe
	s.answers[index] = answer{holds, forLackOfData}
	if holds == truth.Maybe {
		s.noteCause(index, record)
	}
	return nil
}

func (s *Set) runTest(n *node, index int, data *miniondata.Data) (truth.Value, error) {
	if !s.minions[index].HasKey && !n.byAddress {
		return truth.No, nil
	}
	switch data.State {
	case miniondata.Missing:
		return n.withoutData, nil
	case miniondata.Unknown:
		if errors.Is(data.Cause, limit.ErrExceeded) {
			return truth.Maybe, data.Cause
		}
		return truth.Maybe, nil
	case miniondata.Corrupt, miniondata.Unusable:
		s.noteFault(index, *data)
		return truth.No, nil
	}
	matched, err := n.test(data.Value)
	if _, isSalts := errors.AsType[malformedError](err); isSalts {
		s.noteFault(index, miniondata.Data{State: miniondata.Corrupt, Cause: err})
		err = nil
	}
	return truth.Of(matched), err
}

func (s *Set) noteFault(index int, data miniondata.Data) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.Faults = append(s.Faults, Fault{s.minions[index].ID, data})
}

// noteCause keeps the first minion's, so that the output does not depend on timing.
func (s *Set) noteCause(index int, record *miniondata.Record) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.Cause == nil || index < s.causeAt {
		for _, n := range s.tests {
			if data := record.Bank(n.bank); data.State == miniondata.Unknown {
				s.Cause, s.causeAt = data.Cause, index
			}
		}
	}
}

func (s *Set) ids(keep func(index int, a answer) bool) []string {
	var ids []string
	for i, a := range s.answers {
		if keep(i, a) {
			ids = append(ids, s.minions[i].ID)
		}
	}
	return ids
}

// Matched returns the ids that are known to match, sorted like every list here.
func (s *Set) Matched() []string {
	return s.ids(func(_ int, a answer) bool { return a.holds == truth.Yes })
}

// Unsure returns the ids whose answer depends on data that could not be read.
func (s *Set) Unsure() []string {
	return s.ids(func(_ int, a answer) bool { return a.holds == truth.Maybe })
}

// ForLackOfData returns the ids that got that answer only because their data is missing.
func (s *Set) ForLackOfData(holds truth.Value) []string {
	return s.ids(func(_ int, a answer) bool { return a.forLackOfData && a.holds == holds })
}

// HasAny reports whether anybody matches.
func (s *Set) HasAny() truth.Value {
	some := truth.No
	for _, a := range s.answers {
		some = some.Or(a.holds)
	}
	return some
}

// FitsIn reports whether other matches everybody that s does. Both come from one cache.
func (s *Set) FitsIn(other *Set) truth.Value {
	all := truth.Yes
	for i, a := range s.answers {
		all = all.And(a.holds.Not().Or(other.answers[i].holds))
	}
	return all
}

// Outside returns the ids that s matches and none of the others does: those for which that
// is certain, and those for which it may be so.
func (s *Set) Outside(others ...*Set) (certain, possible []string) {
	for i, a := range s.answers {
		outside := a.holds
		for _, other := range others {
			outside = outside.And(other.answers[i].holds.Not())
		}
		switch outside {
		case truth.Yes:
			certain = append(certain, s.minions[i].ID)
		case truth.Maybe:
			possible = append(possible, s.minions[i].ID)
		}
	}
	return certain, possible
}
