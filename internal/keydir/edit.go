package keydir

import (
	"bytes"
	"context"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Mode says how a repair runs.
type Mode struct {
	// DryRun returns the plan and writes nothing.
	DryRun bool
	// Force goes ahead where the repair would refuse.
	Force bool
}

// Repair is what a repair did or, in a dry run, would do.
type Repair struct {
	Changes  []plan.Change
	Findings finding.List
	// Dir is the key directory, and Fingerprint is Salt's for the key that it now holds.
	Dir, Fingerprint string
	// SaltVersion is the version that a master's text was judged by, and why. Only ReconcileMaster has one.
	SaltVersion, SaltVersionSource string
}

// Editor plans one repair of a key directory.
type Editor struct {
	*plan.Plan
	Machine  *machine.Machine
	Findings finding.List
}

// Edit carries out what build plans, with dir locked.
func Edit(m *machine.Machine, dir string, mode Mode, build func(*Editor) error) (Repair, error) {
	var e *Editor
	changes, err := plan.Run(m, mode.DryRun, func(p *plan.Plan) error {
		p.Lock(dir)
		e = &Editor{Plan: p, Machine: m}
		return build(e)
	})
	if err != nil {
		// A daemon that is running may hold the only sound pair, so it must not be restarted on half a repair.
		// The notes, too, are of what the whole repair would have led to.
		e.Findings = slices.DeleteFunc(e.Findings, func(f finding.Finding) bool {
			return f.ID == finding.Restart || f.ID == finding.KeyNote
		})
	}
	return Repair{Changes: changes, Findings: e.Findings, Dir: dir}, err
}

// Install makes f hold content. What it holds now goes to the backups in the directory beside.
func (e *Editor) Install(f File, content machine.Content, beside, detail string) error {
	if f.Unread != nil {
		return f.Unread
	}
	if f.Exists() && !bytes.Equal(f.Data, content.Data) {
		if err := e.BackUp(f.Path, beside); err != nil {
			return err
		}
	}
	return e.Write(f.Path, content, detail)
}

// Retire moves a file to the backups in the directory beside.
func (e *Editor) Retire(f File, beside, detail string) error {
	if f.Unread != nil {
		return f.Unread
	}
	if err := e.BackUp(f.Path, beside); err != nil {
		return err
	}
	return e.Remove(f.Path, detail)
}

// Op lets repair carry out one of the single-purpose repairs.
func Op(repair func(Mode) (Repair, error)) finding.Op {
	return func(_ context.Context, dryRun bool) (finding.List, error) {
		done, err := repair(Mode{DryRun: dryRun})
		return done.Findings, err
	}
}
