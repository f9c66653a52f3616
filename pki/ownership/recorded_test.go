package ownership_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func fixtures(t *testing.T, pattern string) []ownership.Input {
	t.Helper()
	paths, err := filepath.Glob(machinetest.Fixture("puppet/conflicts/" + pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s: %v", pattern, err)
	}
	var inputs []ownership.Input
	for _, path := range paths {
		inputs = append(inputs, ownership.Input{
			Name: path, Open: func() (io.ReadCloser, error) { return os.Open(path) },
		})
	}
	return inputs
}

// describeConflicts spells conflicts as "path attribute: resource=value ...".
func describeConflicts(conflicts []ownership.Conflict) []string {
	var lines []string
	for _, c := range conflicts {
		line := c.Path + " " + c.Attribute + ":"
		for _, p := range c.Parties {
			resource := "outside"
			if p.Resource != nil {
				resource = *p.Resource
			}
			line += fmt.Sprintf(" %s=%s", resource, p.Value)
		}
		lines = append(lines, line)
	}
	return lines
}

func diagnose(t testing.TB, m *machine.Machine, evidence ownership.Evidence) ownership.Diagnosis {
	t.Helper()
	diagnosis, findings, err := ownership.Conflicts(m, evidence)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, findings)
	// The owner and the group of one fight share a finding, and its advice.
	conflicts := slices.CompactFunc(slices.Clone(diagnosis.Conflicts), func(a, b ownership.Conflict) bool {
		return a.Path == b.Path && a.Advice == b.Advice
	})
	if len(findings.With(finding.OwnershipConflict)) != len(conflicts) || len(findings.With("check.incomplete")) > 0 {
		t.Fatalf("for %d conflicts the findings are %v", len(conflicts), findings)
	}
	for i, f := range findings.With(finding.OwnershipConflict) {
		if c := conflicts[i]; f.Subject != c.Path || f.Remedy.Needs != finding.NeedsPerson || f.Fix != c.Advice {
			t.Errorf("the finding for %+v is %+v", c, f)
		}
	}
	return diagnosis
}

func TestRecordedCases(t *testing.T) {
	cases := fixtures(t, "*/expected.json")
	if len(cases) != 10 {
		t.Fatalf("found %d cases", len(cases))
	}
	for _, c := range cases {
		name := filepath.Base(filepath.Dir(c.Name))
		t.Run(name, func(t *testing.T) {
			var expected struct {
				Conflicts []ownership.Conflict
				Links     map[string]string `json:"symlinks_on_disk"`
			}
			machinetest.Must(t,
				json.Unmarshal([]byte(machinetest.ReadFixture(t, "puppet/conflicts/"+name+"/expected.json")),
					&expected))
			want, links := describeConflicts(expected.Conflicts), machinetest.Files{}
			for link, target := range expected.Links {
				links[link] = "-> " + target
			}
			catalog, reports, logs := &fixtures(t, name+"/catalog.json")[0], fixtures(t,
				name+"/run?.report.yaml"), fixtures(t, name+"/run?.log")
			forms := map[string]ownership.Evidence{
				"catalog and reports": {
					Catalog: catalog,
					Reports: reports,
				}, "catalog and logs": {Catalog: catalog, Logs: logs},
				"everything": {Catalog: catalog, Reports: reports, Logs: logs},
			}
			// A silent Exec is tied to a path only by the catalog.
			if number := name[:2]; number != "04" && number != "10" {
				forms["reports"], forms["logs"] = ownership.Evidence{Reports: reports}, ownership.Evidence{Logs: logs}
			}
			for form, evidence := range forms {
				t.Run(form+" without the disk", func(t *testing.T) {
					same(t, want, describeConflicts(diagnose(t, machinetest.Linux(t, nil), evidence).Conflicts))
				})
			}
			if name[:2] != "07" {
				forms["catalog"] = ownership.Evidence{Catalog: catalog}
			}
			for form, evidence := range forms {
				t.Run(form, func(t *testing.T) {
					diagnosis := diagnose(t, machinetest.Linux(t, links), evidence)
					same(t, want, describeConflicts(diagnosis.Conflicts))
					same(t, nil, diagnosis.UnknownExecs)
				})
			}
		})
	}
}

func TestEveryFormShowsTheOriginalFight(t *testing.T) {
	const exec = "Exec[Set user/group of " + hieraYAML + " contents to root:root]"
	want := []string{
		hieraYAML + " owner: File[" + hieraYAML + "]=pe-puppet " + exec + "=root",
		hieraYAML + " group: File[" + hieraYAML + "]=pe-puppet " + exec + "=root",
	}
	for _, name := range []string{
		"catalog.json", "run1.log", "extra.ansi.log", "extra.syslog.log", "extra.logdest-file.log", "extra.jsonl",
		"server-stored.report.yaml",
	} {
		inputs := fixtures(t, "01*/"+name)
		evidence, hasLines := ownership.Evidence{Logs: inputs}, !strings.HasSuffix(name, ".log")
		if name == "catalog.json" {
			evidence = ownership.Evidence{Catalog: &inputs[0]}
		} else if strings.HasSuffix(name, ".yaml") {
			evidence = ownership.Evidence{Reports: inputs}
		}
		conflicts := diagnose(t, machinetest.Linux(t, nil), evidence).Conflicts
		same(t, want, describeConflicts(conflicts))
		for _, c := range conflicts {
			same(t, []string{"Exec[restart server]"}, c.Refreshes)
			if hasLines && (c.Parties[0].Line != 11 || c.Parties[1].Line != 3) {
				t.Errorf("%s: the lines are wrong in %+v", name, c.Parties)
			}
		}
	}
}

func TestOneRunIsNeverCountedTwice(t *testing.T) {
	m := machinetest.Linux(t, nil)
	for _, evidence := range []ownership.Evidence{
		{Reports: fixtures(t, "07*/run2.report.yaml"), Logs: fixtures(t, "07*/run2.log")},
		{Logs: append(fixtures(t, "07*/run2.log"), fixtures(t, "07*/run2.log")...)},
		{Reports: fixtures(t, "01*/extra.noop.report.yaml"), Logs: fixtures(t, "01*/extra.noop.log")},
	} {
		same(t, nil, diagnose(t, m, evidence).Conflicts)
	}
	if got := diagnose(t,
		m, ownership.Evidence{
			Reports: fixtures(t, "07*/run2.report.yaml"), Logs: fixtures(t, "07*/run3.log"),
		}); len(got.Conflicts) != 1 {
		t.Errorf("a report and the next run's log gave %v", got)
	}
}
