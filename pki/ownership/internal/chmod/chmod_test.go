package chmod

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

var specs = strings.Fields("600 0755 00755 4711 u+x go-rwx a=r +w -w =rx u=rwX,g=rX,o= g=u o+g-w ug+s +t g-s a+X")

func TestAgreesWithGNUChmod(t *testing.T) {
	if version, _ := exec.Command("chmod", "--version").Output(); runtime.GOOS != "linux" ||
		!strings.Contains(string(version), "GNU") {
		t.Skip("needs GNU chmod")
	}
	m := machinetest.Linux(t, machinetest.Files{"file": "", "dir/": ""})
	for _, text := range specs {
		spec, err := Parse(text)
		machinetest.Must(t, err)
		for _, start := range []machine.Mode{0o640, 0o2775} {
			command := exec.Command("sh", "-c", `umask 022; chmod 0$0 file dir; chmod -- "$1" file dir`, start.String(),
				text)
			command.Dir = machinetest.Root(m)
			_ = command.Run() // chmod exits 1 when the umask keeps it from a bit
			for _, name := range []string{"file", "dir"} {
				info, err := m.Stat(name)
				if got := spec.Apply(start, name == "dir"); err != nil || got != info.Mode {
					t.Errorf("%s on a %s of %s: got %s, and chmod gives %s", text, name, start, got, info.Mode)
				}
			}
		}
	}
	machinetest.Must(t, os.Chmod(filepath.Join(machinetest.Root(m), "dir"), 0o700))
}

func FuzzParse(f *testing.F) {
	for _, text := range specs {
		f.Add(text, uint16(0o640))
	}
	f.Fuzz(func(t *testing.T, text string, start uint16) {
		if spec, err := Parse(text); err == nil && spec.Apply(machine.Mode(start)&all, false) > all {
			t.Errorf("%q sets a bit that no mode has", text)
		}
	})
}
