package plan

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// BackupDir is the name of the directory that keeps replaced key material. Neither
// Salt nor Puppet looks into it.
const BackupDir = "nodetrust-backup"

// Write plans to make path hold content, unless it does already. Missing parents are made 0755.
func (p *Plan) Write(path string, content machine.Content, detail string) error {
	return p.write(Change{Action: Create, Path: path, Detail: detail}, content)
}

// WriteContested is Write for a file that a running service also replaces. basis is what the file held when content
// was worked out. If it holds anything else, now or when the step is carried out, the error is an OvertakenError.
func (p *Plan) WriteContested(path string, basis []byte, content machine.Content, detail string) error {
	planned := len(p.steps)
	if err := p.Write(path, content, detail); err != nil || len(p.steps) == planned {
		return err
	}
	s := &p.steps[len(p.steps)-1]
	if s.Contested = true; s.Before.Digest != digestOf(basis) {
		return &machine.OvertakenError{Path: path}
	}
	return nil
}

// WriteOverLink is Write, but a link at path is replaced with the file, and its target is left as it is.
func (p *Plan) WriteOverLink(path string, content machine.Content, detail string) error {
	link, err := p.m.TraceToLink(path)
	if err != nil || link.Info.Kind != machine.Link {
		return p.Write(path, content, detail)
	}
	if err := p.Remove(path, "a link"); err != nil {
		return err
	}
	return p.writeAt(link.Path, Change{Action: Create, Path: path, Detail: detail}, content)
}

// Link plans to make path a symbolic link to target, unless something is there already.
func (p *Plan) Link(path, target, detail string) error {
	dir, err := p.m.ResolveSafely(p.m.Dir(path))
	if err != nil {
		return err
	}
	s := Transition{Target: Target{Kind: File, Path: p.m.Join(dir, p.m.Base(path))}}
	if s.Before, err = p.expect(s.Target); err != nil || s.Before.Exists {
		return err
	}
	if err := p.MakeDir(p.m.Dir(path), 0o755, nil); err != nil {
		return err
	}
	s.After = State{Exists: true, Type: machine.Link, Link: machine.ExactName(target)}
	s.Changes = []Change{{Action: Create, Path: path, Detail: detail}}
	p.Add(s)
	return nil
}

// MarkOnlyCopy sets OnlyCopy on the planned steps that write these bytes.
func (p *Plan) MarkOnlyCopy(data []byte) {
	for i, s := range p.steps {
		p.steps[i].OnlyCopy = s.OnlyCopy || s.After.Digest == digestOf(data)
	}
}

func (p *Plan) write(change Change, content machine.Content) error {
	resolved, err := p.m.ResolveSafely(change.Path)
	if err != nil {
		return err
	}
	// What cannot be read is not replaced.
	if _, err := p.m.ReadFile(change.Path, limit.Changed); err != nil && !machine.IsAbsent(err) {
		return err
	}
	return p.writeAt(resolved, change, content)
}

func (p *Plan) writeAt(resolved string, change Change, content machine.Content) (err error) {
	s := Transition{Target: Target{Kind: File, Path: resolved}, Secret: content.Secret, data: content.Data}
	s.sameAs = content.SameAs
	if s.Before, err = p.expect(s.Target); err != nil {
		return err
	}
	s.After = State{Exists: true, Type: machine.File, Digest: digestOf(content.Data)}
	s.After.Access = p.accessAfterWrite(s.Before, content)
	switch {
	case !s.Before.Exists:
		if err := p.MakeDir(p.m.Dir(change.Path), 0o755, nil); err != nil {
			return err
		}
	case s.Before.Digest == s.After.Digest:
		return nil
	case change.Action == Create:
		change.Action = Replace
	}
	s.Changes = []Change{change}
	p.Add(s)
	return nil
}

// accessAfterWrite is what machine.WriteFile leaves: a file that exists keeps its owner, mode and ACL.
func (p *Plan) accessAfterWrite(before State, content machine.Content) Access {
	if !before.Exists || !p.m.HasModes() {
		return Access{Owner: content.Owner, Mode: content.NewMode(), SystemSetsACL: true}
	}
	access := before.Access
	access.Mode = content.Restrict(access.Mode)
	access.ACL = access.ACL.WithMode(access.Mode)
	return access
}

// MakeDir plans to make a directory, unless it exists. Missing parents are made 0755.
func (p *Plan) MakeDir(path string, mode machine.Mode, owner *machine.Owner) error {
	path = p.m.Abs(path)
	return p.makeDir(path, Access{Owner: owner, Mode: mode}, Change{Action: MakeDir, Path: path})
}

func (p *Plan) makeDir(path string, access Access, changes ...Change) error {
	resolved, err := p.m.ResolveSafely(path)
	if err != nil {
		return err
	}
	info, err := p.m.Stat(path)
	if err == nil && info.Kind != machine.Directory {
		return fmt.Errorf("%s is a %s, where a directory is needed", path, info.Kind)
	}
	if !machine.IsAbsent(err) || p.m.Dir(path) == path {
		return err
	}
	if err := p.MakeDir(p.m.Dir(path), 0o755, nil); err != nil {
		return err
	}
	access.SystemSetsACL = true
	p.Add(Transition{
		Changes: changes, Target: Target{Kind: Directory, Path: resolved},
		After: State{Exists: true, Type: machine.Directory, Access: access},
	})
	return nil
}

