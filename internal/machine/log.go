package machine

import (
	"errors"
	"time"
)

// LogEntry is one message that the system has kept for a service.
type LogEntry struct {
	Time    time.Time
	Message string
	// PID is the process that logged it. That of systemd is 1.
	PID int
	// IsError means that it was logged as an error. What a daemon only prints is never marked so.
	IsError bool
	// Job is start, stop, restart or reload on the messages with which systemd begins and ends one.
	Job string
}

// SystemLog returns the last messages of a service since the machine started, oldest first:
// those of its unit in the journal, or of its source in Windows's Application log.
type SystemLog func(service string) ([]LogEntry, error)

// TaggedBy stands, on Unix, for a service's name where root runs a program outside any unit of its own.
// It selects what the program has sent to syslog under that tag.
func TaggedBy(tag string) string { return tagPrefix + tag }

const tagPrefix = "SYSLOG_IDENTIFIER="

// ErrNoSystemLog means that the system keeps no log that the caller can read.
var ErrNoSystemLog = errors.New("there is no journal to read")

// logEntries is how many messages are read. A daemon's traceback takes up to a hundred.
const logEntries = "600"

// logPatience ends a reader that hangs on a damaged log.
const logPatience = 10 * time.Second
