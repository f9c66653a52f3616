package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Record is a run with its steps.
type Record struct {
	Run
	Steps []plan.Transition
	// Locks are the directories that the steps were carried out under.
	Locks []string
	// Written is when run.json was last written, by the clock that dates the machine's files.
	Written time.Time
}

// Names returns the runs, oldest first.
func Names(m *machine.Machine) ([]RunName, error) {
	dir, err := openTrusted(m, StateDir(m), runsName)
	if machine.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.Entries()
	var names []RunName
	for _, entry := range entries {
		// A run that was killed before it wrote run.json has changed nothing.
		if name := RunName(entry.Name); name.number() > 0 && m.MayExist(m.Join(dir.Path, entry.Name, runFile)) {
			names = append(names, name)
		}
	}
	slices.SortStableFunc(names, func(a, b RunName) int { return cmp.Compare(a.number(), b.number()) })
	return names, err
}

// ReadRun returns one of the runs that Names lists, without its steps. It fails for one that is damaged or newer,
// or that another account could have written.
func ReadRun(m *machine.Machine, name RunName) (Run, error) {
	var run Run
	dir, err := openTrusted(m, StateDir(m), runsName, string(name))
	if err != nil {
		return run, err
	}
	defer dir.Close()
	if err := read(m, dir, runFile, &run); run.Version > Version {
		return run, fmt.Errorf("%s is in format %d, which a newer nodetrust wrote. Use that version of nodetrust",
			dir.PathOf(runFile), run.Version)
	} else if err != nil {
		return run, err
	}
	run.Command = cmp.Or(run.Command, "repair")
	hasSteps := slices.Contains([]Status{Interrupted, Done, PartlyUndone, Undone}, run.Status) && run.Parts > 0
	if run.Version < 1 || run.Name != name || !hasSteps && run.Status != Irreversible && !run.HasOnlyRestarted() {
		return run, damaged(dir.PathOf(runFile), errors.New("it does not describe run "+string(name)))
	}
	return run, nil
}

// Read is ReadRun with the steps.
func Read(m *machine.Machine, name RunName) (record Record, err error) {
	if record.Run, err = ReadRun(m, name); err != nil {
		return record, err
	}
	dir, err := openTrusted(m, StateDir(m), runsName, string(name))
	if err != nil {
		return record, err
	}
	defer dir.Close()
	var parts [][]plan.Transition
	isCutShort := record.Repaired == nil
	for number := 1; number <= record.Parts; number++ {
		var stored part
		if err := read(m, dir, partFile(number), &stored); err != nil {
			return record, err
		}
		isIncomplete := func(s plan.Transition) bool { return !s.IsWhole(m.OS) }
		if len(stored.Steps) == 0 || slices.ContainsFunc(stored.Steps, isIncomplete) {
			return record, damaged(dir.PathOf(partFile(number)), errors.New("a step is missing or incomplete"))
		}
		parts = append(parts, stored.Steps)
		record.Locks = append(record.Locks, lists.Convert[string](stored.Locks)...)
		if isCutShort {
			record.Repaired = append(record.Repaired, stored.Repaired...)
		}
	}
	record.Steps = slices.Concat(parts...)
	record.Written, err = m.ModTime(dir.PathOf(runFile))
	return record, err
}

func read[File Run | part](m *machine.Machine, dir *machine.Dir, name string, into *File) error {
	if err := checkTrusted(m, dir, name); machine.IsAbsent(err) {
		return damaged(dir.PathOf(name), errors.New("the file is missing"))
	} else if err != nil {
		return err
	}
	data, err := dir.ReadFile(name, limit.Document)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return damaged(dir.PathOf(name), err)
	}
	return nil
}

func damaged(path string, why error) error {
	return fmt.Errorf("the journal is damaged at %s (%w), so that run cannot be undone. Copies of the files that it "+
		"replaced are in the %s directory beside them", path, why, plan.BackupDir)
}
