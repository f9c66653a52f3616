package puppet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// The modes that Puppet gives an ssldir and what it holds.
const (
	sslDirMode  machine.Mode = 0o771
	certDirMode machine.Mode = 0o755
	publicMode  machine.Mode = 0o644
	keyDirMode  machine.Mode = 0o750
	keyMode     machine.Mode = 0o640
)

// editor plans one repair of an ssldir or a CA's directory.
type editor struct {
	*keydir.Editor
	directory
}

func (d directory) edit(m *machine.Machine, mode keydir.Mode, build func(editor) error) (keydir.Repair, error) {
	return keydir.Edit(m, d.Path, mode, func(e *keydir.Editor) error { return build(editor{e, d}) })
}

// op lets repair carry out what build plans.
func (d directory) op(m *machine.Machine, build func(editor) error) finding.Op {
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) { return d.edit(m, mode, build) })
}

// directoryToRepair returns the one directory of a role that Puppet uses.
// Settings that leave it in doubt stop a repair.
func directoryToRepair(m *machine.Machine, scope keydir.Scope, role keydir.Role) (directory, error) {
	scope.Tool, scope.Role = finding.Puppet, role
	if err := scope.Validate(m); err != nil {
		return directory{}, err
	}
	dirs, survey, err := locate(m, scope)
	if err != nil {
		return directory{}, err
	}
	if invalid := survey.Findings.With(finding.PuppetConfigInvalid); len(invalid) > 0 {
		return directory{}, finding.Refuse(invalid[0].ID, invalid[0].Subject, invalid[0].Message, invalid[0].Remedy)
	}
	if unread := survey.Findings.With(finding.Incomplete); len(unread) > 0 {
		return directory{}, errors.New(unread[0].Message)
	}
	i := slices.IndexFunc(dirs, func(d directory) bool { return d.Active })
	switch {
	case i < 0:
		return directory{}, scope.NothingFound()
	case role == keydir.CA && !m.MayExist(dirs[i].Path):
		return directory{}, fmt.Errorf("this machine is not a Puppet CA: it has no %s", dirs[i].Path)
	}
	return dirs[i], nil
}

// replace makes a file hold data. A new file belongs to the owner of its directory.
func (e editor) replace(f keydir.File, data []byte, detail string) error {
	if f.Unread == nil && bytes.Equal(f.Data, data) {
		return nil
	}
	dir := e.Machine.Dir(f.Path)
	return e.Install(f, machine.Content{Data: data, Mode: publicMode, Owner: e.ownerOf(dir)}, dir, detail)
}

// replaceSharedWithServer is replace for a file that the running server also writes.
func (e editor) replaceSharedWithServer(f keydir.File, data []byte, detail string) error {
	if f.Data == nil || bytes.Equal(f.Data, data) {
		return e.replace(f, data, detail)
	}
	if err := e.BackUp(f.Path, e.Machine.Dir(f.Path)); err != nil {
		return err
	}
	return e.WriteContested(f.Path, f.Data, machine.Content{Data: data}, detail)
}

// replaceCRLs is replace for the agent's CRLs, which a server on the same machine watches.
func (e editor) replaceCRLs(f keydir.File, lists []crl, detail string) error {
	if e.config.HasServer {
		return e.replaceSharedWithServer(f, encodeCRLs(lists), detail)
	}
	return e.replace(f, encodeCRLs(lists), detail)
}

// ownerOf is the owner of a directory, or of the ssldir if that directory is yet to be made.
func (e editor) ownerOf(dir string) *machine.Owner {
	for _, path := range []string{dir, e.Path} {
		if info, err := e.Machine.Stat(path); err == nil && e.Machine.HasModes() {
			return machine.IfGivable(info.Owner)
		}
	}
	return nil
}

// retire moves a file to the backups beside it, where pki reset looks for them.
func (e editor) retire(f keydir.File, detail string) error {
	if !f.Exists() {
		return nil
	}
	return e.Retire(f, e.Machine.Dir(f.Path), detail)
}

// normalizeRemedy rewrites a key that Puppet cannot load, as key normalize does.
func normalizeRemedy(m *machine.Machine, f keydir.File) *finding.Remedy {
	dir := m.Dir(f.Path)
	return finding.Automatic(f.NormalizeCommand(m), keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return keydir.Edit(m, dir, mode, func(e *keydir.Editor) error {
			_, err := e.Normalize(dir, f.Path)
			return err
		})
	}))
}
