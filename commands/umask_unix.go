//go:build unix

package commands

import (
	"golang.org/x/sys/unix"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// umask is the access that the caller keeps from new files. It can only be read by setting it.
func umask() machine.Mode {
	mask := unix.Umask(0o077)
	unix.Umask(mask)
	return machine.Mode(mask)
}
