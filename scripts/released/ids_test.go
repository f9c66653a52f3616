package released

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

func TestFindingIDs(t *testing.T) { keepsPromises(t, "finding-ids.txt", findingIDs(t)) }

// findingIDs reads the first column of the manual's tables of ids.
func findingIDs(t *testing.T) []string {
	page, err := os.ReadFile(testrig.Checkout("docs/scripting.md"))
	machinetest.Must(t, err)
	_, tables, _ := strings.Cut(string(page), "\n## Finding ids\n")
	var ids []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(tables, -1) {
		ids = append(ids, strings.Split(cell[1], "`, `")...)
	}
	return ids
}
