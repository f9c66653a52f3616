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

// RunUnder is Run for a caller that has just seen that there is work to do, and that dir is its lock. It plans only
// once. Without such a directory it is Run.
func RunUnder(m *machine.Machine, mode Mode, dir string, build Builder) ([]Change, error) {
	if mode.DryRun || dir == "" || !m.IsDir(dir) {
		return Run(m, mode, build)
	}
	lock, err := Hold(m, mode, dir)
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
	dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	p.lockDirs = slices.DeleteFunc(dirs, func(dir string) bool { return !m.MayExist(dir) })
	if err := p.checkTargets(); err != nil || len(p.lockDirs) == 0 {
		return &Lock{m: m, recorder: mode.recorder()}, err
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
	carryOut, err := l.Prepare(build)
	if err != nil {
		return err
	}
	return carryOut()
}

// Prepare is Apply, for a caller that has something to do once it is known that the steps can be carried out.
func (l *Lock) Prepare(build Builder) (carryOut func() error, err error) {
	p := New(l.m)
	if err = build(p); err == nil && !p.IsEmpty() {
		p, err = p.finish(l.recorder)
	}
	if err != nil {
		return nil, err
	}
	steps := p.steps
	return func() error { return l.carryOut(steps) }, nil
}

// Release lets other runs in.
func (l *Lock) Release() {
	for _, unlock := range slices.Backward(l.unlocks) {
		unlock()
	}
	l.unlocks = nil
}
