package machine

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Stat describes the file that path leads to.
func (m *Machine) Stat(path string) (Info, error) {
	trail, err := m.Trace(path)
	return trail.Info, err
}

// Lstat is Stat, but describes a link in last place and not its target.
func (m *Machine) Lstat(path string) (Info, error) {
	trail, err := m.TraceToLink(path)
	return trail.Info, err
}

// Exists reports whether path is known to exist.
func (m *Machine) Exists(path string) bool {
	_, err := m.Stat(path)
	return err == nil
}

// MayExist reports whether path is not known to be absent. Use it to decide whether a
// check applies, so that a directory which the caller may not search never passes as empty.
func (m *Machine) MayExist(path string) bool {
	_, err := m.Stat(path)
	return !IsAbsent(err)
}

// IsDir reports whether path is known to lead to a directory.
func (m *Machine) IsDir(path string) bool {
	info, _ := m.Stat(path)
	return info.Kind == Directory
}

// Open opens a regular file for reading. Anything else is refused without waiting on it.
func (m *Machine) Open(path string) (*os.File, error) {
	trail, err := m.Trace(path)
	if err != nil {
		return nil, err
	}
	if trail.Info.Kind != File {
		return nil, notFile(path, trail.Info.Kind)
	}
	file, err := os.OpenFile(m.hostPath(trail.Path), readFlags, 0)
	return file, pathError(path, err)
}

// ReadFile reads a regular file that is within the limit.
func (m *Machine) ReadFile(path string, size limit.Size) ([]byte, error) {
	file, err := m.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return size.ReadFile(path, file)
}

// ReadTail reads at most size bytes from the end of a regular file.
func (m *Machine) ReadTail(path string, size int64) ([]byte, error) {
	file, err := m.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, pathError(path, err)
	}
	data, err := io.ReadAll(io.NewSectionReader(file, max(end-size, 0), size))
	return data, pathError(path, err)
}

// ModTime is when the file or directory that path leads to was last written.
func (m *Machine) ModTime(path string) (time.Time, error) {
	trail, err := m.Trace(path)
	if err != nil {
		return time.Time{}, err
	}
	info, err := os.Lstat(m.hostPath(trail.Path))
	if err != nil {
		return time.Time{}, pathError(path, err)
	}
	return info.ModTime(), nil
}

// ServiceLines reads a systemd unit or a file of defaults. One that is absent has no
// lines, and nor has a masked unit, which is a link to /dev/null.
func (m *Machine) ServiceLines(path string) ([]string, error) {
	data, err := m.ReadFile(path, limit.Settings)
	if errors.Is(err, ErrNotFile) {
		err = nil
	}
	return text.Lines(data), ignoreAbsent(err)
}

// ReadDir lists a directory, sorted by name.
func (m *Machine) ReadDir(path string) ([]Entry, error) {
	dir, err := m.OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Entries()
}

// HasEntries reports whether a directory is not known to be empty or absent.
func (m *Machine) HasEntries(path string) bool {
	entries, err := m.ReadDir(path)
	return len(entries) > 0 || err != nil && !IsAbsent(err)
}

// Glob returns the paths that fit pattern, sorted. A wildcard stays within one
// name, and matches a leading dot only where the pattern spells it.
func (m *Machine) Glob(pattern string) ([]string, error) {
	pattern = m.Abs(pattern)
	paths := []string{m.top(pattern)}
	for _, name := range m.Names(pattern) {
		var next []string
		for _, dir := range paths {
			matches, err := m.globIn(dir, name)
			if err != nil && !IsAbsent(err) {
				return nil, err
			}
			next = append(next, matches...)
		}
		paths = next
	}
	slices.Sort(paths)
	return paths, nil
}

func (m *Machine) globIn(dir, pattern string) ([]string, error) {
	if !glob.HasMagic(pattern) {
		if _, err := m.Lstat(m.Join(dir, pattern)); err != nil {
			return nil, err
		}
		return []string{m.Join(dir, pattern)}, nil
	}
	entries, err := m.ReadDir(dir)
	var matches []string
	for _, entry := range entries {
		hidden := strings.HasPrefix(entry.Name, ".") && !strings.HasPrefix(pattern, ".")
		if !hidden && glob.Match(m.PathKey(pattern), m.PathKey(entry.Name)) {
			matches = append(matches, m.Join(dir, entry.Name))
		}
	}
	return matches, err
}
