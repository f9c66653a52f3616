package keydir

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Reset runs the removal of a node's own keys from the directories that a survey found.
// It removes nothing if any of them could not be read. The journal forgets them, and the files that held the id.
func Reset(m *machine.Machine, found Survey, idFiles []string, mode Mode, build func(*Editor) error) (Repair, error) {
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
	if err != nil {
		return repair, err
	}
	paths := resetPaths(m, found, idFiles, repair.Changes)
	forgotten, err := journal.Forget(m, found.Dirs[0].Tool, paths, mode.DryRun)
	repair.Changes = append(repair.Changes, forgotten...)
	return repair, err
}

// resetPaths are the directories that a reset has gone through and its other files, as the journal names them.
func resetPaths(m *machine.Machine, found Survey, idFiles []string, changes []plan.Change) []string {
	dirs := lists.Map(found.Dirs, func(dir Dir) string { return dir.Path })
	changed := lists.Map(changes, func(change plan.Change) string { return change.Path })
	return lists.Map(slices.Concat(dirs, idFiles, changed), func(path string) string {
		resolved, _ := m.Resolve(path) // No step has a path that leads nowhere.
		return cmp.Or(resolved, path)
	})
}

// RequireStopped refuses a reset that would destroy the key of a running service. A dry run goes on, with a warning.
func (e *Editor) RequireStopped(service string, running func(*machine.Machine) (machine.Run, error), mode Mode) error {
	if mode.Force || e.IsEmpty() {
		return nil
	}
	run, err := running(e.Machine)
	if err != nil {
		return fmt.Errorf("nothing was removed, because it is not known whether %s is running: %w", service, err)
	} else if !run.IsRunning {
		return nil
	}
	stop := e.Machine.Shell().Call("systemctl", "stop").Args(service)
	if e.Machine.IsWindows() {
		stop = e.Machine.Shell().Call("Stop-Service", service)
	}
	message := service + " is running, so its key is in use. A reset destroys that key, and keeps no copy"
	remedy := finding.NeedsDecision.Remedy(
		finding.Do("if this machine really is to lose its identity, stop the service before the reset").By(stop))
	if !mode.DryRun {
		return finding.Refuse(finding.Refused, service, message+". Nothing was removed", remedy)
	}
	e.Findings.AddAs(finding.Warning, finding.Refused, service,
		message+". It is refused until the service is stopped", remedy)
	return nil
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
	e.Findings.AddAs(finding.Warning, finding.KeyNote, origin,
		fmt.Sprintf("%s sets the %s to %s, so every clone will have that same name", origin, setting, name),
		finding.Manual("remove that setting before imaging"))
}

// KeepStopped says that a service would undo the reset.
func (e *Editor) KeepStopped(service string) {
	if !e.IsEmpty() {
		e.Findings.Add(finding.Restart, service,
			service+" generates a new key when it next starts, so keep it stopped until the image is taken", nil)
	}
}
