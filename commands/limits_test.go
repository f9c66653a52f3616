package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// readers has, for each kind of input, a command line that reads it and its limit in MiB.
// The file is either handed in as "input", or found on the disk.
var readers = []struct {
	line, file string
	mebibytes  int64
}{
	{"key fingerprint input", "input", 1},
	{"key normalize input", "input", 1},
	{"pki seed --key-file input", "input", 1},
	{"identity store --url https://conjur.example.test --login host/a --key-file input", "input", 1},
	{"ownership check --policy input", "input", 16},
	{"ownership conflicts --catalog input", "input", 256},
	{"ownership conflicts --report input", "input", 256},
	{"access check --user a test.ping --syndic-export input", "input", 4096},
	{"pki locate", "etc/salt/minion", 16},
	{"pki locate", "etc/puppet/puppet.conf", 16},
	{"access lint", "etc/salt/master.d/a.conf", 16},
	{"identity find", "etc/conjur.conf", 16},
	{"identity find --url https://conjur.example.test", "etc/conjur.identity", 16},
}

// runOn runs a line on a new disk with a Salt master, once place has put something at file.
func runOn(t *testing.T, line, file string, place func(path string) error) testrig.Result {
	t.Helper()
	root := machinetest.Disk(t, machinetest.Files{
		"etc/salt/master": "", filepath.ToSlash(filepath.Dir(file)) + "/": "",
	})
	machinetest.Must(t, place(filepath.Join(root, file)))
	command := exec.Command("nodetrust", append(strings.Fields(line), "--root", root)...)
	command.Dir = root
	return testrig.Run(t, command)
}

func TestAFileOverItsLimitIsRefused(t *testing.T) {
	for _, r := range readers {
		runOn(t, r.line, r.file, func(path string) error {
			machinetest.Must(t, os.WriteFile(path, nil, 0o600))
			return os.Truncate(path, r.mebibytes<<20+1)
		}).Exits(2).Says("over the limit")
	}
}

func TestTooManyValuesAreRefused(t *testing.T) {
	const catalog = "ownership conflicts --catalog input"
	for _, c := range []struct{ line, file, content, want string }{
		{"access lint", "etc/salt/master.d/a.conf", strings.Repeat("- a\n", 1_000_001), "1000000 keys and values"},
		{"ownership check --policy input", "input", "[" + strings.Repeat("a,", 1_000_001), "1000000 keys and values"},
		{catalog, "input", strings.Repeat(`{"title":""},`, 200_001), "200000 resources"},
		{catalog, "input", "[" + strings.Repeat("1,", 5_000_001), "5000000 values"},
	} {
		write := func(path string) error { return os.WriteFile(path, []byte(c.content), 0o600) }
		runOn(t, c.line, c.file, write).Exits(2).Says(c.want)
	}
	// Neither comments nor the commas of a long text are values.
	runOn(t, "pki locate", "etc/salt/master.d/a.conf", func(path string) error {
		content := strings.Repeat("# - a: b\n", 500_000) + "nodegroups:\n  all: L@" + strings.Repeat("a,", 1_000_001)
		return os.WriteFile(path, []byte(content), 0o600)
	}).Exits(0)
}

func TestWhatIsNoFileIsNamedAndNotWaitedOn(t *testing.T) {
	machinetest.NeedUnix(t)
	for _, r := range readers {
		if r.file == "input" { // a pipe will do for that
			continue
		}
		makeFIFO := func(path string) error { return exec.Command("mkfifo", path).Run() }
		runOn(t, r.line, r.file, makeFIFO).Exits(3).Says("FIFO")
		linkToItself := func(path string) error { return os.Symlink(filepath.Base(path), path) }
		runOn(t, r.line, r.file, linkToItself).Exits(3).Says("loop")
	}
	testrig.Run(t, exec.Command("nodetrust", "key", "fingerprint", "/dev/zero")).Exits(2).Says("over the limit")
}

func TestDeepNestingIsRefused(t *testing.T) {
	deep := `{"format": "nodetrust-access-export", "version": 1, "id": "a", "salt_version": "3006.0", ` +
		`"minions": [{"id": "a", "grains_state": "cached", "pillar_state": "omitted", "grains": ` +
		strings.Repeat("[", 110) + strings.Repeat("]", 110) + "}]}"
	for _, r := range readers {
		if r.mebibytes > 1 && !strings.HasSuffix(r.file, "puppet.conf") && !strings.HasSuffix(r.file, ".identity") {
			write := func(path string) error { return os.WriteFile(path, []byte(deep), 0o600) }
			runOn(t, r.line, r.file, write).Exits(2).Says("100 levels")
		}
	}
}
