package commands

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"nodetrust": func() { os.Exit(Main()) }})
}

// TestStories runs testdata/*.txtar. Beside testscript's own commands they have:
//
//	exits CODE ARG...    run nodetrust, and require that exit code and sound advice
//	json PATH VALUE      require a value in the last JSON output, as in: json result.files.0.bits 2048
//	finds ID...          require exactly these errors and warnings, sorted, in the last JSON output
//	copytree FROM TO     copy a directory, making TO
//	mode FILE OCTAL      require a file's permissions, except on Windows
//
// $FIXTURES is the fixtures directory, and [root] holds for the superuser.
func TestStories(t *testing.T) { testscript.Run(t, storyParams("testdata")) }

func storyParams(dir string) testscript.Params {
	return testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("NODETRUST_STATE_DIR", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("FIXTURES", machinetest.Fixture(""))
			// A program built with -race otherwise sleeps for a second as it exits.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Condition: func(condition string) (bool, error) {
			if condition != "root" {
				return false, errors.New("unknown condition " + condition)
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": positive(exitsCommand), "json": positive(jsonCommand), "finds": positive(findsCommand),
			"copytree": positive(copyTreeCommand), "mode": positive(modeCommand),
		},
	}
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

func exitsCommand(ts *testscript.TestScript, args []string) {
	code := 0
	err := ts.Exec("nodetrust", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit %d, want %s", code, args[0])
	}
	if stderr := ts.ReadFile("stderr"); code == 0 && stderr != "" {
		ts.Fatalf("standard error on exit 0: %s", stderr)
	}
	// Output that is no JSON report has no findings.
	findings, _ := testrig.Findings(ts.ReadFile("stdout"))
	for _, problem := range testrig.RemedyProblems(findings) {
		ts.Fatalf("%s", problem)
	}
}

func jsonCommand(ts *testscript.TestScript, args []string) {
	got, err := testrig.JSONAt(json.RawMessage(ts.ReadFile("stdout")), args[0])
	ts.Check(err)
	if got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func findsCommand(ts *testscript.TestScript, args []string) {
	got, err := testrig.FaultIDs(ts.ReadFile("stdout"))
	ts.Check(err)
	if len(got) != len(args) {
		ts.Fatalf("found %v, want %v", got, args)
	}
	for i := range got {
		if got[i] != args[i] {
			ts.Fatalf("found %v, want %v", got, args)
		}
	}
}

func copyTreeCommand(ts *testscript.TestScript, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(filepath.FromSlash(args[0])))))
}

func modeCommand(ts *testscript.TestScript, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	want, err := strconv.ParseUint(args[1], 8, 32)
	ts.Check(err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != os.FileMode(want) {
		ts.Fatalf("%s has mode %04o, want %s", args[0], info.Mode().Perm(), args[1])
	}
}
