package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Place is a file, directory or link that is met on the way along a path.
type Place struct {
	Path string
	Info Info
}

// Trail is the way that the system takes along a path.
type Trail struct {
	// Searched holds every directory in which a name was looked up, in order.
	Searched []Place
	// Links holds every link that was followed.
	Links []FollowedLink
	// Place is where the way ends, as a path without links. After an error its
	// Path is where the file would be, and its Info is empty.
	Place
}

// FollowedLink is a link and the directory that holds it.
type FollowedLink struct {
	Place
	Parent Place
}

const maxLinks = 40 // as in Linux

var errOtherDrive = errors.New("it is on a different drive from the mounted disk")

// Trace follows path, and every link in it, without leaving the machine.
func (m *Machine) Trace(path string) (Trail, error) { return m.trace(path, true) }

// TraceToLink is Trace, but a link in last place is not followed.
func (m *Machine) TraceToLink(path string) (Trail, error) { return m.trace(path, false) }

func (m *Machine) trace(path string, followLast bool) (Trail, error) {
	var trail Trail
	absolute := m.abs(path)
	pending := m.Names(absolute)
	trail.Searched = make([]Place, 0, len(pending))
	at, err := m.rememberedTop(absolute)
	for err == nil && len(pending) > 0 {
		if at.Info.Kind != Directory {
			err = syscall.ENOTDIR
			break
		}
		trail.Searched = append(trail.Searched, at)
		parent := at
		at, err = m.rememberedChild(parent.Path, pending[0])
		pending = pending[1:]
		if err != nil || at.Info.Kind != Link || (len(pending) == 0 && !followLast) {
			continue
		}
		trail.Links = append(trail.Links, FollowedLink{Place: at, Parent: parent})
		var target string
		if target, err = m.ReadLink(at.Path); err != nil {
			break
		}
		if len(trail.Links) > maxLinks {
			err = ErrLinkLoop
			break
		}
		pending = append(m.Names(target), pending...)
		at = parent
		if _, rest := m.cut(target); strings.HasPrefix(rest, "/") {
			at, err = m.topStep(m.From(parent.Path, target))
		}
	}
	if err != nil {
		trail.Path = m.Join(at.Path, pending...)
		return trail, cmp.Or(m.checkMounted(trail.Path), pathError(path, err))
	}
	trail.Place = at
	return trail, nil
}

// Abs makes path absolute and clean. On a mounted disk the working directory is its top.
func (m *Machine) Abs(path string) string { return m.Clean(m.abs(path)) }

func (m *Machine) abs(path string) string {
	workDir := m.Separator()
	if m.IsWindows() {
		workDir = systemDrive + workDir
	}
	if !m.IsMounted() && !m.IsAbs(path) {
		dir, _ := m.remembered(lookup{}, func() (Place, error) {
			path, err := os.Getwd()
			return Place{Path: path, Info: Info{Kind: Directory}}, err
		})
		workDir = cmp.Or(dir.Path, workDir)
	}
	switch {
	case m.IsWindows():
		return m.From(workDir, path)
	case m.IsAbs(path):
		return path
	}
	return workDir + "/" + path
}

func (m *Machine) topStep(path string) (Place, error) {
	top := Place{Path: m.top(path)}
	if m.IsMounted() && m.IsWindows() && !strings.EqualFold(m.Volume(path), systemDrive) {
		return top, errOtherDrive
	}
	var err error
	// The directory that the disk is mounted at may itself be a link.
	top.Info, err = lstat(m.hostPath(top.Path) + string(filepath.Separator) + ".")
	return top, err
}

// child looks up one name, in any case on a Windows disk.
func (m *Machine) child(dir, name string) (Place, error) {
	step := Place{Path: m.Join(dir, name)}
	if m.IsMounted() && strings.ContainsRune(name, filepath.Separator) {
		return step, syscall.EINVAL // a backslash in a Unix name must not climb out on Windows
	}
	if name == ".." && step.Path == m.top(dir) {
		return m.topStep(dir)
	}
	var err error
	step.Info, err = lstat(m.hostPath(step.Path))
	if !IsAbsent(err) || !m.IsWindows() || !m.IsMounted() {
		return step, err
	}
	entries, listErr := os.ReadDir(m.hostPath(dir))
	if listErr != nil {
		return step, listErr
	}
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			step.Path = m.Join(dir, entry.Name())
			step.Info, err = lstat(m.hostPath(step.Path))
			return step, err
		}
	}
	if isShortName(name) {
		err = fmt.Errorf("%s is a short (8.3) name, and the mounted disk does not show which long name it stands for. "+
			"Give the directory's long path, or run nodetrust on that machine", name)
	}
	return step, err
}

// isShortName reports whether name is like PROGRA~1, which Windows may know though no directory lists it.
func isShortName(name string) bool {
	stem, extension, _ := strings.Cut(name, ".")
	start, number, _ := strings.Cut(stem, "~")
	return start != "" && number != "" && strings.Trim(number, "0123456789") == "" && len(stem) <= 8 &&
		len(extension) <= 3
}

// ReadLink returns where a link points. The directories on the way to it must hold no links.
func (m *Machine) ReadLink(resolved string) (string, error) {
	target, err := os.Readlink(m.hostPath(resolved))
	if m.IsMounted() && m.IsWindows() {
		// NTFS drivers show a junction as a link that starts with the mount point.
		if inside, ok := strings.CutPrefix(target, m.root+string(filepath.Separator)); ok {
			return `\` + inside, err
		}
	}
	return target, err
}

// hostPath is where the caller finds a path that holds no links.
func (m *Machine) hostPath(resolved string) string {
	if !m.IsMounted() {
		return resolved
	}
	_, rest := m.cut(resolved)
	return filepath.Join(m.root, rest)
}

// Resolve returns path without links. A part that does not exist is kept as it is.
func (m *Machine) Resolve(path string) (string, error) {
	trail, err := m.Trace(path)
	return trail.Path, ignoreAbsent(err)
}

// CallerPath is how the caller names a file of the machine, for a flag such as --key-file.
func (m *Machine) CallerPath(path string) string {
	if !m.IsMounted() {
		return path
	}
	trail, _ := m.Trace(path) // where the way ends is the best answer even so
	return m.hostPath(trail.Path)
}

// WithoutLinks is Resolve for a path that need not be there, or be readable. It does not fail.
func (m *Machine) WithoutLinks(path string) string {
	if resolved, _ := m.Resolve(path); resolved != "" {
		return resolved
	}
	return path
}
