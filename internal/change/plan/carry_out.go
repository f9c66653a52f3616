package plan

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// manyWrites is the number of files from which a batch writes them side by side.
const manyWrites = 32

// carryOut is the one place that every step passes through. It may overwrite steps.
func (l *Lock) carryOut(steps []Transition) error {
	if len(steps) == 0 {
		return nil
	}
	if err := l.recorder.Intend(steps, l.dirs); err != nil {
		return err
	}
	if len(l.Done) == 0 {
		l.Done = steps[:0:len(steps)] // A large plan is not held twice.
	}
	m := l.m.ForManyWrites()
	for len(steps) > 0 {
		batch := steps[0].batch
		n := countLeading(steps, func(s *Transition) bool { return s.batch == batch })
		writer, flush := m, func() error { return nil }
		if batch != 0 {
			writer, flush = m.FlushingLater()
		}
		if err := cmp.Or(l.executeEach(writer, steps[:n]), flush()); err != nil {
			return err
		}
		steps = steps[n:]
	}
	return nil
}

func countLeading(steps []Transition, belongs func(*Transition) bool) (n int) {
	for n < len(steps) && belongs(&steps[n]) {
		n++
	}
	return n
}

func (l *Lock) executeEach(m *machine.Machine, steps []Transition) error {
	protector := m.Protector()
	defer protector.Close()
	for len(steps) > 0 {
		var err error
		n := countIndependentWrites(steps)
		switch {
		case n >= manyWrites:
			err = l.writeTogether(m, steps[:n])
		case steps[0].Target.Kind == Permissions:
			n, err = 1, l.record(steps[0], setPermissions(protector, steps[0]))
		default:
			protector.Close() // The step may remove one of its directories.
			n, err = 1, l.record(steps[0], execute(m, steps[0]))
		}
		if err != nil {
			return err
		}
		steps = steps[n:]
	}
	return nil
}

// countIndependentWrites counts the first steps of a batch that each write a file of their own, and do nothing else.
func countIndependentWrites(steps []Transition) int {
	isWritten := map[string]bool{}
	return countLeading(steps, func(s *Transition) bool {
		isPlainWrite := s.batch != 0 && s.Target.Kind == File && s.After.Type == machine.File && s.movesFrom == "" &&
			!s.Contested && !isWritten[s.Target.Path]
		if isPlainWrite {
			isWritten[s.Target.Path] = true
		}
		return isPlainWrite
	})
}

// writeTogether starts no further step once one has failed.
func (l *Lock) writeTogether(m *machine.Machine, steps []Transition) error {
	errNotStarted := errors.New("not started")
	results := slices.Repeat([]error{errNotStarted}, len(steps))
	var hasFailed atomic.Bool
	parallel.EachFlush(len(steps), func(i int) {
		if hasFailed.Load() {
			return
		}
		if results[i] = execute(m, steps[i]); results[i] != nil {
			hasFailed.Store(true)
		}
	})
	var first error
	for i, result := range results {
		if !errors.Is(result, errNotStarted) {
			first = cmp.Or(first, l.record(steps[i], result))
		}
	}
	return first
}

// record notes how a step has ended, and returns its error.
func (l *Lock) record(s Transition, err error) error {
	if err != nil {
		if !errors.As(err, new(*machine.OvertakenError)) { // that step has changed nothing
			l.recorder.Failed(s)
		}
		return err
	}
	l.Done = append(l.Done, s)
	l.recorder.Did(s)
	if len(l.Done)%1024 == 0 {
		l.m.Report("changes made", len(l.Done))
	}
	return nil
}
