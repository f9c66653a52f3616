package plan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Builder adds a change's steps to a plan, and names their lock with Plan.Lock.
// It is called more than once, so it must only read, and must start afresh each time.
type Builder func(*Plan) error

// Run calls build to learn what must change. In a dry run it returns those changes.
// Otherwise it takes the plan's locks as one, calls build again in case another run came
// first, and returns the changes it made, also when one fails.
//
// If a target is immutable or on a read-only file system, Run fails before its first step, and so
// does a dry run. When there is nothing to do, not even a lock is written.
func Run(m *machine.Machine, mode Mode, build Builder) ([]Change, error) {
	first := New(m)
	err := build(first)
	if err != nil && !mode.DryRun {
		// Without the lock, the builder may have seen another run's work half done.
		awaitOthers(m, first.lockDirs)
		first = New(m)
		err = build(first)
	}
	if err != nil {
		return nil, err
	}
	if first.IsEmpty() {
		if !mode.DryRun {
			m.ClearLocks(first.lockDirs...) // A run that was killed after its last step has left nothing else to do.
		}
		return nil, nil
	}
	if first, err = first.finish(mode.recorder()); err != nil {
		return nil, err
	}
	if mode.DryRun {
		return Changes(first.steps), nil
	}
	lock, err := first.lock(mode)
	defer lock.Release()
	if err == nil {
		err = lock.Apply(build)
	}
	return Changes(lock.Done), err
}

// awaitOthers waits for the runs that hold a lock on any of the directories. It makes no lock where there is none.
func awaitOthers(m *machine.Machine, dirs []string) {
	for _, dir := range dirs {
		if m.Exists(m.Join(dir, machine.LockName)) {
			if unlock, err := m.Lock(dir); err == nil {
				unlock()
			}
		}
	}
}

// finish returns the plan as it is to be carried out, or the reason why one of its steps is bound to fail.
func (p *Plan) finish(recorder Recorder) (_ *Plan, err error) {
	if recorder.KeepsBackups() {
		if p, err = p.reversible(); err != nil {
			return nil, err
		}
	}
	return p, p.checkTargets()
}

func (p *Plan) checkTargets() error {
	m := p.m.RememberingDirs()
	for _, s := range p.steps {
		if err := checkNotFrozen(m, s); err != nil {
			return err
		}
	}
	for _, dir := range p.lockDirs {
		if err := p.m.CheckWrite(p.m.Join(dir, machine.LockName)); err != nil {
			return err
		}
	}
	return nil
}

// Lock is the right to change a machine, and the record of what was done with it.
type Lock struct {
	// Done holds the steps that were carried out, in order.
	Done []Transition

	m        *machine.Machine
	recorder Recorder
	dirs     []string
	unlocks  []func()
}

// Hold makes directories if need be and locks them, for a caller that has more to do under
// the lock than one plan. Even with an error, the Lock says what was done and must be released.
func Hold(m *machine.Machine, mode Mode, dirs ...string) (*Lock, error) {
	p := New(m)
	for _, dir := range dirs {
		p.Lock(dir)
		if err := p.MakeDir(dir, 0o755, nil); err != nil {
			return &Lock{m: m}, err
		}
	}
	if err := p.checkTargets(); err != nil {
		return &Lock{m: m}, err
	}
	return p.lock(mode)
}

// HoldExisting locks those of the directories that exist. Even with an error, the Lock must be released.
func HoldExisting(m *machine.Machine, mode Mode, dirs []string) (*Lock, error) {
	p := New(m)
	p.lockDirs = slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !m.MayExist(dir) })
	if len(p.lockDirs) == 0 {
		return &Lock{m: m, recorder: mode.recorder()}, nil
	}
	return p.lock(mode)
}

// lock makes the lock directories that the plan makes, and takes the locks. Every run
// takes them in the same order, so that no two runs wait for each other.
func (p *Plan) lock(mode Mode) (*Lock, error) {
	lock := &Lock{m: p.m, recorder: mode.recorder()}
	if len(p.lockDirs) == 0 {
		return lock, errors.New("the plan names no directory to lock")
	}
	// The journal has a lock of its own, which comes before all others.
	if err := lock.recorder.Begin(p.lockDirs); err != nil {
		return lock, err
	}
	for _, dir := range p.lockDirs {
		resolved, err := p.m.ResolveSafely(dir)
		if err != nil {
			return lock, err
		}
		lock.dirs = append(lock.dirs, resolved)
	}
	slices.SortStableFunc(lock.dirs, func(a, b string) int { return cmp.Compare(p.m.PathKey(a), p.m.PathKey(b)) })
	lock.dirs = slices.CompactFunc(lock.dirs, p.m.SamePath)
	var makeDirs []Transition
	for _, s := range p.steps {
		leadsTo := func(dir string) bool { return p.m.Within(s.Target.Path, dir) }
		if s.makesDir() && slices.ContainsFunc(lock.dirs, leadsTo) {
			makeDirs = append(makeDirs, s)
		}
	}
	if err := lock.carryOut(makeDirs); err != nil {
		return lock, err
	}
	for _, dir := range lock.dirs {
		unlock, err := p.m.Lock(dir)
		if err != nil {
			return lock, err
		}
		lock.unlocks = append(lock.unlocks, unlock)
	}
	return lock, nil
}

// Apply plans with build, and carries out its steps until one fails.
func (l *Lock) Apply(build Builder) error {
	p := New(l.m)
	if err := build(p); err != nil || p.IsEmpty() {
		return err
	}
	p, err := p.finish(l.recorder)
	if err != nil {
		return err
	}
	return l.carryOut(p.steps)
}

// carryOut is the one place that every step passes through.
func (l *Lock) carryOut(steps []Transition) error {
	if len(steps) == 0 {
		return nil
	}
	if err := l.recorder.Intend(steps, l.dirs); err != nil {
		return err
	}
	l.Done = slices.Grow(l.Done, len(steps))
	m := l.m.ForManyWrites()
	for len(steps) > 0 {
		n := slices.IndexFunc(steps, func(s Transition) bool { return s.batch != steps[0].batch })
		if n < 0 {
			n = len(steps)
		}
		writer, flush := m, func() error { return nil }
		if steps[0].batch != 0 {
			writer, flush = m.FlushingLater()
		}
		if err := cmp.Or(l.executeEach(writer, steps[:n]), flush()); err != nil {
			return err
		}
		steps = steps[n:]
	}
	return nil
}

func (l *Lock) executeEach(m *machine.Machine, steps []Transition) error {
	for _, s := range steps {
		if err := execute(m, s); err != nil {
			if !errors.As(err, new(*machine.OvertakenError)) { // that step has changed nothing
				l.recorder.Failed(s)
			}
			return err
		}
		l.Done = append(l.Done, s)
		l.recorder.Did(s)
		if len(l.Done)%1024 == 0 {
			m.Report("changes made", len(l.Done))
		}
	}
	return nil
}

// Release lets other runs in.
func (l *Lock) Release() {
	for _, unlock := range slices.Backward(l.unlocks) {
		unlock()
	}
	l.unlocks = nil
}
