package ownership_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// The ids are those of the recorded reports.
var accounts = machinetest.Files{
	"etc/passwd": "root:x:0:0::/root:\npe-puppet:x:999:990::/:\ndeploy:x:995:995::/:\nsalt:x:994:994::/:\n",
	"etc/group":  "root:x:0:\npe-puppet:x:990:\ndeploy:x:995:\nsalt:x:994:\nops:x:500:deploy,salt\n",
}

const privateKey = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"

// disk is a Linux machine with the accounts above.
type disk struct {
	*machine.Machine
	t testing.TB
}

func newDisk(t testing.TB, files ...machinetest.Files) disk {
	t.Helper()
	machinetest.NeedUnix(t)
	all := maps.Clone(accounts)
	for _, more := range files {
		maps.Copy(all, more)
	}
	return disk{machinetest.Linux(t, all), t}
}

func (d disk) host(path string) string { return filepath.Join(machinetest.Root(d.Machine), path) }

func (d disk) chmod(path string, mode machine.Mode) {
	d.t.Helper()
	info, err := d.Stat(path)
	machinetest.Must(d.t, err)
	machinetest.Must(d.t, d.SetOwnerAndMode(path, info.Owner, mode))
}

func (d disk) chown(path string, uid, gid int) {
	d.t.Helper()
	machinetest.Must(d.t, os.Lchown(d.host(path), uid, gid))
}

// is requires what ls would show, as "owner:group mode".
func (d disk) is(path, want string) {
	d.t.Helper()
	info, err := d.Stat(path)
	machinetest.Must(d.t, err)
	if got := fmt.Sprintf("%s:%s %s", d.UserName(info.UID), d.GroupName(info.GID), info.Mode); got != want {
		d.t.Errorf("%s is %s, want %s", path, got, want)
	}
}

// checks requires exactly these errors and warnings, as "id subject".
func (d disk) checks(request ownership.Request, want ...string) finding.List {
	d.t.Helper()
	_, findings, err := ownership.Check(d.Machine, request)
	machinetest.Must(d.t, err)
	same(d.t, want, faults(findings))
	testrig.CheckRemedies(d.t, findings)
	return findings.Sorted()
}

// advises requires exactly these errors and warnings, as "id subject: need: fix".
func (d disk) advises(request ownership.Request, want ...string) {
	d.t.Helper()
	_, findings, err := ownership.Check(d.Machine, request)
	machinetest.Must(d.t, err)
	testrig.CheckRemedies(d.t, findings)
	same(d.t, want, d.advice(findings))
}

// advice leaves out the --root and --os that end each command, and requires that they are there.
func (d disk) advice(findings finding.List) []string {
	d.t.Helper()
	onDisk := strings.TrimPrefix(d.Nodetrust().String(), "nodetrust")
	var lines []string
	for _, f := range findings.Sorted() {
		if f.Remedy == nil {
			continue
		}
		if slices.Contains(f.Remedy.Argv, "nodetrust") && !strings.Contains(f.Fix, onDisk) {
			d.t.Errorf("%q would change the caller's own system", f.Fix)
		}
		fix := strings.ReplaceAll(f.Fix, onDisk, "")
		lines = append(lines, fmt.Sprintf("%s %s: %s: %s", f.ID, f.Subject, f.Remedy.Needs, fix))
	}
	return slices.Compact(lines)
}

// fixes requires exactly these errors and warnings, and that a second run changes nothing.
func (d disk) fixes(request ownership.Request, want ...string) []string {
	d.t.Helper()
	planned, _, err := ownership.Fix(d.Machine, request, ownership.FixOptions{DryRun: true})
	machinetest.Must(d.t, err)
	changes, findings, err := ownership.Fix(d.Machine, request, ownership.FixOptions{})
	machinetest.Must(d.t, err)
	same(d.t, want, faults(findings))
	testrig.CheckRemedies(d.t, findings)
	same(d.t, planned, changes)
	again, _, err := ownership.Fix(d.Machine, request, ownership.FixOptions{})
	machinetest.Must(d.t, err)
	same(d.t, nil, again)
	return spelled(changes)
}

func spelled(changes []plan.Change) []string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s %s %s", c.Action, c.Path, c.Detail))
	}
	return lines
}

func faults(findings finding.List) []string {
	var lines []string
	for _, f := range findings {
		if f.Severity != finding.Info {
			lines = append(lines, string(f.ID)+" "+f.Subject)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func same[T any](t testing.TB, want, got []T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func policy(rules string) ownership.Request {
	return ownership.Request{
		Policies: []ownership.Policy{{Name: "site.yaml", Data: []byte("version: 1\nrules:\n" + rules)}},
	}
}
