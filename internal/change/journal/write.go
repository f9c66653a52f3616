package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// stepsPerPart keeps each file of steps far below the limit at which it is read.
const stepsPerPart = 10_000

// Policy says what is recorded of a command.
type Policy int

// The policies.
const (
	// IfPossible records every step. Where the journal cannot be written, as in an image build, the command goes on.
	IfPossible Policy = iota
	// Always is for changes that nobody has asked for one by one. None is made unless it is recorded.
	Always
	// NameOnly is for a command that destroys a key. It keeps no backup, and no path or digest that would tell
	// whose key it was. It does not take the journal's lock, so it may wait for a server.
	NameOnly
	// Never is for undo.
	Never
)

// Writer records one run. It is a plan.Recorder, and writes nothing until there is a step to record.
type Writer struct {
	// Run has no name until a step is recorded. The caller fills in what was repaired, and what to restart.
	Run    Run
	Policy Policy
	// Changes are those that have been made so far, recorded or not.
	Changes []plan.Change
	// Unwritable is why the run is not in the journal, although its policy would have it there.
	Unwritable error

	m      *machine.Machine
	unlock func()
	locks  []machine.ExactName
	// faultsStored counts those of Run.Repaired that a part has.
	faultsStored int
	// hasChanged says that a step changed its target, even if it then failed.
	hasChanged, hasFailed, isClosed bool
}

// Open returns the Writer for one run of a command.
func Open(m *machine.Machine, command string, policy Policy) *Writer {
	return &Writer{m: m, Run: Run{Command: command}, Policy: policy}
}

// KeepsBackups implements plan.Recorder.
func (w *Writer) KeepsBackups() bool { return w.Policy == IfPossible || w.Policy == Always }

// Begin takes the journal's lock, and keeps it until Close.
func (w *Writer) Begin(lockDirs []string) (err error) {
	if w.Unwritable != nil || !w.KeepsBackups() {
		return nil //nolint:nilerr // Unwritable is a warning, which the command gives at its end.
	}
	if w.unlock == nil {
		if err = makeDirs(w.m); err == nil {
			w.unlock, err = w.m.Lock(StateDir(w.m))
		}
	}
	if err == nil {
		w.noteLocks(lockDirs)
	}
	return w.judge(err)
}

// judge returns the error with which a failure to write the journal stops the command, if it does.
func (w *Writer) judge(err error) error {
	// A run that is recorded in part would be undone in part.
	mustRecord := w.Policy == Always || w.Run.Parts > 0 || w.KeepsBackups() && errors.Is(err, machine.ErrLocked)
	if err == nil || !mustRecord {
		w.Unwritable = err
		return nil
	}
	return fmt.Errorf("the journal could not be written, and nodetrust makes no change that it could not undo: %w", err)
}

func makeDirs(m *machine.Machine) error {
	var parents []string
	for dir := m.Dir(StateDir(m)); !m.MayExist(dir) && dir != m.Dir(dir); dir = m.Dir(dir) {
		parents = append(parents, dir)
	}
	for _, dir := range slices.Backward(parents) {
		if err := m.MakeDir(dir, 0o755, nil); err != nil {
			return err
		}
	}
	for _, path := range []string{StateDir(m), Dir(m)} {
		if err := m.MakePrivateDir(path, isShared()); err != nil {
			return err
		}
		dir, err := openTrusted(m, path)
		if err != nil {
			return err
		}
		dir.Close()
	}
	_ = dropCallersEntry(m, StateDir(m)) // The caller can use the journal either way.
	return nil
}

