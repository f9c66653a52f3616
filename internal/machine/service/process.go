package service

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Daemon is one that is running, with all the processes that it has forked.
type Daemon struct {
	Start
	// Unit is the systemd service that it belongs to, if any.
	Unit string
	// IsTrusted means that its unit, root, the caller or the packages' account has started it. Any other user
	// could choose its arguments so as to be given files by a repair.
	IsTrusted bool

	pid    int
	since  time.Time
	worker machine.Process
	// hasVariables is false if they are hidden, or its title has overwritten them, as Salt's does.
	hasVariables bool
}

type processesKey struct{}

// candidates lists the processes once for all services.
func candidates(m *machine.Machine) ([]machine.Process, error) {
	if m.Processes == nil {
		return nil, nil
	}
	return machine.Cached(m, processesKey{}, func() ([]machine.Process, error) {
		return m.Processes(func(words []string) bool {
			return slices.ContainsFunc(words, func(word string) bool {
				return strings.Contains(word, "salt") || strings.Contains(word, "puppet")
			})
		})
	})
}

// Processes returns every daemon that runs the service's program, oldest first, whoever has started it.
// It fails if some may be hidden from the caller.
func (s Service) Processes(m *machine.Machine) ([]Daemon, error) {
	all, err := candidates(m)
	var family []machine.Process
	isInFamily := map[int]bool{}
	for _, p := range all {
		if s.IsCommand(p.Words) {
			family, isInFamily[p.PID] = append(family, p), true
		}
	}
	firstChild := map[int]machine.Process{}
	for _, p := range slices.Backward(family) {
		firstChild[p.Parent] = p
	}
	var found []Daemon
	for _, p := range family {
		if isInFamily[p.Parent] {
			continue
		}
		d := s.daemonOf(m, p)
		// A minion's first process stays root, and only the one below it changes to the configured user.
		if child, hasChild := firstChild[p.PID]; hasChild && p.UID == 0 {
			d.worker = child
		}
		found = append(found, d)
	}
	return found, err
}

func (s Service) daemonOf(m *machine.Machine, p machine.Process) Daemon {
	arguments, _ := s.Arguments(p.Words)
	d := Daemon{Unit: p.Unit, pid: p.PID, since: p.Since, worker: p, hasVariables: p.Variables != nil, Start: Start{
		Arguments: arguments, IsTitle: p.IsTitle, Dir: p.Dir, User: m.UserName(p.UID),
		Source: fmt.Sprintf("the running process %d", p.PID), variables: map[string]Variable{},
	}}
	d.IsTrusted = p.Unit == s.Name || p.UID == 0 || p.PID == 1 || int(p.UID) == os.Geteuid() || d.User == s.Account
	for name, value := range p.Variables {
		d.variables[name] = Variable{value, d.Source}
	}
	if !d.hasVariables {
		d.Start = d.orCallers(m)
	}
	return d
}

// completeFromUnit takes from the unit what the process no longer shows, as far as the unit can have started it so.
func (d *Daemon) completeFromUnit(m *machine.Machine, next Start, nextErr error) {
	if nextErr == nil && d.hasArgumentsOf(next) {
		// The unit knows where an argument with a space ends, and the directory before any change by the daemon.
		d.Arguments, d.IsTitle, d.Dir = next.Arguments, false, next.Dir
		d.Source, d.wordSources = next.Source, next.wordSources
	}
	for name, variable := range d.variables {
		if stated := next.variables[name]; stated.Value == variable.Value {
			d.variables[name] = stated
		}
	}
	if d.hasVariables {
		return
	}
	since := d.since
	d.lookUp = func(name string) (Variable, error) {
		variable := next.variables[name]
		if nextErr != nil || variable.Source == "" {
			return variable, nextErr
		}
		changed, err := m.ModTime(variable.Source)
		// A process's start is known only to a tick of the clock.
		if err == nil && changed.After(since.Add(50*time.Millisecond)) {
			err = fmt.Errorf("%s, which sets %s, has changed since the daemon started, and its process no longer "+
				"shows the old value. If the change is meant, restart the daemon", variable.Source, name)
		}
		return variable, err
	}
}

// hasArgumentsOf allows for the words that a daemon adds to its title, none of which is an option.
func (d *Daemon) hasArgumentsOf(start Start) bool {
	if !d.IsTitle {
		return slices.Equal(d.Arguments, start.Arguments)
	}
	words := strings.Fields(strings.Join(start.Arguments, " "))
	return len(d.Arguments) >= len(words) && slices.Equal(d.Arguments[:len(words)], words) &&
		!slices.ContainsFunc(d.Arguments[len(words):], func(word string) bool { return strings.HasPrefix(word, "-") })
}
