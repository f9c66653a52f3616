package runs

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// longReport is a real report in which the log and the resources are repeated under other names.
func longReport(t *testing.T) string {
	t.Helper()
	report := machinetest.ReadFixture(t, "puppet/conflicts/05-exec-chmod/run1.report.yaml")
	nextKeys := map[string]string{"\nlogs:\n": "metrics:", "\nresource_statuses:\n": "corrective_change:"}
	for heading, next := range nextKeys {
		before, rest, _ := strings.Cut(report, heading)
		section, after, _ := strings.Cut(rest, "\n"+next)
		var repeated strings.Builder
		for i := range 100 {
			repeated.WriteString(strings.NewReplacer("]:\n", fmt.Sprint(i, "]:\n"), "]/", fmt.Sprint(i, "]/")).
				Replace(section + "\n"))
		}
		report = before + heading + repeated.String() + next + after
	}
	return report
}

func TestAReportInPartsIsTheWholeReport(t *testing.T) {
	report := longReport(t)
	var tree map[string]any
	machinetest.Must(t, yaml.Unmarshal([]byte(report), &tree))
	compact, err := json.Marshal(tree)
	machinetest.Must(t, err)
	indented, err := json.MarshalIndent(tree, "", "  ")
	machinetest.Must(t, err)
	for form, data := range map[string]string{
		"YAML": report, "CRLF": strings.ReplaceAll(report, "\n", "\r\n"),
		"JSON": string(compact), "indented JSON": string(indented),
	} {
		whole, inParts, parts := reportBuilder{}, reportBuilder{}, 0
		machinetest.Must(t, whole.add([]byte(data)))
		machinetest.Must(t, eachPart([]byte(data), func(part []byte) error {
			if parts++; len(part) > 2*partSize {
				t.Errorf("%s: a part has %d bytes", form, len(part))
			}
			return inParts.add(part)
		}))
		want, _ := whole.finish()
		if got, _ := inParts.finish(); parts < 3 || len(want.messages) < 200 || !reflect.DeepEqual(want, got) {
			t.Errorf("%s: %d parts have %d messages, and the whole %d",
				form, parts, len(got.messages), len(want.messages))
		}
	}
}

func TestAnAliasBetweenPartsIsResolved(t *testing.T) {
	report := strings.Replace(longReport(t), "\nhost: ", "\nfirst: &name far\nformer_host: ", 1) + "host: *name\n"
	if r, err := ParseReport("report", []byte(report)); err != nil || r.host != "far" {
		t.Errorf("got the host %q and %v", r.host, err)
	}
}
