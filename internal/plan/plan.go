// Package plan is how every command changes a machine: work out the steps from what is
// there, then print them for --check or carry them out under a lock.
//
// Each step is atomic, and a plan holds only steps that change something. Order them so
// that the same command, run again after any of them, sees what is left to do.
package plan

import (
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Action is the verb of a change.
type Action string

// The actions on files. A library adds its own for other stores.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Remove  Action = "remove"
	BackUp  Action = "back-up"
	MakeDir Action = "make-directory"
)

// Change is one step as the operator sees it. It never holds a secret.
type Change struct {
	Action Action `json:"action"`
	Path   string `json:"path"`
	Detail string `json:"detail"`
}

type step struct {
	Change
	apply func() error
}

// Plan collects steps. Nothing happens until Run carries them out.
type Plan struct {
	m     *machine.Machine
	steps []step
}

// Add appends a step of the caller's own making.
func (p *Plan) Add(change Change, apply func() error) { p.steps = append(p.steps, step{change, apply}) }

// IsEmpty reports whether there is nothing to do so far.
func (p *Plan) IsEmpty() bool { return len(p.steps) == 0 }

// Run calls build to learn what must change. With dryRun it returns those changes.
// Otherwise it locks lockDir, calls build again in case another run came first, and
// returns the changes it made, also when one fails. So build must only read, and must
// start afresh each time. If lockDir may be missing, the plan must make it.
//
// If a target is immutable or on a read-only file system, Run fails before its first step, and so
// does a dry run. When there is nothing to do, not even a lock is written.
func Run(m *machine.Machine, lockDir string, dryRun bool, build func(*Plan) error) ([]Change, error) {
	first := &Plan{m: m}
	if err := build(first); err != nil || first.IsEmpty() {
		return nil, err
	}
	if err := first.checkTargets(); err != nil {
		return nil, err
	}
	if err := m.CheckWrite(m.Join(lockDir, machine.LockName)); err != nil {
		return nil, err
	}
	if dryRun {
		changes := make([]Change, len(first.steps))
		for i, s := range first.steps {
			changes[i] = s.Change
		}
		return changes, nil
	}
	var toLockDir []step
	for _, s := range first.steps {
		if s.Action == MakeDir && m.Within(s.Path, m.Abs(lockDir)) {
			toLockDir = append(toLockDir, s)
		}
	}
	done, err := apply(nil, toLockDir)
	if err != nil {
		return done, err
	}
	unlock, err := m.Lock(lockDir)
	if err != nil {
		return done, err
	}
	defer unlock()
	second := &Plan{m: m}
	if err := build(second); err != nil {
		return done, err
	}
	if err := second.checkTargets(); err != nil {
		return done, err
	}
	return apply(done, second.steps)
}

// checkTargets finds a step that is bound to fail, and would leave the steps before it as half a job.
func (p *Plan) checkTargets() error {
	for _, s := range p.steps {
		if !p.m.IsAbs(s.Path) && !p.m.Exists(s.Path) {
			continue // a name in the vault or the registry
		}
		check := p.m.CheckAlter
		switch s.Action {
		case Create, Replace, BackUp, MakeDir:
			check = p.m.CheckWrite
		case Remove:
			check = p.m.CheckRemove
		}
		if err := check(s.Path); err != nil {
			return err
		}
	}
	return nil
}

func apply(done []Change, steps []step) ([]Change, error) {
	for _, s := range steps {
		if err := s.apply(); err != nil {
			return done, err
		}
		done = append(done, s.Change)
	}
	return done, nil
}
