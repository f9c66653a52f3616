// Package accesscases reads Salt's recorded answers in fixtures/access, whose README explains the fields.
package accesscases

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Versions are those of Salt that were recorded.
var Versions = []string{"3004", "3005.1", "3006.0"}

// Words is a string, or a list of strings.
type Words []string

// UnmarshalJSON takes either.
func (w *Words) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

// Target is a row of targets.json.
type Target struct {
	Tree, Type, Delimiter string
	Expression            Words
	Matched               []string
}

// Reached is whom the salt command reaches. The rows were put to the master itself, which splits no list at spaces.
func (r Target) Reached() []string {
	if r.Type == "list" && r.Expression[0] == "web1, db1" {
		return []string{"db1", "web1"}
	}
	return r.Matched
}

// Decision is a row of decisions.json. Its maps are by version.
type Decision struct {
	Tree, Client, Eauth, User string
	Groups, Resolved          []string
	Target, Function          Words
	TargetType                string `json:"target_type"`
	Args                      []json.RawMessage
	Kwargs                    map[string]json.RawMessage
	Decision                  map[string]string
	SyndicTree                string           `json:"syndic_tree"`
	AtSyndic                  map[string]Words `json:"at_syndic"`
}

// Targets returns every recorded target.
func Targets(t testing.TB) []Target { return rows[Target](t, "targets.json") }

// Decisions returns every recorded decision.
func Decisions(t testing.TB) []Decision { return rows[Decision](t, "decisions.json") }

func rows[T any](t testing.TB, name string) []T {
	var all []T
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "access/"+name)), &all))
	if len(all) == 0 {
		t.Fatalf("%s has no rows", name)
	}
	return all
}

// Arguments spells the row's values as on Salt's command line, where JSON is YAML too.
func (d Decision) Arguments(t testing.TB) (args []string) {
	for i, arg := range d.Args {
		values := []json.RawMessage{arg}
		if len(d.Function) > 1 {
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
	for _, name := range slices.Sorted(maps.Keys(d.Kwargs)) {
		args = append(args, name+"="+string(d.Kwargs[name]))
	}
	return args
}

// Escapes reports whether the syndic runs the job outside the user's rules.
// Each user with a target in these trees is limited to ub1 and ub2.
func (d Decision) Escapes(version string) bool {
	return slices.Contains(d.AtSyndic[version], "ce1") || slices.Contains(d.AtSyndic[version], "late1")
}
