package machine

import "time"

// Process is one of the running system's processes.
type Process struct {
	PID, Parent int
	// Words are its command line. IsTitle means that they were one line of text, as after a daemon has set its own
	// title, and have been parted at the spaces.
	Words   []string
	IsTitle bool
	// Since is when it started.
	Since time.Time
	// IsFrozen means that a signal, or its control group, has suspended it.
	IsFrozen bool
	// Owner and Groups decide what it may open.
	Owner
	Groups []GID
	// Unit is the systemd service that it belongs to, without ".service", or is empty.
	Unit string
	// Dir is its working directory, and is empty if that is hidden.
	Dir string
	// Variables are those that it was started with. They are nil if they are hidden, or a title has overwritten them.
	Variables map[string]string
}

// ProcessTable lists the processes whose command line is wanted, oldest first. Those of containers are left out.
// It fails if some processes are hidden from the caller, and then still returns those that it saw.
type ProcessTable func(isWanted func(words []string) bool) ([]Process, error)
