//go:build integration

package integration

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/accesscases"
)

// accessAnswer is what the rows record of a result, or of one of its syndics.
type accessAnswer struct {
	Decision string
	Minions  []string
	Syndics  []accessAnswer
}

// accessAsk runs a subcommand on a tree of the fixtures, with those flags that have a value.
func accessAsk(t *testing.T, subcommand, tree string, flags [][2]string, args ...string) (testrig.Result,
	accessAnswer) {
	line := []string{"access", subcommand, "--json", "--root", machinetest.Fixture("access/" + tree)}
	for _, flag := range flags {
		if flag[1] != "" {
			line = append(line, flag[:]...)
		}
	}
	result := testrig.Nodetrust(t, "", slices.Concat(line, []string{"--"}, args)...)
	var report struct{ Result accessAnswer }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Stderr != "" {
		t.Fatalf("want only JSON (%v) from %s", err, result)
	}
	return result, report.Result
}

func accessExit(isYes bool) int {
	if isYes {
		return 0
	}
	return 1
}

func TestAccessRecordedTargetsThroughTheBinary(t *testing.T) {
	for _, r := range accesscases.Targets(t) {
		result, got := accessAsk(t, "targets", r.Tree, [][2]string{{"--type", r.Type}, {"--delimiter", r.Delimiter}},
			r.Expression...)
		if !slices.Equal(got.Minions, r.Reached()) || result.Code != accessExit(len(r.Reached()) > 0) {
			t.Errorf("want %v from %s", r.Reached(), result)
		}
	}
}

func TestAccessRecordedDecisionsThroughTheBinary(t *testing.T) {
	for _, version := range accesscases.Versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			for _, r := range accesscases.Decisions(t) {
				accessCheckRow(t, r, version)
			}
		})
	}
}

func accessCheckRow(t *testing.T, r accesscases.Decision, version string) {
	flags := [][2]string{
		{"--salt-version", version}, {"--user", r.User}, {"--eauth", r.Eauth}, {"--kind", r.Client},
		{"--target", strings.Join(r.Target, ",")}, {"--type", r.TargetType},
	}
	for _, group := range r.Groups {
		flags = append(flags, [2]string{"--group", group})
	}
	if r.SyndicTree != "" {
		export := filepath.Join(t.TempDir(), "syndic.json")
		testrig.Nodetrust(t, "", "access", "export", "--root", machinetest.Fixture("access/"+r.SyndicTree),
			"--salt-version", version, "--pillar", "--out", export).Exits(0)
		flags = append(flags, [2]string{"--syndic-export", export})
	}
	result, got := accessAsk(t, "check", r.Tree, flags,
		append([]string{strings.Join(r.Function, ",")}, r.Arguments(t)...)...)
	var below []string
	for _, syndic := range got.Syndics {
		if below = syndic.Minions; syndic.Decision != "allow" {
			below = append(below, syndic.Decision)
		}
	}
	want := r.Decision[version]
	if got.Decision != want || !slices.Equal(got.Minions, r.Resolved) || !slices.Equal(below, r.AtSyndic[version]) ||
		result.Code != accessExit(want == "allow" && !r.Escapes(version)) {
		t.Errorf("want %s for %v, and %v at the syndic, from %s", want, r.Resolved, r.AtSyndic[version], result)
	}
}
