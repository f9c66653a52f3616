// Package machinetest builds machines for tests: a disk in a temporary directory,
// and for Windows a registry and a vault in memory.
package machinetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Files maps paths from the top of a disk, with forward slashes, to their content.
// A path that ends in a slash is a directory, and content that starts with "-> " is a link.
type Files map[string]string

// Disk writes files to a new directory and returns it. Files are 0644 and directories 0755.
func Disk(t testing.TB, files Files) string {
	t.Helper()
	root := t.TempDir()
	Must(t, os.Chmod(root, 0o755))
	Write(t, root, files)
	return root
}

// Write adds files to a disk.
func Write(t testing.TB, root string, files Files) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, filepath.FromSlash(name))
		if strings.HasSuffix(name, "/") {
			Must(t, os.MkdirAll(path, 0o755))
			continue
		}
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			NeedUnix(t)
			Must(t, os.Symlink(target, path))
		} else {
			Must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

// Snapshot reads back every file and link of a disk.
func Snapshot(t testing.TB, root string) Files {
	t.Helper()
	files := Files{}
	Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := filepath.ToSlash(strings.TrimPrefix(path, root+string(filepath.Separator)))
		if target, err := os.Readlink(path); err == nil {
			files[name] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(path)
		files[name] = string(data)
		return err
	}))
	return files
}

// Mount returns the machine at root, without the caller's environment.
func Mount(t testing.TB, root string, system machine.OS) *machine.Machine {
	t.Helper()
	m, err := machine.Mounted(root, system)
	Must(t, err)
	m.Getenv = m.DiskVariable
	return m
}

// Linux returns a Linux machine that holds files.
func Linux(t testing.TB, files Files) *machine.Machine {
	t.Helper()
	return Mount(t, Disk(t, files), machine.Linux)
}

// Root is the directory that holds a machine's disk.
func Root(m *machine.Machine) string { return m.CallerPath(m.Abs(m.Separator())) }

// checkout is the top of the repository. A test starts in its package's directory.
var checkout = func() string {
	dir, _ := os.Getwd()
	for ; filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "fixtures")); err == nil {
			break
		}
	}
	return dir
}()

// Fixture is the path of a file or directory under fixtures/.
func Fixture(name string) string {
	return filepath.Join(checkout, "fixtures", filepath.FromSlash(name))
}

// ReadFixture returns the content of a file under fixtures/.
func ReadFixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(Fixture(name))
	Must(t, err)
	return string(data)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NeedUnix skips a test that needs Unix modes or links.
func NeedUnix(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix modes and links")
	}
}

// NeedRoot skips a test that gives files to other accounts.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}
