package keydir

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// Reset runs the removal of a node's own keys from the directories that a survey found.
// It removes nothing if any of them could not be read.
func Reset(m *machine.Machine, found Survey, mode Mode, build func(*Editor) error) (Repair, error) {
	if unread := found.Findings.With(finding.Incomplete); len(unread) > 0 {
		return Repair{Findings: unread}, nil
	}
	// With settings that do not load, the keys may lie somewhere else.
	invalid := append(found.Findings.With(finding.SaltConfigInvalid),
		found.Findings.With(finding.PuppetConfigInvalid)...)
	if len(found.Dirs) == 0 {
		return Repair{Findings: invalid}, nil
	}
	// The lock needs a directory that exists, and a reset makes none.
	lockDir := found.Dirs[0].Path
	for !m.MayExist(lockDir) && m.Dir(lockDir) != lockDir {
		lockDir = m.Dir(lockDir)
	}
	repair, err := Edit(m, lockDir, mode, build)
	repair.Dir = found.Dirs[0].Path
	repair.Findings = append(repair.Findings, invalid...)
	return repair, err
}

// Purge removes the files of dir that isDoomed picks, their backups, and what killed runs left there.
func (e *Editor) Purge(dir string, isDoomed func(name string) bool) error {
	backups := e.Machine.Join(dir, plan.BackupDir)
	for _, in := range []string{backups, dir} {
		entries, err := e.Machine.ReadDir(in)
		if machine.IsAbsent(err) {
			continue
		} else if err != nil {
			return err
		}
		kept := 0
		for _, entry := range entries {
			name, detail := entry.Name, ""
			if in == backups {
				name, detail = plan.OriginalName(name), "a backup"
			}
			goes := isDoomed(name) || machine.IsScratch(name)
			if !goes || entry.Kind == machine.Directory || name == machine.LockName {
				kept++
			} else if err := e.Remove(e.Machine.Join(in, entry.Name), detail); err != nil {
				return err
			}
		}
		if in == backups && kept == 0 {
			if err := e.Remove(backups, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// WarnOfFixedName is for an id or certname that a reset leaves in the settings.
func (e *Editor) WarnOfFixedName(origin, setting, name string) {
	e.Findings.Warn(finding.KeyNote, origin,
		fmt.Sprintf("%s sets the %s to %s, so every clone will have that same name", origin, setting, name),
		finding.Manual("remove that setting before imaging"))
}

// KeepStopped says that a service would undo the reset.
func (e *Editor) KeepStopped(service string) {
	if !e.IsEmpty() {
		e.Findings.Note(finding.Restart, service,
			service+" generates a new key when it next starts, so keep it stopped until the image is taken")
	}
}
