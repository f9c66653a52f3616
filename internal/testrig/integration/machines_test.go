//go:build integration

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// machineCase is a disk that a script of fixtures/machines has built, and what its header expects.
type machineCase struct {
	t      *testing.T
	root   string
	header map[string]string
}

func buildMachineCase(t *testing.T, path string) machineCase {
	t.Helper()
	script, err := os.ReadFile(path)
	machinetest.Must(t, err)
	c := machineCase{t: t, root: machinetest.Disk(t, nil), header: map[string]string{}}
	headerLine := regexp.MustCompile(`(?m)^# (run|exit|holds|lacks|repair): (.*)$`)
	for _, line := range headerLine.FindAllStringSubmatch(string(script), -1) {
		c.header[line[1]] = line[2]
	}
	c.shell(string(script)).Exits(0)
	return c
}

func (c machineCase) shell(script string) testrig.Result {
	c.t.Helper()
	command := exec.Command("sh", "-euc", `umask 022; . "$LIB"`+"\n"+script)
	command.Dir = c.root
	command.Env = append(os.Environ(), "LIB="+machinetest.Fixture("machines/lib.sh"), "NODETRUST="+testrig.Binary(c.t))
	return testrig.Run(c.t, command)
}

func (c machineCase) nodetrust(arguments string) testrig.Result {
	c.t.Helper()
	return c.shell(`"$NODETRUST" ` + arguments + ` --root "$PWD" --json`)
}

func TestMachineCases(t *testing.T) {
	paths, _ := filepath.Glob(machinetest.Fixture("machines/*.case"))
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".case"), func(t *testing.T) {
			t.Parallel()
			c := buildMachineCase(t, path)
			exit, err := strconv.Atoi(c.header["exit"])
			machinetest.Must(t, err)
			got := c.nodetrust(c.header["run"]).Exits(exit)
			if lacks, ok := c.header["lacks"]; ok && strings.Contains(got.Stdout, lacks) {
				t.Errorf("want no %q from %s", lacks, got)
			}
			answer := got.Stdout
			if strings.HasPrefix(c.header["run"], "doctor") {
				answer = errorsAndWarnings(t, got.Stdout)
			}
			holds := strings.TrimSpace(c.shell(`echo "` + c.header["holds"] + `"`).Exits(0).Stdout)
			if !strings.Contains(answer, holds) {
				t.Errorf("want %q from %s", holds, got)
			}
			if c.header["repair"] == "cures" {
				c.requireCureAndUndo()
			}
		})
	}
}

// tree lists each path with its owner, mode, ACL and digest, apart from nodetrust's own files.
func (c machineCase) tree() string {
	c.t.Helper()
	return c.shell(`find . -name '*nodetrust*' -prune -o ! -type l ! -path . ! -path ./var ! -path ./var/lib -print |
		sort | while read -r path; do getfacl -n "$path"; [ -d "$path" ] || sha256sum "$path"; done`).Exits(0).Stdout
}

func (c machineCase) requireCureAndUndo() {
	c.t.Helper()
	before := c.tree()
	requireUnchanged := func(command string) {
		if diff := cmp.Diff(before, c.tree()); diff != "" {
			c.t.Errorf("after %s (-want +got):\n%s", command, diff)
		}
	}
	c.nodetrust("repair --check").Exits(1)
	requireUnchanged("repair --check")
	c.nodetrust("repair").Exits(0)
	c.nodetrust("doctor").Exits(0)
	c.nodetrust("undo").Exits(0)
	requireUnchanged("undo")
}

func errorsAndWarnings(t *testing.T, report string) string {
	t.Helper()
	findings, err := testrig.Findings(report)
	machinetest.Must(t, err)
	isNote := func(f finding.Finding) bool { return f.Severity == finding.Info }
	encoded, err := json.Marshal(slices.DeleteFunc(findings, isNote))
	machinetest.Must(t, err)
	return string(encoded)
}
