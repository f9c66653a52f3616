package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Wine is a fresh Windows: an empty vault, a stock registry, and nothing of Salt or Puppet.
type Wine struct {
	// DriveC is where the test finds C:\.
	DriveC string
	t      testing.TB
	prefix string
}

// One prefix serves every test in turn, since making one takes a while.
var winePrefix sync.Mutex

// NewWine waits for the prefix, and resets it.
func NewWine(t testing.TB) *Wine {
	t.Helper()
	winePrefix.Lock()
	t.Cleanup(winePrefix.Unlock)
	prefix := Checkout("build/wine")
	w := &Wine{DriveC: filepath.Join(prefix, "drive_c"), t: t, prefix: prefix}
	Run(t, w.command(Checkout("scripts/wine-prefix.sh"))).Exits(0)
	// The server keeps this prefix alive between commands, and -k ends this prefix's alone.
	Run(t, w.command("wineserver", "-p")).Exits(0)
	t.Cleanup(func() {
		_ = w.command("wineserver", "-k").Run()
		_ = w.command("wineserver", "-w").Run()
	})
	return w
}

func (w *Wine) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	// Without the overrides Wine offers to download Mono and Gecko.
	command.Env = append(os.Environ(), "WINEPREFIX="+w.prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=",
		"DISPLAY=")
	return command
}

// Command prepares a Windows program, such as reg or cmd, to run on C:\.
func (w *Wine) Command(program string, args ...string) *exec.Cmd {
	command := w.command("wine", append([]string{program}, args...)...)
	command.Dir = w.DriveC
	return command
}

// Binary builds nodetrust.exe once, and returns its path.
func (w *Wine) Binary() string {
	w.t.Helper()
	path, err := windowsBinary()
	machinetest.Must(w.t, err)
	return path
}

// Nodetrust runs the Windows binary with the given standard input.
func (w *Wine) Nodetrust(stdin string, args ...string) Result {
	w.t.Helper()
	command := w.Command(w.Binary(), args...)
	command.Stdin = strings.NewReader(stdin)
	return Run(w.t, command)
}

// SetRegistry writes a value of a type such as REG_SZ under HKLM.
func (w *Wine) SetRegistry(key, name, kind, value string) {
	w.t.Helper()
	Run(w.t, w.Command("reg", "add", `HKLM\`+key, "/v", name, "/t", kind, "/d", value, "/f")).Exits(0)
}
