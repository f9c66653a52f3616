package machine

import "time"

// Run says whether a daemon runs now.
type Run struct {
	IsRunning bool
	// Since is when it started. It is zero if it does not run, or if Windows hides that from the caller.
	Since time.Time
	// PID is its first process.
	PID int
	// IsFrozen means that it runs, but has been suspended.
	IsFrozen bool
	// HasDied means that Windows has seen it fail.
	HasDied bool
}

// WindowsServiceRun asks the service manager of a running Windows. It opens no socket.
func (m *Machine) WindowsServiceRun(name string) (Run, error) {
	if m.IsMounted() {
		return Run{}, nil
	}
	return systemServiceRun(name)
}
