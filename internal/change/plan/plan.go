// Package plan is how every command changes a machine: work out the steps from what is
// there, then print them for --check or carry them out under a lock.
//
// Each step is a Transition: a Target, and its State before and after. It is atomic, and a plan
// holds only steps that change something. Order them so that the same command, run again
// after any of them, sees what is left to do.
package plan

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Plan collects steps. Nothing happens until Run carries them out.
type Plan struct {
	m        *machine.Machine
	steps    []Transition
	lockDirs []string
	// stepsAt holds the indexes of the steps that change each location.
	stepsAt map[location][]int
	backups map[version]string
}

// location is the same for targets that are one thing, such as a file and its permissions.
type location struct {
	store Kind
	name  string
}

// version is the bytes that a location holds at one time.
type version struct {
	location
	Digest
}

// New returns an empty plan, for steps that are worked out before it is known whether they are wanted.
func New(m *machine.Machine) *Plan {
	return &Plan{m: m, stepsAt: map[location][]int{}, backups: map[version]string{}}
}

// Steps returns the steps so far.
func (p *Plan) Steps() []Transition { return p.steps }

// IsEmpty reports whether there is nothing to do so far.
func (p *Plan) IsEmpty() bool { return len(p.steps) == 0 }

// Lock names the directory that must be locked while the steps are carried out.
// If it may be missing, the builder must also plan to make it.
func (p *Plan) Lock(dir string) { p.lockDirs = append(p.lockDirs, dir) }

// Grow makes room for n more steps, so that a large plan is not copied as it grows.
func (p *Plan) Grow(n int) { p.steps = slices.Grow(p.steps, n) }

// Add appends steps. It leaves out the making of a directory that an earlier step makes.
func (p *Plan) Add(steps ...Transition) {
	for _, s := range steps {
		at := p.locate(s.Target)
		if earlier := p.stepsAt[at]; len(earlier) > 0 && s.makesDir() && p.steps[earlier[len(earlier)-1]].makesDir() {
			continue
		}
		if backup, ok := p.backups[version{at, s.Before.Digest}]; ok {
			s.Before.Backup = machine.ExactName(backup)
		}
		p.stepsAt[at] = append(p.stepsAt[at], len(p.steps))
		p.steps = append(p.steps, s)
	}
}

func (s Transition) makesDir() bool { return s.Target.Kind == Directory && s.After.Exists }

func (t Target) isAccess() bool { return t.Kind == Permissions || t.Kind == DACL }

func (t Target) isOnDisk() bool { return t.Kind == File || t.Kind == Directory || t.isAccess() }

func (p *Plan) locate(t Target) location {
	switch {
	case !t.isOnDisk():
		return location{t.Kind, strings.ToLower(t.Path + `\` + t.Value)}
	case p.m.IsWindows():
		return location{File, strings.ToLower(t.Path)}
	}
	return location{File, t.Path}
}

// expect returns the state in which the steps so far will leave a target.
func (p *Plan) expect(target Target) (State, error) {
	state, err := Observe(p.m, target)
	for _, i := range p.stepsAt[p.locate(target)] {
		switch earlier := p.steps[i]; {
		case earlier.Target.isAccess() || target.isAccess():
			state.Exists, state.Access = earlier.After.Exists, earlier.After.Access
		default:
			state = earlier.After
		}
	}
	return state, err
}

// Changes returns what the operator is told of steps.
func Changes(steps []Transition) []Change {
	var changes []Change
	for _, s := range steps {
		changes = append(changes, s.Changes...)
	}
	return changes
}
