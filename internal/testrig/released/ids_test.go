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

// An id that is declared but stands under no topic would be missing from both lists.
func TestTheTableHoldsEveryID(t *testing.T) {
	source, err := os.ReadFile(testrig.Checkout("internal/finding/ids.go"))
	machinetest.Must(t, err)
	var declared []string
	for _, match := range regexp.MustCompile(` ID = "(.+)"`).FindAllStringSubmatch(string(source), -1) {
		declared = append(declared, match[1])
	}
	slices.Sort(declared)
	if diff := cmp.Diff(declared, idsInTheTable()); diff != "" {
		t.Errorf("ids (-declared +table):\n%s", diff)
	}
}

func idsInTheTable() []string {
	var ids []string
	for _, topic := range finding.Topics {
		for _, id := range topic.IDs {
			ids = append(ids, string(id))
		}
	}
	slices.Sort(ids)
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
