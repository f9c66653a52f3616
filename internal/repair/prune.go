package repair

import (
	"bytes"
	"encoding/pem"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// A run is kept for runsLast, and the latest runsKept whatever their age, which also guards against a wrong clock.
const (
	runsLast = 90 * 24 * time.Hour
	runsKept = 20
)

// prune removes the old runs that are done, and those of their backups that hold nothing irreplaceable.
// A run that was undone stays, since it is what keeps the timer from doing the same again.
func prune(m *machine.Machine) error {
	unlock, err := journal.Lock(m)
	if err != nil {
		return err
	}
	defer unlock()
	all, err := runs(m)
	isOld := map[journal.RunName]bool{}
	for _, run := range all[:max(len(all)-runsKept, 0)] {
		if (run.Status == journal.Done || run.Status == journal.Irreversible) && m.Now().Sub(run.Time) > runsLast {
			isOld[run.Name] = true
		}
	}
	if err != nil || len(isOld) == 0 {
		return err
	}
	var old []journal.Record
	isNeeded := map[machine.ExactName]bool{}
	unread, err := History(m, func(record journal.Record) {
		if isOld[record.Name] {
			old = append(old, record)
			return
		}
		for _, step := range record.Steps {
			isNeeded[step.Before.Backup] = true
		}
	})
	if err != nil || len(unread) > 0 { // A run that cannot be read may need any backup.
		return err
	}
	for _, record := range old {
		// The run goes first, so that none is ever offered for an undo without its backups.
		if err := journal.Remove(m, record.Name); err != nil {
			return err
		}
		for _, step := range record.Steps {
			if !isNeeded[step.Before.Backup] && hasDispensableBackup(m, step) {
				if err := m.Remove(string(step.Before.Backup)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// hasDispensableBackup is true for a backup of certificates, of CRLs, or of a key that its file still holds.
// Any other may be the only copy of a key, even if it is damaged.
func hasDispensableBackup(m *machine.Machine, step plan.Transition) bool {
	path := string(step.Before.Backup)
	if step.Target.Kind != plan.File || m.Base(m.Dir(path)) != plan.BackupDir {
		return false
	}
	data, err := m.ReadFile(path, limit.Bundle)
	if err != nil {
		return false
	}
	if holdsOnly(data, pemfile.Certificate, pemfile.CRL) {
		return true
	}
	backup, present := keydir.NewFile(path, data, nil), keydir.Read(m, step.Target.Path)
	return bytes.Count(data, []byte("-----BEGIN ")) == 1 && present.Holds(backup.Key) &&
		present.Key.Kind == backup.Key.Kind
}

// holdsOnly reports whether data is nothing but PEM blocks with those labels.
func holdsOnly(data []byte, labels ...pemfile.Label) bool {
	for data = bytes.TrimSpace(data); len(data) > 0; {
		block, rest := pem.Decode(data)
		if block == nil || !slices.Contains(labels, pemfile.Label(block.Type)) ||
			bytes.LastIndex(data[:len(data)-len(rest)], []byte("-----BEGIN ")) != 0 {
			return false
		}
		data = bytes.TrimSpace(rest)
	}
	return true
}
