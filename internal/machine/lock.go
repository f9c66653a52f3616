package machine

import (
	"errors"
	"fmt"
	"time"
)

const (
	// LockName is the file that exists in a directory while it is locked.
	LockName = ".nodetrust-lock"
	// lockPatience outlasts an enrolment that waits on a slow server.
	lockPatience = 2 * time.Minute
)

// ErrLocked means that another run has kept its lock for as long as Lock waits.
var ErrLocked = errors.New("another nodetrust is at work")

// Lock waits until no other nodetrust works in the directory. The lock is a private
// file, so that no other user can hold it; it dies with its process and leaves nothing behind.
func (m *Machine) Lock(path string) (unlock func(), err error) {
	resolved, err := m.ResolveSafely(path)
	if err != nil {
		return nil, err
	}
	dir, err := m.openResolved(resolved)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < lockPatience; time.Sleep(10 * time.Millisecond) {
		release, err := dir.handle.tryLock(LockName)
		if err != nil {
			dir.Close()
			return nil, fmt.Errorf("could not write in %w", pathError(path, err))
		}
		if release != nil {
			return func() { release(); dir.Close() }, nil
		}
	}
	dir.Close()
	return nil, fmt.Errorf("%w, and has held %s for %s", ErrLocked, dir.PathOf(LockName), lockPatience)
}