// Remove plans to delete a file, a link or an empty directory, if it is there.
func (p *Plan) Remove(path, detail string) error {
	trail, err := p.m.TraceToLink(path)
	if machine.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := p.m.ResolveSafely(p.m.Dir(path)); err != nil {
		return err
	}
	target := Target{Kind: File, Path: trail.Path}
	if trail.Info.Kind == machine.Directory {
		target.Kind = Directory
	}
	before, err := p.expect(target)
	if err == nil && before.Exists {
		change := Change{Action: Remove, Path: path, Detail: detail}
		p.Add(Transition{Changes: []Change{change}, Target: target, Before: before})
	}
	return err
}

// BackUp plans to copy a file, if it is there and not empty, into the BackupDir of
// beside. The copy has the same bytes and owner, and only that owner may read it. Its
// name holds a hash of the bytes, so no backup replaces another and a rerun makes no second one.
func (p *Plan) BackUp(path, beside string) error {
	resolved, err := p.m.ResolveSafely(path)
	if err != nil {
		return err
	}
	data, err := p.m.ReadFile(path, limit.Changed)
	if machine.IsAbsent(err) || err == nil && len(data) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	original, err := p.m.Stat(path)
	if err != nil {
		return err
	}
	dir, err := p.makeBackupDir(beside)
	if err != nil {
		return err
	}
	backup := p.m.Join(dir, backupName(p.m.Base(path), data))
	p.backups[version{p.locate(Target{Kind: File, Path: resolved}), digestOf(data)}] = p.m.Abs(backup)
	owner := machine.IfGivable(original.Owner)
	err = p.write(Change{Action: BackUp, Path: backup, Detail: "a copy of " + path},
		machine.Content{Data: data, Secret: true, Mode: original.Mode&0o600 | 0o400, Owner: owner})
	if err != nil || !original.HasOtherNames() {
		return err
	}
	// Writing in place would not be atomic, and would change the file under names that nobody asked about.
	return p.write(Change{Action: BackUp, Path: p.spareName(backup), Detail: "a hard link of " + path},
		machine.Content{Data: data, SameAs: resolved, Mode: original.Mode, Owner: owner})
}

// makeBackupDir plans to make the BackupDir of a directory, for that directory's owner alone, and returns its path.
func (p *Plan) makeBackupDir(beside string) (string, error) {
	parent, err := p.m.Stat(beside)
	if err != nil {
		return "", err
	}
	dir := p.m.Join(beside, BackupDir)
	return dir, p.MakeDir(dir, 0o700, machine.IfGivable(parent.Owner))
}

// spareName is the hard link that goes with the backup of a file that had several names.
func (p *Plan) spareName(backup string) string {
	return p.m.Join(p.m.Dir(backup), machine.SpareNamePrefix+p.m.Base(backup))
}

// BackUpPart plans to keep a part of a file in the BackupDir beside it, where a copy
// of the whole file would spread other secrets. Only the caller may read it. Links are followed,
// so a secret that is kept off the disk, as in /dev/shm, stays off it.
func (p *Plan) BackUpPart(path string, part []byte, detail string) error {
	path, err := p.m.ResolveSafely(path)
	if err != nil {
		return err
	}
	dir := p.m.Join(p.m.Dir(path), BackupDir)
	backup := p.m.Join(dir, backupName(p.m.Base(path), part))
	if p.m.Exists(backup) {
		return nil
	}
	if err := p.makeDir(p.m.Abs(dir), Access{Mode: 0o700}); err != nil {
		return err
	}
	return p.write(Change{Action: BackUp, Path: backup, Detail: detail}, machine.Content{Data: part, Secret: true})
}

func backupName(original string, data []byte) string {
	const longestName = 200 // leaves room for the suffix within a file system's 255
	if len(original) > longestName {
		original = strings.ToValidUTF8(original[:longestName], "") // some file systems refuse half a character
	}
	return fmt.Sprintf("%s.%s.bak", original, digestOf(data).short())
}

// OriginalName returns the name of the file that a backup was made of.
func OriginalName(backup string) string {
	if stem, ok := strings.CutSuffix(strings.TrimPrefix(backup, machine.SpareNamePrefix), ".bak"); ok {
		return strings.TrimSuffix(stem, path.Ext(stem))
	}
	return backup
}

// WriteNow makes path hold content without a plan or a lock, unless it does already.
// It is for output, of which the last writer may win.
func WriteNow(m *machine.Machine, path string, content machine.Content) error {
	_ = m.Sweep(path) // what cannot be removed, such as another account's file, is no reason not to write
	if holdsAlready(m, path, content) {
		return nil
	}
	if err := m.CheckWrite(path); err != nil {
		return err
	}
	return m.WriteOutput(path, content)
}

func holdsAlready(m *machine.Machine, path string, content machine.Content) bool {
	info, _ := m.Stat(path)
	if content.Stream != nil || info.Size != int64(len(content.Data)) || content.Secret && info.Mode&0o007 != 0 {
		return false
	}
	old, err := m.ReadFile(path, limit.Document)
	return err == nil && bytes.Equal(old, content.Data)
}
