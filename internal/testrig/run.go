// Package testrig runs the built binary for tests: directly, under Wine, and beside
// real programs in a sandbox.
package testrig

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Checkout is a path from the top of the repository.
func Checkout(name string) string { return machinetest.Fixture("../" + name) }

func build(goos, name, source string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		path := Checkout("build/test/" + name)
		command := exec.Command("go", "build", "-o", path, source)
		command.Dir, command.Env = Checkout(""), append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos)
		if out, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, out)
		}
		return path, nil
	})
}

var (
	linuxBinary, windowsBinary = build("linux", "nodetrust", "."), build("windows", "nodetrust.exe", ".")
	unexplained                = build("linux", "unexplained", "./internal/testrig/integration/testdata/unexplained")
)

// Unexplained builds, once, a doctor whose checks name no cause, and returns its path.
func Unexplained(t testing.TB) string {
	t.Helper()
	path, err := unexplained()
	machinetest.Must(t, err)
	return path
}

// Binary builds nodetrust once, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := linuxBinary()
	machinetest.Must(t, err)
	return path
}

// Result is what a program did. Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
	t              testing.TB
	line           string
}

// Run runs a command to its end. It is safe to call from several goroutines.
func Run(t testing.TB, command *exec.Cmd) Result {
	t.Helper()
	// Files, not pipes: a daemon that the command starts, such as Wine's, would hold a pipe open.
	dir := t.TempDir()
	stdout, outErr := os.Create(filepath.Join(dir, "stdout"))
	stderr, errErr := os.Create(filepath.Join(dir, "stderr"))
	command.Stdout, command.Stderr = stdout, stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = nil
	}
	if err := errors.Join(outErr, errErr, err, stdout.Close(), stderr.Close()); err != nil {
		t.Errorf("%s: %v", command, err)
	}
	out, _ := os.ReadFile(stdout.Name())
	errOut, _ := os.ReadFile(stderr.Name())
	return Result{Stdout: string(out), Stderr: string(errOut), Code: command.ProcessState.ExitCode(), t: t,
		line: command.String()}
}

// Nodetrust runs the binary with the given standard input.
func Nodetrust(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	command := exec.Command(Binary(t), args...)
	command.Stdin = strings.NewReader(stdin)
	command.Env = append(os.Environ(), "NODETRUST_STATE_DIR="+t.TempDir()) // This machine's journal is left alone.
	return Run(t, command)
}

// Labelled returns the result under a label, which a failure then shows in place of the command line.
func (r Result) Labelled(label string) Result {
	r.line = label
	return r
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit %d\nstdout: %s\nstderr: %s", r.line, r.Code, r.Stdout, r.Stderr)
}

// Exits ends the test unless the program exited with code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit %d from %s", code, r)
	}
	return r
}

// Says fails the test unless the program printed each part, on either stream.
func (r Result) Says(parts ...string) Result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.Stdout+r.Stderr, part) {
			r.t.Errorf("want %q from %s", part, r)
		}
	}
	return r
}

// Has fails the test unless the JSON output holds want at a path, as JSONAt gives it.
func (r Result) Has(path, want string) Result {
	r.t.Helper()
	if got, err := JSONAt(json.RawMessage(r.Stdout), path); err != nil || got != want {
		r.t.Errorf("%s is %q (%v), want %q, from %s", path, got, err, want, r)
	}
	return r
}

// Finds is FindsAll for a test that is not about services. It leaves out that a daemon is stopped or has logged
// a failure, since a test stops and starts daemons as it needs them.
func (r Result) Finds(ids ...string) Result {
	r.t.Helper()
	return r.findsBeside([]finding.ID{finding.ServiceStopped, finding.ServiceFailing}, ids)
}

// FindsAll fails the test unless the JSON output has exactly these errors and warnings, sorted.
func (r Result) FindsAll(ids ...string) Result {
	r.t.Helper()
	return r.findsBeside(nil, ids)
}

func (r Result) findsBeside(leftOut []finding.ID, ids []string) Result {
	r.t.Helper()
	got, err := FaultIDs(r.Stdout)
	got = slices.DeleteFunc(got, func(id string) bool {
		return slices.Contains(leftOut, finding.ID(id)) && !slices.Contains(ids, id)
	})
	if diff := cmp.Diff(ids, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		r.t.Errorf("findings (-want +got): %s%v, from %s", diff, err, r)
	}
	return r
}

// FindsErrors fails the test unless the errors that follow from no other finding are exactly these, sorted.
func (r Result) FindsErrors(ids ...string) Result {
	r.t.Helper()
	findings, err := Findings(r.Stdout)
	causes := slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool { return f.Severity != finding.Error })
	if diff := cmp.Diff(ids, IDs(causes), cmpopts.EquateEmpty()); err != nil || diff != "" {
		r.t.Errorf("errors (-want +got): %s%v, from %s", diff, err, r)
	}
	return r
}
