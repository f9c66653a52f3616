package released

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

func TestFindingIDs(t *testing.T) { keepsPromises(t, "finding-ids.txt", idsInTheTable()) }

func TestTheManualListsEveryID(t *testing.T) {
	if diff := cmp.Diff(idsInTheTable(), idsInTheManual(t)); diff != "" {
		t.Errorf("ids (-table +manual):\n%s", diff)
	}
}

// The manual's row starts with the severity, unless that is "error".
func TestTheManualGivesEachIDItsDeclaredSeverity(t *testing.T) {
	page, err := os.ReadFile(testrig.Checkout("docs/scripting.md"))
	machinetest.Must(t, err)
	_, tables, _ := strings.Cut(string(page), "\n## Finding ids\n")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\| (Warning|Info)?").FindAllStringSubmatch(tables, -1) {
		want := finding.Error
		if row[2] != "" {
			want = finding.Severity(strings.ToLower(row[2]))
		}
		for id := range strings.SplitSeq(row[1], "`, `") {
			if got := finding.ID(id).Severity(); got != want {
				t.Errorf("%s is declared as %s, and the manual says %s", id, got, want)
			}
		}
	}
}

func idsInTheTable() []string {
	var ids []string
	for _, id := range finding.IDs() {
		ids = append(ids, string(id))
	}
	return ids
}

// idsInTheManual reads the first column of the manual's tables of ids.
func idsInTheManual(t *testing.T) []string {
	page, err := os.ReadFile(testrig.Checkout("docs/scripting.md"))
	machinetest.Must(t, err)
	_, tables, _ := strings.Cut(string(page), "\n## Finding ids\n")
	var ids []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(tables, -1) {
		ids = append(ids, strings.Split(cell[1], "`, `")...)
	}
	slices.Sort(ids)
	return ids
}
