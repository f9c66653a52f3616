package machine

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// ErrOtherFileSystem says that a file cannot be moved, but only copied.
var ErrOtherFileSystem = errors.New("it is on another file system")

// Move gives a file a name that is not in use, in one step. It fails with an OvertakenError if the file no longer
// holds data, or if that name has been taken.
func (m *Machine) Move(from, to string, data []byte) error {
	source, oldName, err := m.OpenParent(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, newName, err := m.OpenParent(to)
	if err != nil {
		return err
	}
	defer target.Close()
	if _, err := target.Lstat(newName); !IsAbsent(err) {
		return &OvertakenError{Path: to}
	}
	if held, err := source.ReadFile(oldName, limit.Changed); err != nil || !bytes.Equal(held, data) {
		return &OvertakenError{Path: from}
	}
	switch err := source.handle.moveTo(oldName, target.handle, newName); {
	case errors.Is(err, syscall.EXDEV):
		return ErrOtherFileSystem
	case IsAbsent(err):
		return &OvertakenError{Path: from}
	case err != nil:
		return fmt.Errorf("could not move %w", pathError(from, err))
	}
	return errors.Join(pathError(to, target.sync()), pathError(from, source.sync()))
}

// FlushingLater returns the same machine, on which a change of names is not flushed to the disk until flush is called.
// That is much faster for many files. Each is still wholly old or wholly new after a loss of power, but the changes
// may have reached the disk in any order. Take one for a single job.
func (m *Machine) FlushingLater() (later *Machine, flush func() error) {
	batch := *m
	batch.unflushed = new(sync.Map)
	return &batch, func() (err error) {
		for key := range batch.unflushed.Range {
			path := key.(string)
			dir, openErr := m.openResolved(path)
			if openErr == nil {
				err = errors.Join(err, pathError(path, dir.sync()), dir.Close())
			}
			err = errors.Join(err, ignoreAbsent(openErr))
		}
		return err
	}
}

// sync makes a change of the directory's names durable, or leaves that for later.
func (d *Dir) sync() error {
	if d.m.unflushed != nil {
		d.m.unflushed.Store(d.Path, true)
		return nil
	}
	return d.handle.sync()
}
