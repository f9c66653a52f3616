package access_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

var recordedVersions = []string{"3004", "3005.1", "3006.0"}

func tree(t testing.TB, name string) *machine.Machine {
	return machinetest.Mount(t, machinetest.Fixture("access/"+name), machine.Linux)
}

func rows[T any](t *testing.T, name string) []T {
	var all []T
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "access/"+name)), &all))
	if len(all) == 0 {
		t.Fatalf("%s has no rows", name)
	}
	return all
}

// words is a string, or a list of strings.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type targetRow struct {
	Tree, Delimiter string
	Type            access.TargetType
	Expression      words
	Matched         []string
}

func TestRecordedTargets(t *testing.T) {
	t.Parallel()
	for _, r := range rows[targetRow](t, "targets.json") {
		// No version is what a user gives on a disk without Salt.
		for _, version := range append([]string{""}, recordedVersions...) {
			match, _, err := access.Targets(tree(t, r.Tree), access.Options{SaltVersion: version}, access.Target{Words: r.Expression, Type: r.Type, Delimiter: r.Delimiter})
			machinetest.Must(t, err)
			same(t, fmt.Sprint(r.Tree, " ", r.Type, r.Expression, version), r.Matched, match.Minions)
		}
	}
}

type decisionRow struct {
	Tree, Eauth, User string
	Client            access.Kind
	Groups, Resolved  []string
	Target, Function  words
	TargetType        access.TargetType `json:"target_type"`
	Args              []json.RawMessage
	Kwargs            map[string]json.RawMessage
	Decision          map[string]access.Decision
	SyndicTree        string           `json:"syndic_tree"`
	AtSyndic          map[string]words `json:"at_syndic"`
}

// request spells a row's values as on a command line, where JSON is YAML too.
func (r decisionRow) request(t *testing.T) access.Request {
	var args []string
	for i, arg := range r.Args {
		values := []json.RawMessage{arg}
		if len(r.Function) > 1 {
			values = nil
			machinetest.Must(t, json.Unmarshal(arg, &values))
			if i > 0 {
				args = append(args, ",")
			}
		}
		for _, value := range values {
			args = append(args, string(value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Kwargs)) {
		args = append(args, name+"="+string(r.Kwargs[name]))
	}
	return access.Request{
		User: r.User, Eauth: r.Eauth, Groups: r.Groups, Kind: r.Client, Function: strings.Join(r.Function, ","), Args: args,
		Target: access.Target{Words: r.Target, Type: r.TargetType},
	}
}

// exported is a machine's inventory, after it has been through a file.
func exported(t *testing.T, m *machine.Machine, version string, withPillar bool) *access.Inventory {
	t.Helper()
	inventory, _, err := access.Export(m, access.Options{SaltVersion: version}, withPillar)
	machinetest.Must(t, err)
	data, err := json.Marshal(inventory)
	machinetest.Must(t, err)
	inventory, err = access.ParseInventory("syndic.json", data)
	machinetest.Must(t, err)
	return inventory
}

func TestRecordedDecisions(t *testing.T) {
	t.Parallel()
	for i, r := range rows[decisionRow](t, "decisions.json") {
		for _, version := range recordedVersions {
			what := fmt.Sprintf("row %d, %s: %s %s on %s", i, version, r.User, r.Function, r.Target)
			request := r.request(t)
			if r.SyndicTree != "" {
				request.Syndics = append(request.Syndics, exported(t, tree(t, r.SyndicTree), version, true))
			}
			answer, _, err := access.Check(tree(t, r.Tree), access.Options{SaltVersion: version}, request)
			machinetest.Must(t, err)
			same(t, what, r.Decision[version], answer.Decision)
			same(t, what+": minions", r.Resolved, answer.Minions)
			if r.SyndicTree != "" {
				got := answer.Syndics[0].Minions
				if decision := answer.Syndics[0].Decision; decision != access.Allow {
					got = append(got, string(decision))
				}
				same(t, what+": at the syndic", r.AtSyndic[version], got)
				// Each user with a target in these trees is limited to ub1 and ub2.
				escapes := slices.Contains(got, "ce1") || slices.Contains(got, "late1")
				same(t, what+": escapes", escapes, answer.Escapes)
			}
		}
	}
}
