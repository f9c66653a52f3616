// Package journal keeps the record of each command that changed the machine, from which undo takes it back.
//
// Each run has a directory, named by a number that counts up, since the clock of a broken machine
// cannot be trusted to order them. It holds run.json, and the steps in steps-1.json, steps-2.json and so on.
// Each file is written whole, and before the first step that it names. No file holds a secret:
// a step names the backup that has the bytes. This is a stored format, of which fixtures/stored has a sample.
package journal

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Version is the format that is written, and the newest that is read.
// Version 1 had no command, since it held only repairs, no run without steps, and no outcome.
const Version = 2

// RunName is a run's number, in decimal.
type RunName string

// number is zero for a name that no run can have.
func (n RunName) number() int {
	number, _ := strconv.Atoi(string(n))
	if number < 1 || strconv.Itoa(number) != string(n) {
		return 0
	}
	return number
}

// Status says how far a run, or the undoing of it, has come.
type Status string

// The statuses.
const (
	// Interrupted is a run in which a step failed, or that was killed. Every run starts as one.
	Interrupted Status = "interrupted"
	Done        Status = "done"
	// PartlyUndone is a run whose undo failed or was killed. Another undo finishes it.
	PartlyUndone Status = "partly-undone"
	Undone       Status = "undone"
	// Irreversible is a run that destroyed a key, here or on a server. It has no steps.
	Irreversible Status = "irreversible"
)

// Run is what run.json holds.
type Run struct {
	Version int       `json:"version"`
	Name    RunName   `json:"run"`
	Time    time.Time `json:"time"`
	Status  Status    `json:"status"`
	// Command is the name alone, such as "ownership fix". Its arguments may hold a secret, or name the machine.
	Command string `json:"command"`
	// Account is who made the run. On Windows its vault is the one that the steps mean.
	Account string `json:"account"`
	// Parts is the number of files of steps.
	Parts int `json:"parts"`
	// Repaired are the findings that the run acted on.
	Repaired []Fault `json:"repaired"`
	// Restart are the services whose files it changed.
	Restart []plan.Restart `json:"restart"`
	// Restarted are the services that it has restarted. A run may have done nothing else, and then has no steps.
	Restarted []string `json:"restarted,omitempty"`
	// Outcome is empty unless the run has looked at the services afterwards, and Verdict says what it saw.
	Outcome Outcome `json:"outcome,omitempty"`
	Verdict string  `json:"verdict,omitempty"`
	// IsUnattended means that a timer has made the run.
	IsUnattended bool `json:"unattended,omitempty"`
}

// Outcome is how the services stood after a repair.
type Outcome string

// The outcomes.
const (
	Working Outcome = "working"
	Down    Outcome = "down"
	Unknown Outcome = "unknown"
	// TakenBack is a repair after which a service that had worked was down.
	TakenBack Outcome = "taken-back"
	// Pending is a repair whose restart waits for the end of the job that has run it.
	Pending Outcome = "pending"
)

// HasOnlyRestarted reports whether the run has changed no file, so that there is nothing to undo.
func (r Run) HasOnlyRestarted() bool { return r.Parts == 0 && r.Status == Done && r.Outcome != "" }

// String says which run it is, and from when.
func (r Run) String() string {
	return fmt.Sprintf("run %s (%s, at %s)", r.Name, r.Command, r.Time.Format(time.RFC3339))
}

// Fault names a finding.
type Fault struct {
	ID      finding.ID `json:"id"`
	Subject string     `json:"subject"`
}

// part is what a file of steps holds.
type part struct {
	Locks []machine.ExactName `json:"locks"`
	Steps []plan.Transition   `json:"steps"`
	// Repaired are the faults since the part before. They count until run.json has them all, at the run's end.
	Repaired []Fault `json:"repaired,omitempty"`
}

const runFile = "run.json"

func partFile(number int) string { return fmt.Sprintf("steps-%d.json", number) }

// StateDir is nodetrust's own directory. Its lock is held by the one run or undo that is at work.
// A disk has one, and the running system has another for each ordinary user.
func StateDir(m *machine.Machine) string {
	chosen, isUsers := m.Getenv("NODETRUST_STATE_DIR"), IsUsersOwn(m)
	switch {
	case !m.IsMounted() && chosen != "":
		return m.Abs(chosen)
	case m.IsWindows() && isUsers:
		return m.Join(cmp.Or(m.Getenv("LOCALAPPDATA"), m.Expand("%ProgramData%")), "nodetrust")
	case m.IsWindows():
		return m.Expand(`%ProgramData%\nodetrust`)
	case isUsers && m.IsAbs(m.Getenv("XDG_STATE_HOME")):
		return m.Join(m.Getenv("XDG_STATE_HOME"), "nodetrust")
	case isUsers:
		if home, _ := m.Home(); m.IsAbs(home) && m.Exists(home) {
			return m.Join(home, ".local", "state", "nodetrust")
		}
	}
	return "/var/lib/nodetrust"
}

// IsUsersOwn reports whether the journal is an ordinary user's, which has none of root's runs.
func IsUsersOwn(m *machine.Machine) bool { return !m.IsMounted() && !machine.IsPrivileged() }

const runsName = "journal"

// Dir is the directory that holds the runs.
func Dir(m *machine.Machine) string { return m.Join(StateDir(m), runsName) }

// removeTree removes run.json first, so that a run is never seen without some of its steps.
func removeTree(m *machine.Machine, path string) error {
	if info, err := m.Lstat(path); err == nil && info.Kind == machine.Directory {
		entries, err := m.ReadDir(path)
		if err != nil {
			return err
		}
		for _, entry := range append([]machine.Entry{{Name: runFile}}, entries...) {
			if err := removeTree(m, m.Join(path, entry.Name)); err != nil {
				return err
			}
		}
	}
	return m.Remove(path)
}
