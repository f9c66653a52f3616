// Package rotate changes Salt's keys with nobody locked out. The master sends jobs, each of which runs one Step of
// nodetrust on a minion, and a watcher on the minion does what must happen while no job can reach it.
//
// Two rules make any of them safe to kill. A minion takes a key only when a master has shown that it uses or accepts
// that key. A master changes a key only when the minion has said that its watcher runs, and starts at boot.
//
// Package salt has the files and the wire; this one has the order of things.
package rotate

import (
	"context"
	"errors"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt"
)

// Options are those of every rotation that a master leads.
type Options struct {
	Scope keydir.Scope
	Mode  plan.Mode
	// Timeout is how long a minion has to take up a job, and Wait how long it has to come back after a change.
	Timeout, Wait time.Duration
	// Progress is told what happens, a line at a time.
	Progress func(line string)
	// Shield is called before the master is stopped. Until release is called, a signal must not end the program.
	Shield func() (release func())
}

// Outcome is where a rotation stands. After an error it holds what was done before it.
type Outcome struct {
	Stage salt.RotationStage
	// Key is the change of the master's key, and NextKeyFile where the next one waits.
	Key         salt.KeyChange
	NextKeyFile string
	// Ready are the minions that have come as far as the stage takes them, and Waiting the others. Both are sorted.
	Ready, Waiting []string
	// Reasons say what each of Waiting waits for.
	Reasons  map[string]string
	Changes  []plan.Change
	Findings finding.List
}

// leader is a master at work on a rotation.
type leader struct {
	salt.Master
	m       *machine.Machine
	options Options
	outcome Outcome
}

// lead opens the master and, unless in a dry run, keeps other rotations away while work runs.
func lead(m *machine.Machine, options Options, work func(*leader) error) (Outcome, error) {
	master, err := salt.OpenMaster(m, options.Scope)
	if err != nil {
		return Outcome{}, err
	}
	if !options.Mode.DryRun {
		unlock, err := master.Lock()
		if err != nil {
			return Outcome{}, err
		}
		defer unlock()
		defer master.RememberKey()
	}
	l := &leader{Master: master, m: m, options: options, outcome: Outcome{Reasons: map[string]string{}}}
	err = work(l)
	return l.outcome, err
}

func (l *leader) say(line string) {
	if l.options.Progress != nil {
		l.options.Progress(line)
	}
}

// did adds a repair's changes to the outcome, and passes its error on.
func (l *leader) did(repair keydir.Repair, err error) error {
	l.outcome.Changes = append(l.outcome.Changes, repair.Changes...)
	return err
}

func (l *leader) isRunning() (bool, error) {
	run, err := l.Config().Running(l.m)
	return run.IsRunning, err
}

func (l *leader) requireRunning() error {
	isRunning, err := l.isRunning()
	if err == nil && !isRunning {
		return errors.New(l.Config().Service + " is not running, so it cannot reach its minions. Nothing was changed")
	}
	return err
}

// pause reports whether ctx has outlasted the delay.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
