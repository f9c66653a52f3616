package ownership_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func TestWhatFixCuresNeedsNothing(t *testing.T) {
	d := newDisk(t, machinetest.Files{"app/a b": "", "app/key": privateKey})
	request := policy("- {path: /app/a b, mode: 600}\n- {path: /app/key, private: true}\n- {path: /gone, mode: 600}")
	d.advises(request,
		"ownership.exposed /app/key: nothing: nodetrust ownership fix --policy site.yaml /app/key",
		"ownership.missing /gone: person: restore the file, or correct the path",
		"ownership.mode /app/a b: nothing: nodetrust ownership fix --policy site.yaml '/app/a b'")
	d.advises(ownership.Request{Paths: []string{"/app"}, Rule: ownership.Rule{Private: true, Recurse: true}},
		"ownership.exposed /app: nothing: nodetrust ownership fix --private --recurse /app",
		"ownership.exposed /app/a b: nothing: nodetrust ownership fix --private --recurse /app",
		"ownership.exposed /app/key: nothing: nodetrust ownership fix --private --recurse /app")
}

func TestAPolicyFromAPipeMustBeSavedFirst(t *testing.T) {
	d := newDisk(t, machinetest.Files{"a": ""})
	request := policy("- {path: /a, mode: 600}")
	request.Policies[0].IsStream = true
	d.advises(request, "ownership.mode /a: person: save the policy to a file, and put its name in place of "+
		"POLICY_FILE: nodetrust ownership fix --policy POLICY_FILE /a")
}

func TestWhatFixWouldRefuseIsNotAutomatic(t *testing.T) {
	d := newDisk(t, machinetest.Files{"key": privateKey, "shared": ""})
	d.chmod("/key", 0o600)
	machinetest.Must(t, os.Link(d.host("/shared"), d.host("/other")))
	request := policy("- {path: /key, mode: 644}\n- {path: /shared, mode: 600}")
	_, refusals, err := ownership.Fix(d.Machine, request, ownership.FixOptions{DryRun: true})
	machinetest.Must(t, err)
	d.advises(request,
		"ownership.mode /key: person: "+refusals.With(finding.OwnershipExposed)[0].Fix,
		"ownership.mode /shared: person: "+refusals.With("change.refused")[0].Fix)
}

func TestWhatPuppetWouldUndoNeedsAPerson(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{"etc/puppetlabs/puppet/puppet.conf": "", "key": "", "other": "", cachedCatalog: `
		{"resources": [{"type": "File", "title": "/key", "file": "site.pp", "line": 7,
			"parameters": {"owner": "root", "group": "root", "mode": "0600"}}]}`})
	d.chmod("/key", 0o600)
	const change = "person: change File[/key] (site.pp:7), which would undo a repair"
	d.advises(policy("- {path: /key, mode: 640}\n- {path: /other, mode: 640}"),
		"ownership.mode /key: "+change,
		"ownership.mode /other: nothing: nodetrust ownership fix --policy site.yaml /other")
	d.advises(ownership.Request{Paths: []string{"/key", "/other"}, Rule: ownership.Rule{Modes: []string{"640"}}},
		"ownership.mode /key: "+change, "ownership.mode /other: "+change)
	d.advises(policy("- {path: /key, readable_by: deploy}"), "ownership.unreadable /key: "+change+
		"; repair the file in the meantime: nodetrust ownership fix --policy site.yaml /key")
}

func TestTheOperationOfARemedyRepairsItsOwnPathAlone(t *testing.T) {
	d := newDisk(t, machinetest.Files{"a": "", "b": ""})
	request := policy("- {path: /a, mode: 600}\n- {path: /b, mode: 600}")
	remedy := d.checks(request, "ownership.mode /a", "ownership.mode /b")[0].Remedy
	_, err := plan.CarryOut(t.Context(), remedy, plan.Mode{DryRun: true})
	machinetest.Must(t, err)
	d.checks(request, "ownership.mode /a", "ownership.mode /b")
	_, err = plan.CarryOut(t.Context(), remedy, plan.Mode{})
	machinetest.Must(t, err)
	d.checks(request, "ownership.mode /b")
}

func TestAFaultThatFillsATreeIsOneFinding(t *testing.T) {
	files := machinetest.Files{"tree/shared": ""}
	for i := range 150 {
		files[fmt.Sprintf("tree/%03d", i)] = ""
	}
	d := newDisk(t, files)
	machinetest.Must(t, os.Link(d.host("/tree/shared"), d.host("/other")))
	request := policy("- {path: /tree, recurse: true, type: file, mode: 600}")
	findings := d.checks(request, "ownership.mode /tree", "ownership.mode /tree/shared")
	const want = "150 paths in /tree have faults like this one: /tree/000 has mode 0644, not 0600"
	if findings[0].Message != want || findings[1].Remedy.IsAutomatic() {
		t.Errorf("got %+v", findings)
	}
	_, err := plan.CarryOut(t.Context(), findings[0].Remedy, plan.Mode{})
	machinetest.Must(t, err)
	d.checks(request, "ownership.mode /tree/shared")
}
