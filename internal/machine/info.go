package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// Kind is what a directory entry is.
type Kind string

// The kinds. A Windows junction is a Link.
const (
	File      Kind = "file"
	Directory Kind = "directory"
	Link      Kind = "link"
	Special   Kind = "FIFO, socket or device"
)

func kindOf(mode fs.FileMode) Kind {
	switch {
	case mode&(fs.ModeSymlink|fs.ModeIrregular) != 0:
		return Link
	case mode.IsDir():
		return Directory
	case mode.IsRegular():
		return File
	}
	return Special
}

// Mode is the twelve Unix permission bits.
type Mode uint32

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// UID identifies a Unix user.
type UID uint32

// GID identifies a Unix group.
type GID uint32

// Owner is whom a Unix file belongs to.
type Owner struct {
	UID UID `json:"uid"`
	GID GID `json:"gid"`
}

// FileID tells two files apart, whatever their names.
type FileID struct{ Device, Inode uint64 }

// Info describes a file. Where nodetrust runs on Windows, only Kind and Size are known.
type Info struct {
	Kind Kind
	Size int64
	Mode Mode
	Owner
	// HardLinks is the number of names that the file has.
	HardLinks uint64
	ID        FileID
}

// PathError is a failure on one path of the machine.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return e.Path + ": " + e.Err.Error() }

func (e *PathError) Unwrap() error { return e.Err }

// Is lets a path through a plain file count as absent.
func (e *PathError) Is(target error) bool {
	return target == fs.ErrNotExist && errors.Is(e.Err, syscall.ENOTDIR)
}

// pathError restates err with the machine's path in place of the caller's.
func pathError(path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	return &PathError{Path: path, Err: err}
}

// IsAbsent reports whether err says that a file, account or entry does not exist.
// Any other error leaves that open. Windows has an error of its own for a name that no file can have, such as *.pem.
func IsAbsent(err error) bool {
	const invalidName = syscall.Errno(123)
	return errors.Is(err, fs.ErrNotExist) || runtime.GOOS == "windows" && errors.Is(err, invalidName)
}

// Failures that are a fault of the file and not of the caller's rights.
var (
	ErrNotFile  = errors.New("not a regular file")
	ErrLinkLoop = errors.New("its symbolic links form a loop")
)

func notFile(path string, kind Kind) error {
	return pathError(path, fmt.Errorf("it is a %s, %w", kind, ErrNotFile))
}
