package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// The actions that take a change back.
const (
	Restore       Action = "restore"
	RestoreAccess Action = "restore-owner-and-mode"
)

// Reversal is the steps of an earlier run, which are to be taken back.
type Reversal struct {
	Steps []Transition
	// WasInterrupted says that any of the steps may not have been carried out, or may be taken back already.
	WasInterrupted bool
	// Force takes back a target that has changed since. A file's present bytes then go to a backup.
	Force bool
	// Recorded is when the run was last written to the journal. It dates the files of steps that have no digest.
	Recorded time.Time
	// IsServicesDoing, unless nil, reports whether a service takes a file by itself from the state that the steps
	// left to the present one. That is no obstacle, and what the service wrote goes to a backup.
	IsServicesDoing func(path string, left, now State) bool
}

// Obstacles are what keeps a Reversal from being whole. The plan leaves these targets out.
type Obstacles struct {
	// Changed are the targets that something else has changed since.
	Changed []Target
	// Lost are the targets whose backup is gone, or no longer holds their bytes.
	Lost []Target
	// Exposed are the files whose bytes have been replaced since, and would be opened to others. Force opens none.
	Exposed []Target
}

// AwaitRetry reports whether a target was left out that a later reversal could still take back.
func (o Obstacles) AwaitRetry() bool { return len(o.Changed)+len(o.Lost) > 0 }

// Revert plans to give each target the state that it had before the steps, the last one first.
// It leaves the directories that they made to RemoveMadeDirs, since those may hold the lock.
func (p *Plan) Revert(r Reversal) (Obstacles, error) {
	var obstacles Obstacles
	backups, histories := backupsIn(r.Steps), p.histories(r.Steps)
	defer p.rememberDirs()()
	p.Grow(len(histories))
	for _, h := range slices.Backward(histories) {
		target, original := h.target(), h.original()
		// Version 1 garbled a name that is not UTF-8.
		if strings.ContainsRune(string(original.Backup), utf8.RuneError) {
			original.Backup = cmp.Or(backups[original.Digest], original.Backup)
		}
		now, err := Observe(p.m, target)
		if err != nil {
			return obstacles, err
		}
		isExposed, err := p.wouldExpose(h, now, r)
		if err != nil {
			return obstacles, err
		}
		isExplained := h.explains(now, r.WasInterrupted)
		mayOverwrite := r.Force
		if !isExplained && h.isServicesDoing(now, r) {
			isExplained, mayOverwrite = h.last().hasContentOf(now), true
		}
		switch {
		case target.Kind == Directory && !original.Exists:
			continue
		case target.isAccess() && !now.Exists:
			continue // a job's cache or a socket has gone, and its owner with it
		case h.isBackup() && (!isExplained || obstacles.AwaitRetry()):
			continue
		case isExposed:
			obstacles.Exposed = append(obstacles.Exposed, target)
			continue
		case !isExplained && (!mayOverwrite || !canOverwrite(target, original, now)):
			obstacles.Changed = append(obstacles.Changed, target)
			continue
		}
		data, isKept := p.originalBytes(target, original, now)
		if !isKept {
			obstacles.Lost = append(obstacles.Lost, target)
			continue
		}
		if (!isExplained || h.wroteOnlyCopy()) && now.Exists && !original.hasContentOf(now) {
			if err := p.backUpLaterChange(target, original, now); err != nil {
				return obstacles, err
			}
		}
		if original.Exists && !now.Exists && target.isOnDisk() {
			if err := p.MakeDir(p.m.Dir(target.Path), 0o755, original.Owner); err != nil {
				return obstacles, err
			}
		}
		p.restore(target, original, now, data, h.isContested())
	}
	return obstacles, nil
}

// backupsIn returns the backups that steps made, by their bytes.
func backupsIn(steps []Transition) map[Digest]machine.ExactName {
	backups := map[Digest]machine.ExactName{}
	for i := range steps {
		if s := &steps[i]; (history{s}).isBackup() && backups[s.After.Digest] == "" {
			backups[s.After.Digest] = machine.ExactName(s.Target.Path)
		}
	}
	return backups
}

func (h history) isBackup() bool {
	return !h[0].Before.Exists && slices.ContainsFunc(h[0].Changes, func(c Change) bool { return c.Action == BackUp })
}

func (h history) wroteOnlyCopy() bool {
	return slices.ContainsFunc(h, func(s *Transition) bool { return s.OnlyCopy })
}

// canOverwrite is false where something of another type, such as a link, has taken the target's place.
func canOverwrite(target Target, original, now State) bool {
	switch {
	case !now.Exists || !target.isOnDisk():
		return true
	case target.isAccess():
		return now.Type != machine.Link
	}
	return now.Type == machine.File && (!original.Exists || original.Type == machine.File)
}

// backUpLaterChange keeps what a reversal would destroy, where the first backup is if there is one.
func (p *Plan) backUpLaterChange(target Target, original, now State) error {
	switch {
	case target.Kind == VaultEntry:
		return p.copyVaultEntry(Transition{Target: target, Before: now})
	case target.Kind != File:
		return nil
	case original.Backup != "":
		return p.BackUp(target.Path, p.m.Dir(p.m.Dir(string(original.Backup))))
	}
	return p.BackUp(target.Path, p.m.Dir(target.Path))
}

