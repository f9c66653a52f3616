package machine

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestARealProcessIsDescribed(t *testing.T) {
	dir, before := t.TempDir(), time.Now()
	child := exec.Command("cat", "-", dir+"/two words")
	child.Dir, child.Env = dir, []string{"A=b c"}
	stdin, err := child.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), child.Wait() }()
	// The kernel shows a command line only once the program is loaded.
	_, _ = stdin.Write([]byte("x"))
	_, _ = stdout.Read(make([]byte, 1))
	found, err := Running().Processes(func(words []string) bool { return slices.Equal(words, child.Args) })
	if err != nil || len(found) != 1 {
		t.Fatalf("got %v and %v", found, err)
	}
	got := found[0]
	want := Process{
		PID: child.Process.Pid, Parent: os.Getpid(), Words: child.Args, Owner: callerOwner(), Dir: dir,
		Variables: map[string]string{"A": "b c"}, Since: got.Since, Groups: got.Groups, Unit: got.Unit,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got.Since.Before(before.Add(-time.Second)) || got.Since.After(time.Now()) {
		t.Errorf("it started at %s, not %s", before, got.Since)
	}
}

func TestProcessesInProc(t *testing.T) {
	const stat = "7 (a (b) c) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 250 0"
	boot := time.Unix(1000, 0)
	seen := Process{
		PID: 7, Parent: 1, Words: []string{"daemon", "worker"}, Since: boot.Add(2500 * time.Millisecond),
		Owner: Owner{UID: 990, GID: 991}, Groups: []GID{42},
	}
	with := func(change func(*Process)) []Process {
		p := seen
		change(&p)
		return []Process{p}
	}
	for name, c := range map[string]struct {
		commandLine, cgroup, root string
		want                      []Process
	}{
		"running": {"daemon\x00worker\x00", "0::/system.slice/system-a.slice/a@b.service\n", "/",
			with(func(p *Process) { p.Unit, p.Variables = "a@b", map[string]string{"A": "b"} })},
		"under its own title": {"daemon worker\x00\x00\x00",
			"2:cpu:/x.service\n1:name=systemd:/system.slice/a.service\n",
			"/", with(func(p *Process) { p.Unit, p.IsTitle = "a", true })},
		"in a user's own service": {"daemon worker", "0::/user.slice/user@1500.service/app.slice/a.service\n", "/",
			with(func(p *Process) { p.Unit, p.IsTitle = "user@1500", true })},
		"dead, and not reaped": {"", "", "/", nil},
		"in a container":       {"daemon worker", "", t.TempDir(), nil},
	} {
		dir := filepath.Join(t.TempDir(), "7")
		errs := []error{os.Mkdir(dir, 0o755), os.Symlink(c.root, filepath.Join(dir, "root"))}
		for file, content := range map[string]string{
			"cmdline": c.commandLine, "cgroup": c.cgroup, "stat": stat, "environ": "A=b\x00",
			"status": "Name:\ta\nUid:\t0\t990\t0\t990\nGid:\t0\t991\t0\t991\nGroups:\t42 \n",
		} {
			errs = append(errs, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
		}
		if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
			t.Fatal(errs)
		}
		got, err := processesIn(filepath.Dir(dir), boot, func([]string) bool { return true })
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if err == nil {
			t.Errorf("%s: process 1 is hidden, and that is not told", name)
		}
	}
}
