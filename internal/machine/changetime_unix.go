//go:build unix

package machine

import (
	"time"

	"golang.org/x/sys/unix"
)

// ChangeTime is when the file at a path without links was last written, renamed, or given an owner or mode.
// Unlike ModTime, it does not come along with a file that is moved or copied there.
func (m *Machine) ChangeTime(resolved string) (time.Time, error) {
	var stat unix.Stat_t
	err := unix.Lstat(m.hostPath(resolved), &stat)
	return time.Unix(stat.Ctim.Unix()), pathError(resolved, err)
}
