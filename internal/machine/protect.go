package machine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Protection is who may do what with a Unix file.
type Protection struct {
	Owner
	// Mode is as stat shows it: with an ACL, its group bits are the mask.
	Mode Mode
	// ACL agrees with Mode. Nil leaves the named entries of the file, if it has any, as they are.
	ACL ACL
}

var (
	errSwapped   = errors.New("it was replaced after it was examined")
	errHardLinks = errors.New("it has several hard links")
	errNotKept   = errors.New("its file system does not keep owners and modes")
)

// SetOwnerAndMode is chown and chmod for the file or directory that path leads to, made
// as Protect makes them. On Windows it does nothing.
func (m *Machine) SetOwnerAndMode(path string, owner Owner, mode Mode) error {
	if !m.HasModes() {
		return nil
	}
	info, err := m.Stat(path)
	if err != nil {
		return err
	}
	return m.Protect(path, info.ID, Protection{Owner: owner, Mode: mode})
}

// Protect changes the file, directory or, on Linux, socket that was seen at path with that id. It works through
// a descriptor, and refuses a planted link and a file with several hard links. What the
// change takes away goes first, so the new owner and group never hold the old rights.
func (m *Machine) Protect(path string, id FileID, to Protection) error {
	resolved, err := m.ResolveSafely(path)
	if err != nil {
		return err
	}
	protector := m.Protector()
	defer protector.Close()
	return protector.Protect(resolved, id, to)
}

// Protector is Protect for the files of a tree. It keeps the directories on the way to the last one open.
type Protector struct {
	m   *Machine
	way []*Dir
}

// Protector returns one that must be closed.
func (m *Machine) Protector() *Protector { return &Protector{m: m} }

// Close releases the directories.
func (p *Protector) Close() { p.goUpTo("") }

// goUpTo closes the directories that do not hold path.
func (p *Protector) goUpTo(path string) {
	for _, dir := range slices.Backward(p.way) {
		if rest, isPrefix := strings.CutPrefix(path, dir.Path); isPrefix && (rest == "" || rest[0] == '/') {
			return
		}
		dir.Close()
		p.way = p.way[:len(p.way)-1]
	}
}

func (p *Protector) open(path string) (dir *Dir, err error) {
	if p.goUpTo(path); len(p.way) > 0 {
		last := p.way[len(p.way)-1]
		if last.Path == path {
			return last, nil
		} else if last.Path == p.m.Dir(path) {
			dir, _ = last.OpenDir(p.m.Base(path)) // The long way follows a link that can be trusted, or says why not.
		}
	}
	if dir == nil {
		if dir, err = p.m.openSafely(path); err != nil {
			return nil, err
		}
	}
	p.way = append(p.way, dir)
	return dir, nil
}

// Protect takes a clean path whose last name is no link. The zero id stands for whichever file is there.
func (p *Protector) Protect(path string, id FileID, to Protection) error {
	dir, err := p.open(p.m.Dir(path))
	if err != nil {
		return err
	}
	name := p.m.Base(path)
	if path == dir.Path {
		name = "."
	}
	if id == (FileID{}) {
		info, err := dir.Lstat(name)
		if err != nil {
			return err
		}
		id = info.ID
	}
	err = dir.handle.protect(name, id, to)
	if errors.Is(err, errHardLinks) {
		return RefuseHardLinks(path)
	}
	if err != nil {
		return fmt.Errorf("could not change %w", pathError(path, err))
	}
	return nil
}

// HasOtherNames reports whether a change to the file would also show under another name.
func (i Info) HasOtherNames() bool { return i.Kind != Directory && i.HardLinks > 1 }

// RefuseHardLinks is the refusal to change a file that HasOtherNames.
func RefuseHardLinks(path string) error {
	return finding.Refuse(finding.Refused, path,
		path+" has several hard links, so it is skipped. Changing it would also change the file under its other names",
		finding.Manual("find its other names with find -samefile, and either replace it with a copy of itself or "+
			"change it by hand"))
}

// IsCallers reports whether the file belongs to the account that nodetrust runs as.
func (i Info) IsCallers() bool { return i.UID == callerOwner().UID }
