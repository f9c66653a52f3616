package plan

import (
	"errors"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Batch is for a builder whose steps may reach the disk in any order after a loss of power. Their directories are
// flushed once, at the end, and not after each step, and many files are written side by side.
func (p *Plan) Batch(build func() error) error {
	defer p.rememberDirs()()
	first := len(p.steps)
	err := build()
	for i := first; i < len(p.steps); i++ {
		p.steps[i].batch = first + 1
	}
	return err
}

// rememberDirs has the plan look up each directory only once, until forget is called.
func (p *Plan) rememberDirs() (forget func()) {
	m := p.m
	p.m = m.RememberingDirs()
	return func() { p.m = m }
}

// Move plans to rename a regular file into a directory that exists, or that an earlier step makes. basis is what the
// file held when it was judged. If it holds anything else, or the new name is taken, now or when the step is carried
// out, the error is an OvertakenError.
func (p *Plan) Move(from, to string, basis []byte) error {
	return p.move(from, Change{Action: Move, Path: to, Detail: "from " + from}, basis)
}

// MoveToBackup is BackUp and Remove in one step, for many files. The backup is called after name, and keeps the
// file's mode within its private directory.
func (p *Plan) MoveToBackup(path, beside, name, detail string) error {
	info, err := p.m.Lstat(path)
	if err != nil && !machine.IsAbsent(err) {
		return err
	}
	if info.Kind != machine.File || info.Size == 0 {
		return p.Remove(path, detail) // There are no bytes to keep.
	}
	data, err := p.m.ReadFile(path, limit.Changed)
	if err != nil {
		return err
	}
	dir, err := p.makeBackupDir(beside)
	if err != nil {
		return err
	}
	backup := p.m.Join(dir, backupName(name, data))
	if p.m.MayExist(backup) || len(p.stepsAt[p.locate(Target{Kind: File, Path: backup})]) > 0 {
		return errors.Join(p.BackUp(path, beside), p.Remove(path, detail))
	}
	return p.move(path, Change{Action: BackUp, Path: backup, Detail: "moved from " + path}, data,
		Change{Action: Remove, Path: path, Detail: detail})
}

// move adds two steps, as for a copy and a removal, so that a reversal need not know of moves.
func (p *Plan) move(from string, arrival Change, basis []byte, departure ...Change) error {
	source, err := p.m.ResolveSafely(from)
	if err != nil {
		return err
	}
	target, err := p.m.ResolveSafely(arrival.Path)
	if err != nil {
		return err
	}
	state, err := p.expect(Target{Kind: File, Path: source})
	if err != nil {
		return err
	} else if state.Digest != digestOf(basis) {
		return &machine.OvertakenError{Path: from}
	}
	left := state
	left.Backup = machine.ExactName(target)
	p.Add(
		Transition{
			Changes: []Change{arrival}, Target: Target{Kind: File, Path: target}, After: state,
			data: basis, movesFrom: source,
		},
		Transition{Changes: departure, Target: Target{Kind: File, Path: source}, Before: left, isMoved: true})
	return nil
}

func moveFile(m *machine.Machine, s Transition) error {
	if err := m.Move(s.movesFrom, s.Target.Path, s.data); !errors.Is(err, machine.ErrOtherFileSystem) {
		return err
	}
	if err := writeFile(m, s); err != nil {
		return err
	}
	return m.Remove(s.movesFrom)
}
