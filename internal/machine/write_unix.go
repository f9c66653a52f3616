//go:build unix

package machine

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// create writes a new file. It is private until its owner and ACL are in place.
func (h dirHandle) create(name string, content Content, aclFrom string) (err error) {
	var file *os.File
	if content.startsUnnamed {
		file, err = h.createUnnamed()
	} else {
		file, err = h.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	}
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	if err := content.Send(file); err != nil {
		return err
	}
	if err := give(file, content.Owner); err != nil {
		return err
	}
	if err := setAttributes(file, content.Attributes); err != nil {
		return err
	}
	if aclFrom != "" {
		old, err := h.open(aclFrom, readFlags, 0)
		if err != nil {
			return err
		}
		if content.Attributes == nil {
			err = setAttributes(file, attributesOf(old)) // before the ACL, which may take away the right to
		}
		if err := errors.Join(err, copyACL(old, file, content.Secret), old.Close()); err != nil {
			return err
		}
	}
	if err := unix.Fchmod(int(file.Fd()), uint32(content.Mode)); err != nil {
		return err
	}
	if err := file.Sync(); err != nil || !content.startsUnnamed {
		return err
	}
	return h.giveName(file, name)
}

func give(file *os.File, owner *Owner) error {
	info, err := fstat(int(file.Fd()))
	if err != nil || owner == nil || info.Owner == *owner {
		return err
	}
	return file.Chown(int(owner.UID), int(owner.GID))
}

func (h dirHandle) rename(from, to string) error { return unix.Renameat(h.fd, from, h.fd, to) }

func (h dirHandle) moveTo(name string, to dirHandle, newName string) error {
	return unix.Renameat(h.fd, name, to.fd, newName)
}

func (h dirHandle) remove(name string, kind Kind) error {
	if kind == Directory {
		return unix.Unlinkat(h.fd, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(h.fd, name, 0)
}

func (h dirHandle) makeLink(name, target string) error { return unix.Symlinkat(target, h.fd, name) }

func (h dirHandle) addName(name string, from dirHandle, existing string) error {
	return unix.Linkat(from.fd, existing, h.fd, name, 0)
}

func (h dirHandle) makeDir(name string, access Content) error {
	mode, owner := access.Mode, access.Owner
	if err := unix.Mkdirat(h.fd, name, uint32(mode)); err != nil {
		return err
	}
	dir, err := h.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	// The chmod undoes the umask.
	return errors.Join(give(dir, owner), unix.Fchmod(int(dir.Fd()), uint32(mode)), dir.Close())
}

// sync makes a change of names durable, on the file systems that offer that.
func (h dirHandle) sync() error {
	dir, err := h.reopen()
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EACCES) {
		return nil
	}
	return err
}

// tryLock returns a nil release while another process holds the lock.
func (h dirHandle) tryLock(name string) (release func(), err error) {
	file, err := h.openLock(name)
	if file == nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		// The last holder removes the file, so the one just locked may have lost its name.
		held, _ := fstat(int(file.Fd()))
		if named, err := h.lstat(name); err == nil && named.ID == held.ID {
			return func() { _, _ = h.remove(name, File), file.Close() }, nil
		}
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = nil
	}
	return nil, err
}

// openLock opens a lock file or makes it, and returns nil if it went away between the two.
// Root gives a new one to the directory's owner, who could otherwise not take over what a killed run leaves.
func (h dirHandle) openLock(name string) (*os.File, error) {
	const flags = unix.O_RDWR | unix.O_NONBLOCK
	file, err := h.open(name, flags|unix.O_CREAT|unix.O_EXCL, 0o600)
	if errors.Is(err, unix.EEXIST) {
		file, err = h.open(name, flags, 0)
		if errors.Is(err, unix.EACCES) {
			return nil, errForeignLock
		}
		return file, ignoreAbsent(err)
	}
	if dir, statErr := fstat(h.fd); err == nil && statErr == nil {
		_ = give(file, IfGivable(dir.Owner)) // it works as a lock without that
	}
	return file, err
}

func freezeOf(path string) freeze {
	if errors.Is(unix.Access(path, unix.W_OK), unix.EROFS) {
		return freeze{state: "on a read-only file system"}
	}
	return freezingFlag(path)
}
