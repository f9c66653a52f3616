package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

const (
	memoryName = "unattended.json"
	// memoryVersion is the format that is written, and the newest that is read.
	memoryVersion = 1
)

// Memory is what repair --unattended keeps between its runs. It is a stored format, and holds no secret.
type Memory struct {
	Version int `json:"version"`
	// Last is zero until a run has changed or restarted something.
	Last Deed `json:"last,omitzero"`
	// Attempts are the repairs and restarts of the last day.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Held are the faults that the last run could have repaired, and has left.
	Held []Hold `json:"held,omitempty"`
	// Trouble is zero unless the last run has left a service down.
	Trouble Trouble `json:"trouble,omitzero"`
}

// Deed is what one run did.
type Deed struct {
	Time time.Time `json:"time"`
	// Run is its number in the history.
	Run RunName `json:"run"`
	// Summary reads well after "it".
	Summary string  `json:"summary"`
	Outcome Outcome `json:"outcome"`
}

// Attempt is one repair of a fault. A restart counts as one of the fault service.restart.
type Attempt struct {
	Fault
	Time time.Time `json:"time"`
}

// Hold is a fault that is left alone.
type Hold struct {
	Fault
	// Why reads well after "because".
	Why string `json:"why"`
}

// Trouble is what this machine by itself shows to be amiss, for as long as asking the servers leads to no cure.
type Trouble struct {
	// Mark tells one set of faults from another.
	Mark string `json:"mark"`
	// Asked counts the runs that have asked the servers about it, and Next is when one may do that again.
	Asked int       `json:"asked"`
	Next  time.Time `json:"next"`
}

// Remember returns an empty Memory on a machine that has none.
func Remember(m *machine.Machine) (memory Memory, err error) {
	path := m.Join(StateDir(m), memoryName)
	if !m.Exists(path) {
		return memory, nil
	}
	dir, err := openTrusted(m, StateDir(m))
	if err != nil {
		return memory, err
	}
	defer dir.Close()
	if err := checkTrusted(m, dir, memoryName); err != nil {
		return memory, err
	}
	data, err := dir.ReadFile(memoryName, limit.Document)
	if err != nil {
		return memory, err
	}
	if err = json.Unmarshal(data, &memory); memory.Version > memoryVersion {
		return Memory{}, fmt.Errorf("%s is in format %d, which a newer nodetrust wrote", path, memory.Version)
	} else if err == nil && memory.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return Memory{}, fmt.Errorf("%s is damaged (%w). Remove it, and the timer starts afresh", path, err)
	}
	return memory, nil
}

// HoldMemory keeps other unattended runs away. It comes before all other locks.
func HoldMemory(m *machine.Machine) (unlock func(), err error) {
	if err := makeDirs(m); err != nil {
		return nil, err
	}
	return m.LockAs(StateDir(m), machine.LockName+"-unattended")
}

// Save replaces the machine's Memory. The caller holds it.
func (memory Memory) Save(m *machine.Machine) error {
	memory.Version = memoryVersion
	data, err := json.Marshal(memory)
	if err != nil {
		return err
	}
	path := m.Join(StateDir(m), memoryName)
	_ = m.Sweep(path) // What a killed run has left is in nobody's way.
	return m.WriteFile(path, privateContent(append(data, '\n')))
}
