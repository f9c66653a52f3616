package machine

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestStateInProc(t *testing.T) {
	configDir, container := t.TempDir(), t.TempDir()
	service := Service{ConfigDir: configDir, IsCommand: func(words []string) bool {
		return slices.Equal(words, []string{"daemon", "worker"})
	}}
	type process struct{ commandLine, root string }
	first := process{"init\x00", "/"}
	for name, c := range map[string]struct {
		processes map[string]process
		want      ServiceState
	}{
		"running":                {map[string]process{"1": first, "7": {"daemon\x00worker\x00", "/"}}, Started},
		"under its own title":    {map[string]process{"1": first, "7": {"daemon worker", "/"}}, Started},
		"dead, and not reaped":   {map[string]process{"1": first, "7": {"", "/"}}, Stopped},
		"only in a container":    {map[string]process{"1": first, "7": {"daemon worker", container}}, Stopped},
		"hidden from the caller": {map[string]process{"9": {"sh", "/"}}, NotExpected},
	} {
		proc := t.TempDir()
		for pid, p := range c.processes {
			dir := filepath.Join(proc, pid)
			for _, err := range []error{
				os.Mkdir(dir, 0o755), os.Symlink(p.root, filepath.Join(dir, "root")),
				os.WriteFile(filepath.Join(dir, "cmdline"), []byte(p.commandLine), 0o644),
			} {
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		if got, err := stateInProc(proc, service); got != c.want || (err != nil) != (c.want == NotExpected) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
