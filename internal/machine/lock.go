package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

const (
	// LockName is the file that exists in a directory while it is locked.
	LockName = ".nodetrust-lock"
	// lockPatience outlasts an enrolment that waits on a slow server.
	lockPatience = 2 * time.Minute
)

// ErrLocked means that another run has kept its lock for as long as Lock waits.
var ErrLocked = errors.New("another nodetrust is running")

// errForeignLock means a lock file that the caller may not open, and so cannot tell to be held or not.
var errForeignLock = fmt.Errorf("is the lock of another account (%w)", fs.ErrPermission)

// Lock waits until no other nodetrust works in the directory. The lock is a private
// file, so that only the caller and the directory's owner can hold it. It ends with its process,
// and the next run takes over and removes the file that a killed one leaves.
func (m *Machine) Lock(path string) (unlock func(), err error) { return m.LockAs(path, LockName) }

// LockAs is Lock for a lock of another name, which must start with LockName. It holds up only runs that ask for it.
func (m *Machine) LockAs(path, name string) (unlock func(), err error) {
	dir, err := m.openSafely(path)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < lockPatience; time.Sleep(10 * time.Millisecond) {
		release, err := dir.handle.tryLock(name)
		if err != nil {
			defer dir.Close()
			if errors.Is(err, errForeignLock) {
				return nil, fmt.Errorf("%s %w; if no nodetrust is running, a run that was killed has left it, "+
					"so delete that file or run this command as root", dir.PathOf(name), err)
			}
			return nil, fmt.Errorf("could not write in %w", pathError(path, err))
		}
		if release != nil {
			dir.clearLocks()
			return func() { release(); dir.Close() }, nil
		}
	}
	dir.Close()
	return nil, fmt.Errorf("%w, and has held %s for %s", ErrLocked, dir.PathOf(name), lockPatience)
}

// ClearLocks removes the locks that killed runs left in directories. It waits for none, and leaves those that are held.
func (m *Machine) ClearLocks(paths ...string) {
	for _, path := range paths {
		if dir, err := m.openSafely(path); err == nil {
			dir.clearLocks()
			dir.Close()
		}
	}
}

func (d *Dir) clearLocks() {
	entries, _ := d.Entries() // A lock that stays is in no one's way.
	for _, entry := range entries {
		if entry.Kind != File || !strings.HasPrefix(entry.Name, LockName) {
			continue
		}
		if release, _ := d.handle.tryLock(entry.Name); release != nil {
			release()
		}
	}
}
