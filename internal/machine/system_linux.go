package machine

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// searchFlags open a directory that the caller may search but not list.
const searchFlags = unix.O_PATH | unix.O_DIRECTORY

// The extended attributes that decide access.
const (
	aclAttribute   = "system.posix_acl_access"
	labelAttribute = "security.selinux"
)

// unlessUnset drops the error for an attribute that the file, or its file system, does not have.
func unlessUnset(err error) error {
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}

// getAttribute returns nil for an attribute that the file, or its file system, does not have.
func getAttribute(get func(buffer []byte) (int, error)) ([]byte, error) {
	size, err := get(nil)
	if err != nil {
		return nil, unlessUnset(err)
	}
	value := make([]byte, size)
	size, err = get(value)
	return value[:max(size, 0)], err
}

// copyACL gives to the ACL of from, with everyone else's access already gone if private.
// A file without an ACL does not gain the directory's default one.
func copyACL(from, to *os.File, private bool) error {
	acl, err := getAttribute(func(b []byte) (int, error) { return unix.Fgetxattr(int(from.Fd()), aclAttribute, b) })
	if err != nil {
		return err
	}
	if acl == nil {
		return unlessUnset(unix.Fremovexattr(int(to.Fd()), aclAttribute))
	}
	const permissionOffset = 2
	if private && len(acl) >= aclEntrySize {
		acl[len(acl)-aclEntrySize+permissionOffset] = 0 // the entry for others is the last
	}
	return writeACL(int(to.Fd()), acl)
}

// freezingFlag uses statx because, unlike lsattr's ioctl, it needs no right to read the file.
func freezingFlag(path string) freeze {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) != nil {
		return freeze{}
	}
	switch stat.Attributes & (unix.STATX_ATTR_IMMUTABLE | unix.STATX_ATTR_APPEND) {
	case 0:
		return freeze{}
	case unix.STATX_ATTR_IMMUTABLE:
		return freeze{"immutable", []string{"chattr", "-i"}}
	case unix.STATX_ATTR_APPEND:
		return freeze{"append-only", []string{"chattr", "-a"}}
	}
	return freeze{"immutable and append-only", []string{"chattr", "-ia"}}
}