// Intend records steps.
func (w *Writer) Intend(steps []plan.Transition, lockDirs []string) error {
	if w.Policy == Never || w.Unwritable != nil || w.Policy == NameOnly && w.Run.Name != "" {
		return nil //nolint:nilerr // as in Begin
	}
	if w.Run.Name == "" {
		if err := w.start(); err != nil {
			return w.judge(err)
		}
	}
	if w.Policy == NameOnly {
		// On Windows, a local account is called after its machine.
		w.Run.Status, w.Run.Account, steps = Irreversible, w.Run.Account[strings.LastIndex(w.Run.Account, `\`)+1:], nil
	}
	// A repair comes here for each fault, so nothing is written that grows with their number.
	run := w.Run
	run.Repaired = nil
	run, err := writeSteps(w.m, run, partOf(steps, lockDirs, w.Run.Repaired[w.faultsStored:]))
	if err == nil {
		w.Run.Parts, w.faultsStored = run.Parts, len(w.Run.Repaired)
	}
	return w.judge(err)
}

func partOf(steps []plan.Transition, lockDirs []string, repaired []Fault) part {
	return part{Locks: lists.Convert[machine.ExactName](lockDirs), Steps: steps, Repaired: repaired}
}

// writeSteps stores steps behind those that a run has, and returns the run as it is then stored.
func writeSteps(m *machine.Machine, run Run, stored part) (Run, error) {
	for stored.Steps = range slices.Chunk(stored.Steps, stepsPerPart) {
		run.Parts++
		if err := write(m, run.Name, partFile(run.Parts), stored); err != nil {
			return run, err
		}
		stored.Repaired = nil
	}
	return run, write(m, run.Name, runFile, run)
}

// start gives the run the next number.
func (w *Writer) start() error {
	if err := makeDirs(w.m); err != nil {
		return err
	}
	// No other lock is taken under this one, so it can be taken under any.
	unlock, err := w.m.Lock(Dir(w.m))
	if err != nil {
		return err
	}
	defer unlock()
	entries, listErr := w.m.ReadDir(Dir(w.m))
	caller, callerErr := w.m.Caller()
	if err := cmp.Or(listErr, callerErr); err != nil {
		return err
	}
	last := 0
	for _, entry := range entries {
		last = max(last, RunName(entry.Name).number())
	}
	name := RunName(strconv.Itoa(last + 1))
	if err := w.m.MakePrivateDir(w.m.Join(Dir(w.m), string(name)), isShared()); err != nil {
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
	return m.WriteFile(m.Join(Dir(m), string(run), name), privateContent(append(data, '\n')))
}

// Did notes a step that was carried out.
func (w *Writer) Did(step plan.Transition) {
	w.hasChanged, w.Changes = true, append(w.Changes, step.Changes...)
}

// Failed notes a step that failed.
func (w *Writer) Failed(step plan.Transition) {
	now, err := plan.Observe(w.m, step.Target)
	w.hasFailed, w.hasChanged = true, w.hasChanged || err != nil || !step.Before.Matches(now)
}

// Restart adds services to those whose files the run has changed.
func (w *Writer) Restart(restarts []plan.Restart) {
	for _, restart := range restarts {
		isSame := func(known plan.Restart) bool { return known.Service == restart.Service }
		if !slices.ContainsFunc(w.Run.Restart, isSame) {
			w.Run.Restart = append(w.Run.Restart, restart)
		}
	}
}

// Close ends the run, unless it has ended. One that changed nothing leaves no record, and loses its name.
func (w *Writer) Close() error {
	if w.isClosed {
		return nil
	}
	if w.isClosed = true; w.unlock != nil {
		defer w.unlock()
		_ = w.m.Remove(locksFile(w.m)) // A list that stays names only locks that are gone.
	}
	name := w.Run.Name
	switch {
	case name != "" && (!w.hasChanged || w.Unwritable != nil):
		w.Run.Name = ""
		return removeTree(w.m, w.m.Join(Dir(w.m), string(name)))
	case w.hasChanged && w.Policy == NameOnly:
		return w.Intend(nil, nil) // Its only change may have been on a server.
	case name == "":
		return nil
	case !w.hasFailed:
		w.Run.Status = Done
	}
	return write(w.m, name, runFile, w.Run)
}

// Abandon lets go of a run that was cut short at an unknown point. Its record stays as a kill would have left it.
func (w *Writer) Abandon() {
	if !w.isClosed && w.unlock != nil {
		w.unlock()
	}
	w.isClosed = true
}

// Lock keeps other runs and undos away.
func Lock(m *machine.Machine) (unlock func(), err error) {
	if !m.MayExist(StateDir(m)) {
		return func() {}, nil
	}
	return m.Lock(StateDir(m))
}

// Mark records a run's new status. The caller holds the Lock.
func Mark(m *machine.Machine, run Run, status Status) error {
	run.Status = status
	return write(m, run.Name, runFile, run)
}
