//go:build integration && linux

package integration

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

const stateDir = "var/lib/nodetrust/"

// fileState is all that matters of a file.
type fileState struct {
	Content string
	Mode    fs.FileMode
	UID     uint32
}

func (f fileState) isSecret() bool {
	return strings.Contains(f.Content, "PRIVATE KEY") || strings.Contains(f.Content, "password ")
}

// trial holds one writer's disk as it is before the command, and after an undisturbed run.
type trial struct {
	writer
	t             *testing.T
	before, after map[string]fileState
}

func newTrial(t *testing.T, w writer) *trial {
	tr := &trial{writer: w, t: t}
	root := tr.freshDisk()
	tr.before = tr.state(root)
	tr.run(root, testrig.Binary(t)).Exits(0)
	if tr.after = tr.state(root); cmp.Equal(tr.before, tr.after) {
		t.Fatal("the command has nothing to do on this disk")
	}
	return tr
}

// openDir is a temporary directory that any account may enter.
func openDir(t *testing.T) string {
	dir := machinetest.Disk(t, nil)
	machinetest.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func (tr *trial) freshDisk() string {
	root := openDir(tr.t)
	machinetest.Write(tr.t, root, tr.disk)
	for name, content := range tr.disk {
		if (fileState{Content: content}).isSecret() {
			machinetest.Must(tr.t, os.Chmod(filepath.Join(root, name), 0o600))
		}
	}
	return root
}

// command is the writer's command line after a program that runs nodetrust.
func (tr *trial) command(root string, program ...string) *exec.Cmd {
	args := strings.Fields(strings.ReplaceAll(tr.line, "DISK", root))
	command := exec.Command(program[0], slices.Concat(program[1:], args, []string{"--root", root})...)
	command.Stdin, command.Env = strings.NewReader(tr.stdin), append(os.Environ(), "NODETRUST_AS_MAIN=1",
		"NODETRUST_STATE_DIR="+filepath.Join(root, stateDir))
	return command
}

func (tr *trial) run(root string, program ...string) testrig.Result {
	return testrig.Run(tr.t, tr.command(root, program...))
}

func (tr *trial) state(root string) map[string]fileState {
	state := map[string]fileState{}
	for name, content := range machinetest.Snapshot(tr.t, root) {
		info, err := os.Lstat(filepath.Join(root, name))
		machinetest.Must(tr.t, err)
		if tr.generalise != nil {
			content = tr.generalise(content)
		}
		file := fileState{content, info.Mode(), info.Sys().(*syscall.Stat_t).Uid}
		if strings.HasSuffix(name, ".bak") {
			file.UID = 0 // it is the original's, before or after that was mended
		}
		// The journal differs between an undisturbed run and one that was finished by a second. No lock is to stay.
		if !strings.HasPrefix(name, stateDir) || strings.HasPrefix(filepath.Base(name), machine.LockName) {
			state[name] = file
		}
	}
	return state
}

// stateAfter leaves out a lock whose own removal was made to fail, in a run that then had no reason to say so.
// It does the same for one that could not be taken, since only its holder may remove a lock.
func (tr *trial) stateAfter(root string, result testrig.Result) map[string]fileState {
	state := tr.state(root)
	failed := func(call string) bool { return strings.Contains(result.String(), "inject="+call) }
	if result.Code == 0 && (failed("unlinkat") || failed("flock")) {
		maps.DeleteFunc(state, func(name string, _ fileState) bool {
			return strings.HasPrefix(filepath.Base(name), machine.LockName)
		})
	}
	return state
}

func holds(state map[string]fileState, content string) bool {
	for _, file := range state {
		if file.Content == content {
			return true
		}
	}
	return false
}

func (tr *trial) want(root string, state map[string]fileState, after testrig.Result) {
	tr.t.Helper()
	if diff := cmp.Diff(state, tr.stateAfter(root, after)); diff != "" {
		tr.t.Fatalf("the disk (-want +got):\n%s\nafter %s", diff, after)
	}
}

// checkUndo shows on a copy of the disk that a disturbed run can be undone.
func (tr *trial) checkUndo(root string, result testrig.Result) {
	tr.t.Helper()
	copied, undo := openDir(tr.t), trial{writer: writer{line: "undo"}, t: tr.t}
	testrig.Run(tr.t, exec.Command("cp", "-a", root+"/.", copied)).Exits(0)
	undo.run(copied, testrig.Binary(tr.t)).Exits(0)
	tr.want(copied, tr.before, result)
}

// checkKilled is checkAftermath for a run that had no say in how it ended, and so has recorded all that it did.
func (tr *trial) checkKilled(root string, result testrig.Result) {
	tr.t.Helper()
	if !tr.skipsUndo {
		tr.checkUndo(root, result)
	}
	tr.checkAftermath(root, result)
}

// checkAftermath holds a disturbed run to the promises of every write.
func (tr *trial) checkAftermath(root string, result testrig.Result) {
	tr.t.Helper()
	now := tr.state(root)
	for name, file := range now {
		old, wasThere := tr.before[name]
		final, staysThere := tr.after[name]
		isWhole := wasThere && file.Content == old.Content || staysThere && file.Content == final.Content
		if !isWhole && !machine.IsScratch(filepath.Base(name)) &&
			!strings.Contains(result.Stdout+result.Stderr, "/"+name) {
			tr.t.Errorf("%s is neither old nor new after %s", name, result)
		}
		if file.isSecret() && file.Mode&0o007 != 0 {
			tr.t.Errorf("%s is open to everyone after %s", name, result)
		}
	}
	for name, old := range tr.before {
		if holds(tr.after, old.Content) && !holds(now, old.Content) {
			tr.t.Errorf("the content of %s is lost after %s", name, result)
		}
	}
	if result.Code != 0 {
		tr.run(root, testrig.Binary(tr.t)).Exits(0)
	}
	now = tr.stateAfter(root, result)
	for name := range now {
		// A renewal that is finished a second later has other dates, and keeps a backup of the first ones.
		if _, expected := tr.after[name]; !expected && strings.HasPrefix(tr.line, "pki renew") &&
			strings.HasSuffix(name, ".bak") && holds(tr.after, now[name].Content) {
			delete(now, name)
		}
		// A key that could not be stored stays in the recovery file that the message named.
		if _, expected := tr.after[name]; !expected && strings.Contains(result.Stdout+result.Stderr, "/"+name) {
			delete(now, name)
		}
	}
	if diff := cmp.Diff(tr.after, now); diff != "" {
		tr.t.Fatalf("the job is not finished (-want +got):\n%s\nafter %s", diff, result)
	}
}
