//go:build unix

package machine

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (h dirHandle) protect(name string, id FileID, to Protection) error {
	fd, old, err := h.pin(name, id)
	if errors.Is(err, ErrNotFile) {
		return h.protectSocket(name, id, to)
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if old.Owner != to.Owner {
		if narrow := old.Mode & to.Mode; narrow != old.Mode {
			if err := unix.Fchmod(fd, uint32(narrow)); err != nil {
				return err
			}
		}
		if err := unix.Fchown(fd, int(to.UID), int(to.GID)); err != nil {
			return err
		}
	}
	if to.ACL != nil {
		if err := writeACL(fd, to.ACL.encode()); err != nil {
			return err
		}
	}
	now, err := fstat(fd)
	if err == nil && now.Mode != to.Mode {
		if err = unix.Fchmod(fd, uint32(to.Mode)); err == nil {
			now, err = fstat(fd)
		}
	}
	if err == nil && (now.Owner != to.Owner || now.Mode != to.Mode) {
		return errNotKept
	}
	return err
}

// pin opens name if it is still the file with that id, and that file's only name.
func (h dirHandle) pin(name string, id FileID) (fd int, info Info, err error) {
	if info, err = h.soleName(name, id); err != nil {
		return -1, info, err
	}
	fd, err = openat(h.fd, name, readFlags, 0)
	// Without root, an owner opens its own unreadable file only after giving itself the right.
	if errors.Is(err, unix.EACCES) &&
		unix.Fchmodat(h.fd, name, uint32(info.Mode|0o400), unix.AT_SYMLINK_NOFOLLOW) == nil {
		fd, err = openat(h.fd, name, readFlags, 0)
	}
	if err != nil {
		return -1, info, err
	}
	if info, err = fstat(fd); err == nil && info.ID != id {
		err = errSwapped
	}
	if err == nil {
		// The descriptor's own count would miss a hard link that was opened and then removed.
		_, err = h.soleName(name, id)
	}
	if err != nil {
		return -1, info, errors.Join(err, unix.Close(fd))
	}
	return fd, info, nil
}

func (h dirHandle) soleName(name string, id FileID) (Info, error) {
	info, err := h.lstat(name)
	switch {
	case err != nil:
	case info.ID != id || info.Kind == Link:
		err = errSwapped
	case info.Kind == Special:
		err = ErrNotFile
	case info.HasOtherNames():
		err = errHardLinks
	}
	return info, err
}

func systemSecurity() Security { return nil }
