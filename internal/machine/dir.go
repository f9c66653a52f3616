package machine

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Dir is an open directory. On Unix its methods work through the descriptor, so they
// are fast and stay in this directory even if someone swaps a parent for a link.
// They take one name, never a path. All but Entries and Close may run concurrently.
type Dir struct {
	// Path is the directory's path without links.
	Path   string
	m      *Machine
	handle dirHandle
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Kind Kind
}

// OpenDir opens a directory for reading.
func (m *Machine) OpenDir(path string) (*Dir, error) {
	trail, err := m.Trace(path)
	if err != nil {
		return nil, err
	}
	if trail.Info.Kind != Directory {
		return nil, pathError(path, syscall.ENOTDIR)
	}
	return m.openResolved(trail.Path)
}

// OpenParent opens the directory that holds the file which path leads to, for a change.
// The file need not exist. A link that another account could have planted is refused.
func (m *Machine) OpenParent(path string) (dir *Dir, name string, err error) {
	resolved, err := m.ResolveSafely(path)
	if err != nil {
		return nil, "", err
	}
	dir, err = m.openResolved(m.Dir(resolved))
	if resolved == m.top(resolved) {
		return dir, ".", err
	}
	return dir, m.Base(resolved), err
}

// ResolveSafely is Resolve for a path that is about to be changed: it refuses a link
// that an account other than root and the caller made or could have replaced.
func (m *Machine) ResolveSafely(path string) (string, error) {
	trail, err := m.Trace(path)
	if refusal := trail.RefusePlanted(path); refusal != nil {
		return "", refusal
	}
	return trail.Path, ignoreAbsent(err)
}

// RefusePlanted returns the refusal of ResolveSafely for a way to path that was traced already, or nil.
func (t Trail) RefusePlanted(path string) error {
	for _, link := range t.Links {
		if !isTrusted(link) {
			return finding.Refuse(finding.Refused, path,
				fmt.Sprintf("%s is a link that another account could have planted, so nothing is changed through it",
					link.Path),
				finding.Manual("check where the link leads, and either give that path in its place or remove the link"))
		}
	}
	return nil
}

func isTrusted(link FollowedLink) bool {
	caller := callerOwner()
	ours := func(uid UID) bool { return uid == 0 || uid == caller.UID }
	parent := link.Parent.Info
	const sticky = 0o1000 // only a link's owner can then replace it
	sharedWithGroup := parent.Mode&0o020 != 0 && parent.GID != 0 && parent.GID != caller.GID
	shared := (parent.Mode&0o002 != 0 || sharedWithGroup) && parent.Mode&sticky == 0
	return ours(link.Info.UID) && ours(parent.UID) && !shared
}

// openSafely opens a directory for a change, with the refusals of ResolveSafely.
func (m *Machine) openSafely(path string) (*Dir, error) {
	resolved, err := m.ResolveSafely(path)
	if err != nil {
		return nil, err
	}
	return m.openResolved(resolved)
}

func (m *Machine) openResolved(resolved string) (*Dir, error) {
	handle, err := openDirHandle(m.hostPath(m.top(resolved)), m.Names(resolved))
	if err != nil {
		return nil, pathError(resolved, err)
	}
	return &Dir{Path: resolved, m: m, handle: handle}, nil
}

// Close releases the directory.
func (d *Dir) Close() error { return d.handle.close() }

// PathOf is the path of a name in the directory.
func (d *Dir) PathOf(name string) string {
	return strings.TrimSuffix(d.Path, d.m.Separator()) + d.m.Separator() + name
}

func (d *Dir) fail(name string, err error) error { return pathError(d.PathOf(name), err) }

// Entries lists the directory, sorted by name.
func (d *Dir) Entries() ([]Entry, error) {
	file, err := d.handle.reopen()
	if err != nil {
		return nil, pathError(d.Path, err)
	}
	defer func() { _ = file.Close() }()
	listed, err := file.ReadDir(-1)
	if err != nil {
		return nil, pathError(d.Path, err)
	}
	entries := lists.Map(listed, func(e fs.DirEntry) Entry { return Entry{Name: e.Name(), Kind: kindOf(e.Type())} })
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

// Lstat describes an entry without following it.
func (d *Dir) Lstat(name string) (Info, error) {
	info, err := d.handle.lstat(name)
	return info, d.fail(name, err)
}

// ModTime is when an entry was last written. It does not follow a link.
func (d *Dir) ModTime(name string) (time.Time, error) {
	info, err := os.Lstat(d.m.hostPath(d.PathOf(name)))
	if err != nil {
		return time.Time{}, d.fail(name, err)
	}
	return info.ModTime(), nil
}

// OpenDir opens a subdirectory. It fails on a link.
func (d *Dir) OpenDir(name string) (*Dir, error) {
	handle, err := d.handle.openDir(name)
	if err != nil {
		return nil, d.fail(name, err)
	}
	return &Dir{Path: d.PathOf(name), m: d.m, handle: handle}, nil
}

// ReadFile reads a regular file. A link is followed within the machine.
func (d *Dir) ReadFile(name string, size limit.Size) ([]byte, error) {
	if data, ok := d.handle.readQuickly(name, size.Bytes); ok {
		return data, nil
	}
	// Whatever was in the way, the long way round deals with it or names it.
	return d.m.ReadFile(d.PathOf(name), size)
}
