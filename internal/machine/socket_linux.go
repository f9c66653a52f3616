package machine

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// protectSocket is protect for a socket, which cannot be opened. A descriptor that only
// holds its place takes no fchmod, so the changes go through that descriptor's name in /proc.
func (h dirHandle) protectSocket(name string, id FileID, to Protection) error {
	fd, err := openat(h.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	old, err := infoOf(&stat, unix.Fstat(fd, &stat))
	switch {
	case err != nil:
		return err
	case old.ID != id:
		return errSwapped
	case stat.Mode&unix.S_IFMT != unix.S_IFSOCK:
		return ErrNotFile
	case old.HardLinks != 1:
		return errHardLinks
	}
	pinned := "/proc/self/fd/" + strconv.Itoa(fd)
	if old.Owner != to.Owner {
		if err := unix.Chmod(pinned, uint32(old.Mode&to.Mode)); err != nil {
			return err
		}
		if err := unix.Chown(pinned, int(to.UID), int(to.GID)); err != nil {
			return err
		}
	}
	if to.ACL != nil {
		if err := unix.Setxattr(pinned, aclAttribute, to.ACL.encode(), 0); err != nil {
			return err
		}
	}
	return unix.Chmod(pinned, uint32(to.Mode))
}
