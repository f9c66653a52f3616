package machine

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
)

// Content is what a file should hold, and who may read it.
type Content struct {
	Data []byte
	// Stream, unless nil, writes what is too large to be held in Data. It may be called more than once.
	Stream func(io.Writer) error
	// Secret takes away everyone else's access, though not the group's.
	Secret bool
	// IsAdministrative opens the file on Windows to SYSTEM and Administrators alone, whatever it allowed before.
	IsAdministrative bool
	// Mode and Owner are for a new file; one that exists keeps its own, and its ACL.
	// The defaults are the caller and 0644, or 0600 for a secret. Windows has neither:
	// there a new secret is open to SYSTEM, Administrators and the caller alone.
	Mode  Mode
	Owner *Owner
	// Attributes, unless nil, take the place of those that a file which exists would keep.
	Attributes []Attribute
	// SameAs is a file that holds Data, of which this one is to be a hard link. Where the system
	// refuses that, a new file becomes a copy.
	SameAs string

	// startsUnnamed asks for a temporary file that gets its name only once it is whole.
	startsUnnamed bool
}

// Send writes what the file should hold to w.
func (c Content) Send(w io.Writer) error {
	if c.Stream != nil {
		return c.Stream(w)
	}
	_, err := w.Write(c.Data)
	return err
}

// NewMode is the mode that the content gets as a new file.
func (c Content) NewMode() Mode {
	if c.Secret {
		return c.Restrict(cmp.Or(c.Mode, 0o600))
	}
	return cmp.Or(c.Mode, 0o644)
}

// Restrict returns mode without the access that the content must not allow.
func (c Content) Restrict(mode Mode) Mode {
	if c.Secret {
		return mode &^ 0o007
	}
	return mode
}

// WriteFile replaces a file, or makes it, in one step: after a crash it is wholly
// old or wholly new, and at no time more open than it ends up.
func (m *Machine) WriteFile(path string, content Content) error {
	return m.writeFile(path, content, func(dir *Dir, temp, name string) error { return dir.handle.rename(temp, name) })
}

// writeFile writes a temporary file, which commit puts in its place.
func (m *Machine) writeFile(path string, content Content, commit func(dir *Dir, temp, name string) error) error {
	dir, name, err := m.OpenParent(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	old, err := dir.Lstat(name)
	switch {
	case err == nil && old.Kind != File:
		return notFile(path, old.Kind)
	case err == nil:
		content.Mode, content.Owner = content.Restrict(old.Mode), &old.Owner
	case !IsAbsent(err):
		return err
	default:
		content.Mode = content.NewMode()
	}
	replaces := ""
	if old.Kind == File {
		replaces = name
	}
	temp := tempStem(name) + rand.Text()[:10]
	if content.SameAs != "" {
		err = dir.addName(temp, content)
	}
	if content.SameAs == "" || replaces == "" && (errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EPERM)) {
		err = dir.handle.create(temp, content, replaces)
	}
	if err == nil {
		err = commit(dir, temp, name)
	}
	if err != nil {
		_ = dir.handle.remove(temp, File)
		if errors.As(err, new(*OvertakenError)) {
			return err
		} else if errors.Is(err, syscall.EBUSY) && old.Kind == File {
			return mountedFileError(path)
		}
		return fmt.Errorf("could not write %w", pathError(path, err))
	}
	return pathError(path, dir.sync())
}

// addName makes name a hard link of content.SameAs, which another account may have swapped since it was read.
func (d *Dir) addName(name string, content Content) error {
	from, existing, err := d.m.OpenParent(content.SameAs)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := d.handle.addName(name, from.handle, existing); err != nil {
		return err
	}
	if data, _ := d.handle.readQuickly(name, int64(len(content.Data))); !bytes.Equal(data, content.Data) {
		return errSwapped
	}
	return nil
}

func ignoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}

// Remove deletes a file, an empty directory or a link itself. One that is gone already is no error.
func (m *Machine) Remove(path string) error {
	trail, err := m.TraceToLink(path)
	if err != nil {
		return ignoreAbsent(err)
	}
	dir, err := m.openSafely(m.Dir(m.Abs(path)))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.handle.remove(m.Base(trail.Path), trail.Info.Kind); err != nil {
		return ignoreAbsent(fmt.Errorf("could not remove %w", pathError(path, err)))
	}
	return pathError(path, dir.sync())
}

// MakeDir makes one directory, unless it exists. A nil owner is the caller. On Windows,
// a mode that gives others nothing means SYSTEM, Administrators and the caller alone.
func (m *Machine) MakeDir(path string, mode Mode, owner *Owner) error {
	return m.makeDir(path, Content{Mode: mode, Owner: owner})
}

// MakePrivateDir is MakeDir for the caller alone, or on Windows with isAdministrative, for SYSTEM and Administrators.
func (m *Machine) MakePrivateDir(path string, isAdministrative bool) error {
	return m.makeDir(path, Content{Mode: 0o700, IsAdministrative: isAdministrative})
}

func (m *Machine) makeDir(path string, access Content) error {
	dir, name, err := m.OpenParent(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.handle.makeDir(name, access); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("could not make %w", pathError(path, err))
	}
	return pathError(path, dir.sync())
}

// MakeLink makes a symbolic link where there is nothing yet.
func (m *Machine) MakeLink(path, target string) error {
	dir, name, err := m.OpenParent(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.handle.makeLink(name, target); err != nil {
		return fmt.Errorf("could not make %w", pathError(path, err))
	}
	return pathError(path, dir.sync())
}

// CanGive reports whether the caller is able to give a file to owner.
func CanGive(owner Owner) bool { return callerOwner().UID == 0 || callerOwner() == owner }

// IfGivable returns owner if the caller can give a file to it, and otherwise nil, which means the caller.
func IfGivable(owner Owner) *Owner {
	if CanGive(owner) {
		return &owner
	}
	return nil
}
