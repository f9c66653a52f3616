package keydir

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

// Mode says how a repair runs.
type Mode = plan.Mode

// Repair is what a repair did or, in a dry run, would do.
type Repair struct {
	Changes  []plan.Change
	Restarts []plan.Restart
	Findings finding.List
	// Dir is the key directory, and Fingerprint is Salt's for the key that it now holds.
	Dir, Fingerprint string
	// SaltVersion is the version that a master's text was judged by, and why. Only ReconcileMaster has one.
	SaltVersion, SaltVersionSource string
}

// Editor plans one repair of a key directory.
type Editor struct {
	*plan.Plan
	Machine *machine.Machine
	// Done takes what the repair has to say. Edit fills in its changes.
	plan.Done
}

// Edit carries out what build plans, with dir locked.
func Edit(m *machine.Machine, dir string, mode Mode, build func(*Editor) error) (Repair, error) {
	var e *Editor
	changes, err := plan.Run(m, mode, func(p *plan.Plan) error {
		p.Lock(dir)
		e = &Editor{Plan: p, Machine: m}
		return build(e)
	})
	if err != nil {
		// A daemon that is running may hold the only sound pair, so it must not be restarted on half a repair.
		// The notes, too, are of what the whole repair would have led to.
		e.Restarts = nil
		e.Findings = slices.DeleteFunc(e.Findings, func(f finding.Finding) bool {
			return f.ID == finding.Restart || f.ID == finding.KeyNote
		})
	}
	return Repair{Changes: changes, Restarts: e.Restarts, Findings: e.Findings, Dir: dir}, err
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

// Replacement is what a file is to hold in place of other bytes.
type Replacement struct {
	Path, Detail string
	Content      machine.Content
}

// ReplaceAll is Install for many files. All of their backups are on the disk before the first of them is replaced.
func (e *Editor) ReplaceAll(all []Replacement, beside string) error {
	each := func(step func(Replacement) error) error {
		return e.Batch(func() (err error) {
			for i := 0; i < len(all) && err == nil; i++ {
				err = step(all[i])
			}
			return err
		})
	}
	if err := each(func(r Replacement) error { return e.BackUp(r.Path, beside) }); err != nil {
		return err
	}
	return each(func(r Replacement) error { return e.Write(r.Path, r.Content, r.Detail) })
}

// Normalize rewrites key files in the text that every tool loads. It returns the old files of those that it replaces.
func (e *Editor) Normalize(beside string, paths ...string) (replaced []File, err error) {
	var all []Replacement
	m := e.Machine.RememberingDirs()
	for done, path := range paths {
		m.Report("reading keys", done)
		data, err := m.ReadFile(path, limit.Key)
		if errors.Is(err, machine.ErrNotFile) {
			return nil, finding.Invalid(err)
		} else if err != nil {
			return nil, err
		}
		normal, kind, err := keys.Normalize(data)
		if err != nil {
			return nil, finding.Invalidf("%s: %w", path, err)
		} else if bytes.Equal(data, normal) {
			continue
		}
		f, detail := NewFile(path, data, nil), "without its final newline"
		if f.Key == nil || len(f.Key.Defects) > 0 {
			detail = "with LF line ends, wrapped at 64 columns"
		}
		content := machine.Content{Data: normal, Secret: kind.IsPrivate()}
		replaced, all = append(replaced, f), append(all, Replacement{Path: path, Detail: detail, Content: content})
	}
	return replaced, e.ReplaceAll(all, beside)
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

// Done is the part of a repair that every operation has.
func (r Repair) Done() plan.Done {
	return plan.Done{Changes: r.Changes, Restarts: r.Restarts, Findings: r.Findings}
}

// Op lets repair carry out one of the single-purpose repairs.
func Op(repair func(Mode) (Repair, error)) plan.Op {
	return func(_ context.Context, mode Mode) (plan.Done, error) {
		repaired, err := repair(mode)
		return repaired.Done(), err
	}
}
