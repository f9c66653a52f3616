package machine

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// CheckHasSystem fails for a mounted disk whose top shows no sign of an operating system.
func (m *Machine) CheckHasSystem() error {
	signs := []string{"/etc/passwd", "/etc/os-release", "/usr/lib/os-release", "/System/Library/CoreServices"}
	if m.IsWindows() {
		signs = []string{`C:\Windows`}
	}
	if !m.IsMounted() || slices.ContainsFunc(signs, m.Exists) {
		return nil
	}
	return fmt.Errorf("%s holds no operating system. Mount the disk, and give --root the directory that has "+
		"its etc or Windows directory", m.root)
}

func (m *Machine) findUnmounted() []Unmounted {
	var points []string
	fstab, _ := m.ReadFile("/etc/fstab", limit.Settings) // An image has none.
	for _, line := range text.Lines(fstab) {
		fields := strings.Fields(line)
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") || !m.IsAbs(fields[1]) || fields[1] == "/" ||
			slices.Contains(fileSystemsInMemory, fields[2]) {
			continue
		}
		if point, err := m.Resolve(strings.ReplaceAll(fields[1], `\040`, " ")); err == nil && m.isBare(point) {
			points = append(points, point)
		}
	}
	// No installed system has an empty /var, whatever mounts it. In a mere copy of some files, a repair makes one.
	isInstalled := m.Exists("/etc/fstab") || m.Exists("/etc/os-release")
	if isInstalled && m.IsDir("/var") && !m.HasEntries("/var") {
		points = append(points, "/var")
	}
	slices.Sort(points) // The outermost comes first.
	return lists.Map(slices.Compact(points), func(at string) Unmounted { return Unmounted{at, m.hostPath(at)} })
}

// fileSystemsInMemory hold nothing while the machine is off.
var fileSystemsInMemory = []string{"tmpfs", "ramfs", "proc", "procfs", "sysfs", "devfs", "devpts", "devtmpfs"}

// isBare reports whether nothing is mounted at a directory, and no file has been copied there. Directories are
// no sign, since installers leave some below a mount point, and nor is what nodetrust has written there itself.
func (m *Machine) isBare(point string) bool {
	dir, err := m.Stat(point)
	if parent, _ := m.Stat(m.Dir(point)); err != nil || dir.ID.Device != parent.ID.Device {
		return IsAbsent(err)
	}
	isBare := true
	_ = filepath.WalkDir(m.hostPath(point), func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.Type().IsRegular() || entry.Name() == "lost+found":
			isBare = false
			return fs.SkipAll
		case entry.IsDir() && entry.Name() == "nodetrust":
			return fs.SkipDir
		}
		return nil
	})
	return isBare
}

// Unmounted is a file system of a mounted disk that has not been mounted with it. It is also the error for each
// path there, of which none is known to be absent.
type Unmounted struct {
	// Point is its directory as the machine names it, and callers as the caller does.
	Point, callers string
}

func (u Unmounted) Error() string {
	return fmt.Sprintf("the disk's %s is not mounted. Mount it at %s, and run this again", u.Point, u.callers)
}

// Unmounted returns the file systems that a mounted disk lacks.
func (m *Machine) Unmounted() []Unmounted { return m.unmounted }

func (m *Machine) checkMounted(resolved string) error {
	for _, unmounted := range m.unmounted {
		if m.Within(unmounted.Point, resolved) {
			return unmounted
		}
	}
	return nil
}
