package released

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nodetrust/nodetrust/commands"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

var record = flag.Bool("record", false, "write this checkout's promises to fixtures/released, as at a release")

// TestMain puts this checkout's nodetrust on the PATH.
func TestMain(m *testing.M) {
	// A program built with -race otherwise sleeps for a second as it exits.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // the name is valid
	testscript.Main(m, map[string]func(){"nodetrust": func() { os.Exit(commands.Main()) }})
}

func nodetrust(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	return testrig.Run(t, exec.Command("nodetrust", args...))
}

// keepsPromises requires each line of a file in fixtures/released to be among today's facts.
// So an addition passes, and a loss or a change fails.
func keepsPromises(t *testing.T, file string, facts []string) {
	t.Helper()
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	for promise := range strings.Lines(machinetest.ReadFixture(t, "released/"+file)) {
		if _, kept := slices.BinarySearch(facts, strings.TrimSuffix(promise, "\n")); !kept {
			t.Errorf("fixtures/released/%s promises what no longer holds: %s", file, promise)
		}
	}
	if *record && !t.Failed() {
		lines := strings.Join(facts, "\n") + "\n"
		machinetest.Must(t, os.WriteFile(machinetest.Fixture("released/"+file), []byte(lines), 0o644))
	}
}
