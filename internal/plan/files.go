package plan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// BackupDir is the name of the directory that keeps replaced key material. Neither
// Salt nor Puppet looks into it.
const BackupDir = "nodetrust-backup"

// Write plans to make path hold content, unless it does already. Missing parents are made 0755.
func (p *Plan) Write(path string, content machine.Content, detail string) error {
	return p.write(Change{Action: Create, Path: path, Detail: detail}, content)
}

func (p *Plan) write(change Change, content machine.Content) error {
	path := change.Path
	if _, err := p.m.ResolveSafely(path); err != nil {
		return err
	}
	switch old, err := p.m.ReadFile(path, limit.Settings); {
	case machine.IsAbsent(err):
		if err := p.MakeDir(p.m.Dir(path), 0o755, nil); err != nil {
			return err
		}
	case err != nil:
		return err
	case bytes.Equal(old, content.Data):
		return nil
	case change.Action == Create:
		change.Action = Replace
	}
	p.Add(change, func() error {
		if err := p.m.Sweep(path); err != nil {
			return err
		}
		return p.m.WriteFile(path, content)
	})
	return nil
}

// MakeDir plans to make a directory, unless it exists. Missing parents are made 0755.
func (p *Plan) MakeDir(path string, mode machine.Mode, owner *machine.Owner) error {
	path = p.m.Abs(path)
	if _, err := p.m.ResolveSafely(path); err != nil {
		return err
	}
	info, err := p.m.Stat(path)
	if err == nil && info.Kind != machine.Directory {
		return fmt.Errorf("%s is a %s, where a directory is needed", path, info.Kind)
	}
	if !machine.IsAbsent(err) || p.m.Dir(path) == path {
		return err
	}
	if slices.ContainsFunc(p.steps, func(s step) bool { return s.Action == MakeDir && p.m.SamePath(s.Path, path) }) {
		return nil
	}
	if err := p.MakeDir(p.m.Dir(path), 0o755, nil); err != nil {
		return err
	}
	p.Add(Change{Action: MakeDir, Path: path}, func() error { return p.m.MakeDir(path, mode, owner) })
	return nil
}

// Remove plans to delete a file, a link or an empty directory, if it is there.
func (p *Plan) Remove(path, detail string) error {
	if _, err := p.m.Lstat(path); machine.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := p.m.ResolveSafely(p.m.Dir(path)); err != nil {
		return err
	}
	p.Add(Change{Action: Remove, Path: path, Detail: detail}, func() error { return p.m.Remove(path) })
	return nil
}

// BackUp plans to copy a file, if it is there and not empty, into the BackupDir of
// beside. The copy has the same bytes and owner, and only that owner may read it. Its
// name holds a hash of the bytes, so no backup replaces another and a rerun makes no second one.
func (p *Plan) BackUp(path, beside string) error {
	if _, err := p.m.ResolveSafely(path); err != nil {
		return err
	}
	data, err := p.m.ReadFile(path, limit.Settings)
	if machine.IsAbsent(err) || err == nil && len(data) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	original, err := p.m.Stat(path)
	if err != nil {
		return err
	}
	parent, err := p.m.Stat(beside)
	if err != nil {
		return err
	}
	dir := p.m.Join(beside, BackupDir)
	if err := p.MakeDir(dir, 0o700, machine.IfGivable(parent.Owner)); err != nil {
		return err
	}
	const longestName = 200 // leaves room for the suffix within a file system's 255
	name, sum := p.m.Base(path), sha256.Sum256(data)
	name = fmt.Sprintf("%s.%x.bak", name[:min(len(name), longestName)], sum[:6])
	return p.write(Change{Action: BackUp, Path: p.m.Join(dir, name), Detail: "a copy of " + path},
		machine.Content{Data: data, Secret: true, Mode: original.Mode&0o600 | 0o400, Owner: machine.IfGivable(original.Owner)})
}

// OriginalName returns the name of the file that a backup was made of.
func OriginalName(backup string) string {
	if stem, ok := strings.CutSuffix(backup, ".bak"); ok {
		return strings.TrimSuffix(stem, path.Ext(stem))
	}
	return backup
}

// WriteNow makes path hold content without a plan or a lock, unless it does already.
// It is for output, of which the last writer may win.
func WriteNow(m *machine.Machine, path string, content machine.Content) error {
	old, err := m.ReadFile(path, limit.Document)
	info, _ := m.Stat(path)
	if err == nil && bytes.Equal(old, content.Data) && (!content.Secret || info.Mode&0o007 == 0) {
		return nil
	}
	if err := m.CheckWrite(path); err != nil {
		return err
	}
	return m.WriteFile(path, content)
}
