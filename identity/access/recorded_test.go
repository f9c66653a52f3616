package access_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/accesscases"
)

func tree(t testing.TB, name string) *machine.Machine {
	return machinetest.Mount(t, machinetest.Fixture("access/"+name), machine.Linux)
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func targetOf(r accesscases.Target) access.Target {
	return access.Target{Words: r.Expression, Type: access.TargetType(r.Type), Delimiter: r.Delimiter}
}

func TestRecordedTargets(t *testing.T) {
	t.Parallel()
	for _, r := range accesscases.Targets(t) {
		// No version is what a user gives on a disk without Salt.
		for _, version := range append([]string{""}, accesscases.Versions...) {
			match, _, err := access.Targets(tree(t, r.Tree), access.Options{SaltVersion: version}, targetOf(r))
			machinetest.Must(t, err)
			same(t, fmt.Sprint(r.Tree, " ", r.Type, r.Expression, version), r.Reached(), match.Minions)
		}
	}
}

func requestOf(t *testing.T, r accesscases.Decision) access.Request {
	return access.Request{
		User: r.User, Eauth: r.Eauth, Groups: r.Groups, Kind: access.Kind(r.Client),
		Function: strings.Join(r.Function, ","), Args: r.Arguments(t),
		Target: access.Target{Words: r.Target, Type: access.TargetType(r.TargetType)},
	}
}

// exported is a machine's inventory, after it has been through a file.
func exported(t *testing.T, m *machine.Machine, version string, withPillar bool) *access.Inventory {
	t.Helper()
	inventory, _, err := access.Export(m, access.Options{SaltVersion: version}, withPillar)
	machinetest.Must(t, err)
	data, err := json.Marshal(inventory)
	machinetest.Must(t, err)
	inventory, err = access.ReadInventory("syndic.json", bytes.NewReader(data))
	machinetest.Must(t, err)
	return inventory
}

func TestRecordedDecisions(t *testing.T) {
	t.Parallel()
	for i, r := range accesscases.Decisions(t) {
		for _, version := range accesscases.Versions {
			what := fmt.Sprintf("row %d, %s: %s %s on %s", i, version, r.User, r.Function, r.Target)
			request := requestOf(t, r)
			if r.SyndicTree != "" {
				request.Syndics = append(request.Syndics, exported(t, tree(t, r.SyndicTree), version, true))
			}
			answer, _, err := access.Check(tree(t, r.Tree), access.Options{SaltVersion: version}, request)
			machinetest.Must(t, err)
			same(t, what, r.Decision[version], string(answer.Decision))
			same(t, what+": minions", r.Resolved, answer.Minions)
			if r.SyndicTree != "" {
				got := answer.Syndics[0].Minions
				if decision := answer.Syndics[0].Decision; decision != access.Allow {
					got = append(got, string(decision))
				}
				same(t, what+": at the syndic", r.AtSyndic[version], got)
				same(t, what+": escapes", r.Escapes(version), answer.Escapes)
			}
		}
	}
}
