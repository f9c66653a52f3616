//go:build unix && !linux

package machine

import (
	"os"

	"golang.org/x/sys/unix"
)

const searchFlags = unix.O_RDONLY | unix.O_DIRECTORY

// copyACL copies nothing: the ACLs of macOS and FreeBSD are reached through libc
// alone. A replaced file has the ACL that its directory hands down.
func copyACL(_, _ *os.File, _ bool) error { return nil }

func writeACL(*os.File, []byte) error { return ErrNoACLs }
