package journal

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// stepsPerPart keeps each file of steps far below the limit at which it is read.
const stepsPerPart = 10_000

// Writer records one run. It is a plan.Recorder, and writes nothing until there is a step to record.
type Writer struct {
	// Run has no name until a step is recorded. The caller fills in what was repaired, and what to restart.
	Run Run
	// Changes are those that were made or, in a dry run, would be.
	Changes []plan.Change
	// Steps counts the steps behind them.
	Steps int

	m      *machine.Machine
	unlock func()
	// hasFailed says that a step failed, and isHalfDone that it changed its target all the same.
	hasFailed, isHalfDone bool
}

// Attach returns the same machine, with a Writer that records its changes.
func Attach(m *machine.Machine) (*machine.Machine, *Writer) {
	recorded, writer := *m, &Writer{m: m}
	recorded.Journal = writer
	return &recorded, writer
}

// Begin takes the journal's lock, and keeps it until Close.
func (w *Writer) Begin() (err error) {
	if w.unlock != nil {
		return nil
	}
	if err = makeDirs(w.m); err == nil {
		w.unlock, err = w.m.Lock(stateDir(w.m))
	}
	return notRecorded(err)
}

func notRecorded(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the repair journal could not be written, and nodetrust makes no change that it could not "+
		"undo: %w", err)
}

func makeDirs(m *machine.Machine) error {
	var parents []string
	for dir := m.Dir(stateDir(m)); !m.MayExist(dir) && dir != m.Dir(dir); dir = m.Dir(dir) {
		parents = append(parents, dir)
	}
	for _, dir := range slices.Backward(parents) {
		if err := m.MakeDir(dir, 0o755, nil); err != nil {
			return err
		}
	}
	for _, path := range []string{stateDir(m), Dir(m)} {
		if err := m.MakeDir(path, 0o700, nil); err != nil {
			return err
		}
		dir, err := openTrusted(m, path)
		if err != nil {
			return err
		}
		dir.Close()
	}
	return nil
}

// Intend records steps.
func (w *Writer) Intend(steps []plan.Transition, lockDirs []string) error {
	if w.Run.Name == "" {
		if err := w.start(); err != nil {
			return notRecorded(err)
		}
	}
	run, err := writeSteps(w.m, w.Run, steps, lockDirs)
	if err == nil {
		w.Run = run
	}
	return notRecorded(err)
}

// writeSteps stores steps behind those that a run has, and returns the run as it is then stored.
func writeSteps(m *machine.Machine, run Run, steps []plan.Transition, lockDirs []string) (Run, error) {
	for chunk := range slices.Chunk(steps, stepsPerPart) {
		run.Parts++
		if err := write(m, run.Name, partFile(run.Parts), part{Locks: lockDirs, Steps: chunk}); err != nil {
			return run, err
		}
	}
	return run, write(m, run.Name, runFile, run)
}

// start gives the run the next number.
func (w *Writer) start() error {
	entries, err := w.m.ReadDir(Dir(w.m))
	if err != nil {
		return err
	}
	last := 0
	for _, entry := range entries {
		last = max(last, RunName(entry.Name).number())
	}
	caller, err := w.m.Caller()
	if err != nil {
		return err
	}
	name := RunName(strconv.Itoa(last + 1))
	if err := w.m.MakeDir(w.m.Join(Dir(w.m), string(name)), 0o700, nil); err != nil {
		return err
	}
	w.Run.Version, w.Run.Name, w.Run.Status, w.Run.Account = Version, name, Interrupted, caller.Name
	w.Run.Time = w.m.Now().UTC().Truncate(time.Second)
	return nil
}

func write[File Run | part](m *machine.Machine, run RunName, name string, file File) error {
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return m.WriteFile(m.Join(Dir(m), string(run), name), machine.Content{Data: append(data, '\n'), Secret: true})
}

// Did notes steps that were carried out.
func (w *Writer) Did(steps ...plan.Transition) {
	w.Steps += len(steps)
	w.Changes = append(w.Changes, plan.Changes(steps)...)
}

// Failed notes a step that failed.
func (w *Writer) Failed(step plan.Transition) {
	now, err := plan.Observe(w.m, step.Target)
	w.hasFailed, w.isHalfDone = true, w.isHalfDone || err != nil || !step.Before.Matches(now)
}

// Close ends the run. One that changed nothing leaves no record, and loses its name.
func (w *Writer) Close() error {
	if w.unlock != nil {
		defer w.unlock()
	}
	name := w.Run.Name
	switch {
	case name == "":
		return nil
	case w.Steps == 0 && !w.isHalfDone:
		w.Run.Name = ""
		return removeTree(w.m, w.m.Join(Dir(w.m), string(name)))
	case !w.hasFailed:
		w.Run.Status = Done
	}
	return write(w.m, name, runFile, w.Run)
}

// Lock keeps other repairs and undos away.
func Lock(m *machine.Machine) (unlock func(), err error) {
	if !m.MayExist(stateDir(m)) {
		return func() {}, nil
	}
	return m.Lock(stateDir(m))
}

// Mark records a run's new status. The caller holds the Lock.
func Mark(m *machine.Machine, run Run, status Status) error {
	run.Status = status
	return write(m, run.Name, runFile, run)
}
