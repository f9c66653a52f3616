package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// VaultBackupPrefix starts the name of a vault entry that keeps a replaced secret. No client accepts such a name.
const VaultBackupPrefix = "nodetrust-backup:"

// digestMark parts the name of a journal's copy of a vault entry from the start of its digest.
const digestMark = "#"

// OriginalOfVaultBackup returns the name of the entry that a vault entry is a backup of, if it is one.
func OriginalOfVaultBackup(target string) (original string, isBackup bool) {
	original, isBackup = strings.CutPrefix(target, VaultBackupPrefix)
	original, _, _ = strings.Cut(original, digestMark)
	return original, isBackup
}

// Recorder hears of every step, so that the steps can be taken back.
type Recorder interface {
	// KeepsBackups reports whether the steps are to be undone one day, so that none may lose bytes.
	KeepsBackups() bool
	// Begin is called before a change takes its locks.
	Begin(lockDirs []string) error
	// Intend is told of steps before the first of them is carried out. If it fails, none is.
	Intend(steps []Transition, lockDirs []string) error
	// Did is told of a step that was carried out.
	Did(step Transition)
	// Failed is told of a step that failed, and may be half done.
	Failed(step Transition)
}

// noRecorder is for the programs that use the libraries, which keep no journal.
type noRecorder struct{}

func (noRecorder) KeepsBackups() bool                  { return false }
func (noRecorder) Begin([]string) error                { return nil }
func (noRecorder) Intend([]Transition, []string) error { return nil }
func (noRecorder) Did(Transition)                      {}
func (noRecorder) Failed(Transition)                   {}

func (mode Mode) recorder() Recorder { return cmp.Or[Recorder](mode.Journal, noRecorder{}) }

// Note tells the journal of a change that no plan has made, such as a request to a server.
func (mode Mode) Note(change Change) { mode.recorder().Did(Transition{Changes: []Change{change}}) }

// reversible returns the plan with a backup in front of each step that would lose bytes.
// The journal holds no secret, so it can only say where the bytes are.
func (p *Plan) reversible() (*Plan, error) {
	m := p.m.RememberingDirs()
	for i := range p.steps {
		p.steps[i].noteProtected(m)
	}
	if !slices.ContainsFunc(p.steps, Transition.mayLoseBytes) {
		return p, nil
	}
	safe := New(p.m)
	safe.lockDirs = p.lockDirs
	safe.Grow(len(p.steps))
	for _, s := range p.steps {
		isChangedAlready := slices.ContainsFunc(safe.stepsAt[p.locate(s.Target)],
			func(i int) bool { return !safe.steps[i].Target.isAccess() })
		if s.mayLoseBytes() && !isChangedAlready {
			if err := safe.keepCopy(s, p); err != nil {
				return nil, err
			}
		}
		safe.Add(s)
	}
	return safe, nil
}

func (s Transition) mayLoseBytes() bool {
	return s.Before.Exists && s.Before.Backup == "" && !s.Target.isAccess()
}

// keepCopy plans a backup of what a step of the plan whole replaces.
func (p *Plan) keepCopy(s Transition, whole *Plan) error {
	switch {
	case s.Target.Kind == VaultEntry && !whole.leavesInVault(s.Before.Digest):
		return p.copyVaultEntry(s)
	case s.Target.Kind != File || s.Before.Type == machine.Link:
		return nil
	case s.Before.Digest == "":
		return fmt.Errorf("no copy of %s can be kept, so a change to it could not be undone", s.Target.Path)
	}
	return p.BackUp(s.Target.Path, p.m.Dir(s.Target.Path))
}

// leavesInVault reports whether the plan ends with an entry of its own that holds that secret.
func (p *Plan) leavesInVault(secret Digest) bool {
	for at, steps := range p.stepsAt {
		if at.store == VaultEntry && p.steps[steps[len(steps)-1]].After.Digest == secret {
			return true
		}
	}
	return false
}

func (p *Plan) copyVaultEntry(s Transition) error {
	credentials, err := p.m.Vault.List()
	if err != nil {
		return err
	}
	backup, _ := machine.FindCredential(credentials, s.Target.Path)
	name := strings.TrimPrefix(backup.Target, VaultBackupPrefix)
	backup.Target = VaultBackupPrefix + name + digestMark + s.Before.Digest.short()
	backup.User, backup.NullUser = cmp.Or(backup.User, "unknown"), false
	return p.BackUpCredential(s.Target.Path, backup, "a copy of "+s.Target.Path)
}
