//go:build integration && linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nodetrust/nodetrust/commands"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// strace counts calls thread by thread. So that "the third write" means one thing, the
// test binary stands in for nodetrust, and runs it where Go keeps to the first thread.
func init() {
	if os.Getenv("NODETRUST_AS_MAIN") != "" {
		runtime.LockOSThread()
		os.Exit(commands.Main())
	}
}

// Every system call by which a command changes a disk.
var changingCalls = []string{"mkdirat", "flock", "write", "fchown", "fchownat", "fchmod", "fchmodat", "fsetxattr",
	"fsync", "renameat", "renameat2", "unlinkat"}

func TestAFaultAtEachStep(t *testing.T) {
	for name, w := range writers(t) {
		for _, fault := range []string{"signal=KILL", "error=ENOSPC", "error=EACCES"} {
			t.Run(name+" "+fault, func(t *testing.T) {
				if !w.changesServer {
					t.Parallel()
				}
				trial := newTrial(t, w)
				check := trial.checkAftermath
				if fault == "signal=KILL" {
					check = trial.checkKilled
				}
				trial.injectEverywhere(fault, trial.freshDisk, check)
			})
		}
	}
}

// injectEverywhere runs the command once for each call that can fail, on a new disk, and checks what it leaves.
func (tr *trial) injectEverywhere(fault string, newDisk func() string, check func(string, testrig.Result)) {
	hits := 0
	for _, call := range changingCalls {
		// No permission is checked on a file that is open already.
		if fault == "error=EACCES" && slices.Contains([]string{"flock", "write", "fsync"}, call) {
			continue
		}
		for n := 1; ; n++ {
			root := newDisk()
			result, isInjected := tr.inject(root, call, fault, n)
			if !isInjected {
				result.Exits(0)
				break
			}
			check(root, result)
			hits++
		}
	}
	if hits == 0 {
		tr.t.Errorf("%s was never injected", fault)
	}
}

// inject makes the nth such call fail, and reports whether the command got that far.
func (tr *trial) inject(root, call, fault string, n int) (testrig.Result, bool) {
	trace := filepath.Join(tr.t.TempDir(), "trace")
	result := tr.run(root, "strace", "-o", trace, "-e", "trace="+call,
		"-e", fmt.Sprintf("inject=%s:%s:when=%d", call, fault, n), os.Args[0])
	log, err := os.ReadFile(trace)
	machinetest.Must(tr.t, err)
	return result, strings.Contains(string(log), "(INJECTED)") || strings.Contains(string(log), "killed by SIGKILL")
}

func TestAFullDisk(t *testing.T) {
	for name, w := range writers(t) {
		t.Run(name, func(t *testing.T) {
			trial := newTrial(t, w)
			for pages := range 4 {
				root := trial.freshDisk()
				result := trial.runOnFullDisk(root, pages)
				if pages == 0 && !w.needsNoSpace {
					result.Exits(3).Says("no space left")
				}
				trial.checkAftermath(root, result)
			}
		})
	}
}

// runOnFullDisk copies the disk into a small tmpfs, fills that but for some pages, and afterwards copies it back.
func (tr *trial) runOnFullDisk(root string, pages int) testrig.Result {
	const script = `
		root=$1 small=$2 pages=$3; shift 3
		cp -a "$root/." "$small.copy"; mount -t tmpfs -o size=1m tmpfs "$root"; cp -a "$small.copy/." "$root"
		cat /dev/zero >"$root/filler" 2>/dev/null || truncate -s "-$((pages * 4096))" "$root/filler"
		code=0; "$@" || code=$?
		rm "$root/filler"; cp -a "$root/." "$small"; umount "$root"; rm -r "$root"; mv "$small" "$root"
		exit $code`
	return tr.run(root, "unshare", "--mount", "sh", "-ec", script, "sh",
		root, filepath.Join(tr.t.TempDir(), "small"), fmt.Sprint(pages), testrig.Binary(tr.t))
}

func TestACallerWithoutPermission(t *testing.T) {
	binary := filepath.Join(openDir(t), "nodetrust")
	testrig.Run(t, exec.Command("cp", testrig.Binary(t), binary)).Exits(0)
	for name, w := range writers(t) {
		t.Run(name, func(t *testing.T) {
			trial := newTrial(t, w)
			root := trial.freshDisk()
			command := trial.command(root, binary)
			command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
			result := testrig.Run(t, command)
			if result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "as root") {
				t.Errorf("want a failure that asks for root, from %s", result)
			}
			trial.checkAftermath(root, result)
		})
	}
}

func TestSeveralAtOnce(t *testing.T) {
	for name, w := range writers(t) {
		t.Run(name, func(t *testing.T) {
			trial := newTrial(t, w)
			for range 5 {
				root := trial.freshDisk()
				results := make([]testrig.Result, 8)
				var runs sync.WaitGroup
				for i := range results {
					runs.Go(func() { results[i] = trial.run(root, testrig.Binary(t)) })
				}
				runs.Wait()
				for _, result := range results {
					result.Exits(0)
				}
				trial.checkAftermath(root, results[0])
			}
		})
	}
}
