package journal

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Conclude adds to a run that has been closed what became of the services, and returns the run's name.
// A run that has no name, since it has changed no file, is recorded now. The status stays as an undo may have left it.
func Conclude(m *machine.Machine, run Run) (RunName, error) {
	unlock, err := Lock(m)
	if err != nil {
		return run.Name, err
	}
	defer unlock()
	var stored Run
	if run.Name == "" {
		w := Open(m, run.Command, Always)
		err = w.start()
		stored = w.Run
		stored.Status = Done
	} else {
		stored, err = ReadRun(m, run.Name)
	}
	if err != nil {
		return run.Name, err
	}
	stored.Restarted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(stored.Restarted, run.Restarted))))
	stored.Outcome, stored.Verdict, stored.IsUnattended = run.Outcome, run.Verdict, run.IsUnattended
	return stored.Name, write(m, stored.Name, runFile, stored)
}

// Remove takes a run out of the journal. The caller holds the Lock.
func Remove(m *machine.Machine, name RunName) error {
	return removeTree(m, m.Join(Dir(m), string(name)))
}