// originalBytes reads a backup. Another account may be able to write it, so only its digest is believed.
func (p *Plan) originalBytes(target Target, original, now State) (data []byte, isKept bool) {
	switch {
	case original.hasContentOf(now) || original.Digest == "" || original.Digest == digestOf(nil):
		return nil, true
	case target.Kind == RegistryValue:
		data = []byte(original.Text)
	case target.Kind == VaultEntry:
		credentials, _ := p.m.Vault.List() // Observe has just read the vault
		for _, credential := range credentials {
			if digestOf(credential.Blob) == original.Digest {
				data = credential.Blob
			}
		}
	default:
		data, _ = p.m.ReadFile(string(original.Backup), limit.Changed) // a backup that cannot be read is lost
	}
	return data, digestOf(data) == original.Digest
}

// restore plans the way from now to original. At no time are the bytes more open than they end up.
func (p *Plan) restore(target Target, original, now State, data []byte, isContested bool) {
	name, spare := target.String(), p.spareNameOf(target, original)
	original.Backup = ""
	write := Transition{
		Changes: []Change{{Action: Restore, Path: name}}, Target: target, Before: now, After: original, data: data,
	}
	remove := Transition{Changes: []Change{{Action: Remove, Path: name}}, Target: target, Before: now}
	switch {
	case !original.Exists && !now.Exists:
	case !original.Exists:
		p.Add(remove)
	case spare != "" && !original.hasContentOf(now):
		write.sameAs, write.Contested = spare, isContested && now.Exists
		if now.Type == machine.Link {
			p.Add(remove)
		}
		p.Add(write)
	case now.Exists && now.Type == original.Type && now.Name == original.Name:
		access, change := now.Access, Change{Action: RestoreAccess, Path: name}
		write.Contested = isContested
		switch {
		case original.hasContentOf(now):
			p.restoreAccess(target, access, original.Access, change)
		case original.isMoreOpenThan(access): // The present bytes must be gone before the file is opened.
			write.After.Access = access.narrowedTo(original.Access)
			p.restoreAccess(target, access, write.After.Access)
			p.Add(write)
			p.restoreAccess(target, write.After.Access, original.Access, change)
		default:
			p.restoreAccess(target, access, original.Access, change)
			p.Add(write)
		}
	default:
		if now.Exists { // Windows keeps the letter case of a name that exists, and a link is not written through
			p.Add(remove)
		}
		write.Before, write.Secret = State{}, p.m.IsWindows() || original.Mode&0o007 == 0
		p.Add(write)
		// What is new may have inherited an ACL.
		p.restoreAccess(target, Access{ACL: machine.ACL{}}, original.Access)
	}
}

// spareNameOf returns a name of the very file that was replaced, if that is unchanged and still has another name.
func (p *Plan) spareNameOf(target Target, original State) string {
	if target.Kind != File || original.Backup == "" {
		return ""
	}
	spare := p.spareName(string(original.Backup))
	if info, _ := p.m.Lstat(spare); !info.HasOtherNames() {
		return ""
	}
	if state, err := Observe(p.m, Target{Kind: File, Path: spare}); err != nil || !original.Matches(state) {
		return ""
	}
	return spare
}

func (p *Plan) restoreAccess(target Target, from, to Access, changes ...Change) {
	s := Transition{Changes: changes, Before: State{Exists: true, Access: from}, After: State{Exists: true, Access: to}}
	switch {
	case to.Owner != nil && (from.Owner == nil || !to.allows(from)):
		s.Target = Target{Kind: Permissions, Path: target.Path}
	case to.Descriptor != from.Descriptor:
		s.Target = Target{Kind: DACL, Path: target.Path}
	default:
		return
	}
	p.Add(s)
}

// RemoveMadeDirs removes the directories that steps made, if they are empty. It is the last part of a
// reversal, and runs without a lock: the system itself refuses to remove a directory that is in use.
func RemoveMadeDirs(m *machine.Machine, steps []Transition) ([]Change, error) {
	var changes []Change
	for _, s := range slices.Backward(steps) {
		if !s.makesDir() || s.Before.Exists {
			continue
		}
		if info, err := m.Lstat(s.Target.Path); err != nil || info.Kind != machine.Directory ||
			m.HasEntries(s.Target.Path) {
			continue
		}
		if err := m.Remove(s.Target.Path); err != nil {
			return changes, fmt.Errorf("everything else was undone, but %w", err)
		}
		changes = append(changes, Change{Action: Remove, Path: s.Target.Path})
	}
	return changes, nil
}

// SweepAfter removes what a killed run left of its writes. The caller holds the run's locks.
func SweepAfter(m *machine.Machine, steps []Transition) error {
	m = m.ForManyWrites()
	for _, s := range steps {
		if s.Target.Kind != File {
			continue
		}
		if err := m.Sweep(s.Target.Path); err != nil {
			return err
		}
	}
	return nil
}
