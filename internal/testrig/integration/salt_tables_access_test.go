//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/testrig/accesscases"
)

// oddTrees are copies of the tree "fleet", each with what Salt's releases disagree on.
var oddTrees = map[string]machinetest.Files{
	"odd-keys": {
		"etc/salt/pki/master/minions/linked":       "-> web1",
		"etc/salt/pki/master/minions/dangling":     "-> nothing",
		"etc/salt/pki/master/minions/folder/":      "",
		"etc/salt/pki/master/minions_pre/web2":     "a key",
		"etc/salt/pki/master/minions_pre/web10":    "-> pending1",
		"etc/salt/pki/master/minions_rejected/db1": "a key",
		"etc/salt/pki/master/minions_denied/db2":   "a key",
	},
	"key-cache": {
		"etc/salt/master.d/odd.conf":             "key_cache: sched",
		"etc/salt/pki/master/minions/.key_cache": "\x92\xa4web1\xa4old1",
	},
	"cache-off": {"etc/salt/master.d/odd.conf": "minion_data_cache: False"},
}

// laterTargets use what only some releases understand.
var laterTargets = []string{"M@web*", "not M@web1", "web*,db1", "web1, or db1,db2", "L@linked,folder,web2,db1,db2"}

// accessRows are the recorded rows and the further ones, and then those of "fleet" again for each of the trees.
func accessRows(t *testing.T, name string, trees []string, further ...map[string]any) []map[string]any {
	var recorded []map[string]any
	decoder := json.NewDecoder(strings.NewReader(machinetest.ReadFixture(t, "access/"+name)))
	decoder.UseNumber()
	machinetest.Must(t, decoder.Decode(&recorded))
	recorded = append(recorded, further...)
	rows := slices.Clone(recorded)
	for _, tree := range trees {
		for _, row := range recorded {
			if row["tree"] == "fleet" {
				row = maps.Clone(row)
				row["tree"] = tree
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func accessTrees(t *testing.T) string {
	trees := t.TempDir()
	machinetest.Must(t, os.CopyFS(trees, os.DirFS(machinetest.Fixture("access"))))
	for name, changes := range oddTrees {
		machinetest.Must(t, os.CopyFS(filepath.Join(trees, name), os.DirFS(machinetest.Fixture("access/fleet"))))
		machinetest.Write(t, filepath.Join(trees, name), changes)
	}
	return trees
}

func TestSaltTablesForAccess(t *testing.T) {
	var further []map[string]any
	for _, expression := range laterTargets {
		further = append(further, map[string]any{"tree": "fleet", "type": "compound", "expression": expression})
	}
	compareAccess(t, accessRows(t, "targets.json", slices.Sorted(maps.Keys(oddTrees)), further...),
		accessRows(t, "decisions.json", []string{"cache-off"}), nil)
}

// compareAccess puts rows to each release of Salt and to nodetrust. more are further files for the trees.
func compareAccess(t *testing.T, targets, decisions []map[string]any, more machinetest.Files) {
	rows, err := json.Marshal(map[string]any{"targets": targets, "decisions": decisions})
	machinetest.Must(t, err)
	var asked struct {
		Targets   []accesscases.Target
		Decisions []accesscases.Decision
	}
	machinetest.Must(t, json.Unmarshal(rows, &asked))

	eachSaltRelease(t, func(t *testing.T, release saltversion.Version) {
		var answers struct {
			Targets   [][]string
			Decisions []struct {
				Decision access.Decision
				Minions  []string
				Reply    string
			}
		}
		trees, options := accessTrees(t), access.Options{SaltVersion: release.String()}
		machinetest.Write(t, trees, more)
		askSalt(t, release, string(rows), &answers, "access_answers.py", trees)
		disk := func(tree string) *machine.Machine {
			return machinetest.Mount(t, filepath.Join(trees, tree), machine.Linux)
		}
		for i, row := range asked.Targets {
			target := access.Target{Words: row.Expression, Type: access.TargetType(row.Type), Delimiter: row.Delimiter}
			got, _, err := access.Targets(disk(row.Tree), options, target)
			if want := answers.Targets[i]; err != nil || !slices.Equal(got.Minions, want) {
				t.Errorf("%s, %s %q: Salt matches %v, and nodetrust %v (%v)",
					row.Tree, row.Type, target, want, got.Minions, err)
			}
		}
		for i, row := range asked.Decisions {
			got, _, err := access.Check(disk(row.Tree), options, accessRequest(t, row))
			what := fmt.Sprint(row.Tree, ", ", row.User, " ", row.Function, row.Arguments(t), " on ", row.Target)
			if want := answers.Decisions[i]; got.Decision != want.Decision || !slices.Equal(got.Minions, want.Minions) {
				t.Errorf("%s: Salt gives %v, and nodetrust %s for %v: %s (%v)",
					what, want, got.Decision, got.Minions, got.Reason, err)
			}
		}
	})
}

func accessRequest(t *testing.T, row accesscases.Decision) access.Request {
	return access.Request{
		User: row.User, Eauth: row.Eauth, Groups: row.Groups, Kind: access.Kind(row.Client),
		Function: strings.Join(row.Function, ","), Args: row.Arguments(t),
		Target: access.Target{Words: row.Target, Type: access.TargetType(row.TargetType)},
	}
}
