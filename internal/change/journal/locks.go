package journal

import (
	"encoding/json"
	"slices"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// locksFile lists the directories that the run at work may have locked. It is written before the first lock is
// taken, since a run can be killed before it has recorded a step.
func locksFile(m *machine.Machine) string { return m.Join(StateDir(m), "locks.json") }

// noteLocks adds to the locksFile. Without it the run is no less safe, so a failure is passed over.
func (w *Writer) noteLocks(dirs []string) {
	known := len(w.locks)
	for _, dir := range lists.Convert[machine.ExactName](dirs) {
		if !slices.Contains(w.locks, dir) {
			w.locks = append(w.locks, dir)
		}
	}
	if data, err := json.Marshal(w.locks); err == nil && len(w.locks) > known {
		_ = w.m.Sweep(locksFile(w.m))
		_ = w.m.WriteFile(locksFile(w.m), privateContent(data))
	}
}

// ClearLocks removes the locks that a killed run has left, in the journal and in the services' directories.
func ClearLocks(m *machine.Machine) {
	var dirs []machine.ExactName
	if data, err := m.ReadFile(locksFile(m), limit.Settings); err == nil && json.Unmarshal(data, &dirs) == nil {
		m.ClearLocks(lists.Convert[string](dirs)...)
	}
	m.ClearLocks(Dir(m), StateDir(m))
}
