//go:build integration && linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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
var changingCalls = []string{"mkdirat", "flock", "write", "fchown", "fchownat", "fchmod", "fchmodat", "fsetxattr", "fsync", "renameat", "unlinkat"}

func TestAFaultAtEachStep(t *testing.T) {
	for name, w := range writers(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial, hits := newTrial(t, w), 0
			for _, fault := range []string{"signal=KILL", "error=ENOSPC", "error=EACCES"} {
				for _, call := range changingCalls {
					for n := 1; trial.inject(call, fault, n); n++ {
						hits++
					}
				}
			}
			if hits < 3 {
				t.Errorf("only %d faults were injected", hits)
			}
		})
	}
}

// inject makes the nth such call fail, and reports whether the command got that far.
func (tr *trial) inject(call, fault string, n int) bool {
	root, trace := tr.freshDisk(), filepath.Join(tr.t.TempDir(), "trace")
	strace := []string{"strace", "-o", trace, "-e", "trace=" + call, "-e", fmt.Sprintf("inject=%s:%s:when=%d", call, fault, n), os.Args[0]}
	result := tr.run(root, strace...)
	log, err := os.ReadFile(trace)
	machinetest.Must(tr.t, err)
	if !strings.Contains(string(log), "(INJECTED)") && !strings.Contains(string(log), "killed by SIGKILL") {
		result.Exits(0)
		return false
	}
	tr.checkAftermath(root, result)
	return true
}

func TestAFullDisk(t *testing.T) {
	for name, w := range writers(t) {
		t.Run(name, func(t *testing.T) {
			trial := newTrial(t, w)
			for pages := range 4 {
				// The disk is copied into a small tmpfs, which is filled but for some pages, and copied back.
				const script = `
					root=$1 small=$2 pages=$3; shift 3
					cp -a "$root/." "$small.copy"; mount -t tmpfs -o size=1m tmpfs "$root"; cp -a "$small.copy/." "$root"
					cat /dev/zero >"$root/filler" 2>/dev/null || truncate -s "-$((pages * 4096))" "$root/filler"
					code=0; "$@" || code=$?
					rm "$root/filler"; cp -a "$root/." "$small"; umount "$root"; rm -r "$root"; mv "$small" "$root"
					exit $code`
				root := trial.freshDisk()
				result := trial.run(root, "unshare", "--mount", "sh", "-ec", script, "sh", root, filepath.Join(t.TempDir(), "small"), fmt.Sprint(pages), testrig.Binary(t))
				if pages == 0 && !w.needsNoSpace {
					result.Exits(3).Says("no space left")
				}
				trial.checkAftermath(root, result)
			}
		})
	}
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
