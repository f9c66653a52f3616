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

func attributesOf(*os.File) []Attribute { return nil }

func setAttributes(*os.File, []Attribute) error { return nil }

func writeACL(int, []byte) error { return ErrNoACLs }

func freezingFlag(path string) freeze {
	// The bits of chflags(2), which macOS and the BSDs share.
	const userImmutable, userAppend, systemImmutable, systemAppend = 0x2, 0x4, 0x20000, 0x40000
	var stat unix.Stat_t
	switch {
	case unix.Stat(path, &stat) != nil:
	case stat.Flags&systemImmutable != 0:
		return freeze{"immutable", []string{"chflags", "noschg"}}
	case stat.Flags&userImmutable != 0:
		return freeze{"immutable", []string{"chflags", "nouchg"}}
	case stat.Flags&systemAppend != 0:
		return freeze{"append-only", []string{"chflags", "nosappnd"}}
	case stat.Flags&userAppend != 0:
		return freeze{"append-only", []string{"chflags", "nouappnd"}}
	}
	return freeze{}
}

// protectSocket refuses, since only Linux can hold a socket's file in place while it is changed.
func (dirHandle) protectSocket(string, FileID, Protection) error { return ErrNotFile }

func (dirHandle) createUnnamed() (*os.File, error) { return nil, errNoUnnamedFiles }

func (dirHandle) giveName(*os.File, string) error { return errNoUnnamedFiles }
