//go:build unix

package machine

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// readFlags keep an open from following a link or waiting on a FIFO that was swapped in.
const readFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

type dirHandle struct {
	fd   int
	path string
}

func openat(dir int, name string, flags int, mode Mode) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, uint32(mode))
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func openDirHandle(top string, names []string) (dirHandle, error) {
	fd, err := openat(unix.AT_FDCWD, top, searchFlags, 0)
	at := dirHandle{fd: fd, path: top}
	for ; err == nil && len(names) > 0; names = names[1:] {
		parent := at
		at, err = parent.openDir(names[0])
		_ = parent.close()
	}
	return at, err
}

func (h dirHandle) openDir(name string) (dirHandle, error) {
	fd, err := openat(h.fd, name, searchFlags|unix.O_NOFOLLOW, 0)
	return dirHandle{fd: fd, path: h.path + "/" + name}, err
}

func (h dirHandle) open(name string, flags int, mode Mode) (*os.File, error) {
	fd, err := openat(h.fd, name, flags|unix.O_NOFOLLOW, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), filepath.Join(h.path, name)), nil
}

func (h dirHandle) reopen() (*os.File, error) { return h.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0) }

func (h dirHandle) close() error { return unix.Close(h.fd) }

func (h dirHandle) lstat(name string) (Info, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(h.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return infoOf(&stat, err)
}

func lstat(path string) (Info, error) { return dirHandle{fd: unix.AT_FDCWD}.lstat(path) }

func fstat(fd int) (Info, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return infoOf(&stat, err)
}

//nolint:unconvert // the widths of these fields differ between systems
func infoOf(stat *unix.Stat_t, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	info := Info{
		Kind: Special, Size: stat.Size, Mode: Mode(stat.Mode & 0o7777),
		Owner:     Owner{UID: UID(stat.Uid), GID: GID(stat.Gid)},
		HardLinks: uint64(stat.Nlink), ID: FileID{Device: uint64(stat.Dev), Inode: stat.Ino},
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Kind = File
	case unix.S_IFDIR:
		info.Kind = Directory
	case unix.S_IFLNK:
		info.Kind = Link
	}
	return info, nil
}

// readQuickly reads an ordinary file in four system calls, or gives up. Without it an audit takes over twice as long.
func (h dirHandle) readQuickly(name string, most int64) ([]byte, bool) {
	fd, err := openat(h.fd, name, readFlags, 0)
	if err != nil {
		return nil, false
	}
	defer func() { _ = unix.Close(fd) }()
	info, err := fstat(fd)
	if err != nil || info.Kind != File || info.Size > most {
		return nil, false
	}
	buffer := make([]byte, info.Size+1) // The spare byte shows whether the file has grown.
	n, err := unix.Read(fd, buffer)
	if err != nil || int64(n) != info.Size {
		return nil, false
	}
	return buffer[:n], true
}

func callerOwner() Owner { return Owner{UID: UID(os.Geteuid()), GID: GID(os.Getegid())} }

// IsPrivileged reports whether nodetrust runs as root.
func IsPrivileged() bool { return os.Geteuid() == 0 }
