package ownership_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// manyFinds has a File for each Exec, whose command has the number of that File.
func manyFinds(n int, command string) ownership.Evidence {
	var resources []string
	for i := range n {
		resources = append(resources, exec(fmt.Sprint("own ", i), fmt.Sprintf(command, i)),
			resource("File", fmt.Sprintf("/srv/App%d/file%[1]d.pem", i), `"ensure":"file","owner":"deploy"`))
	}
	return catalogOf(resources...)
}

func TestEachOfManyFindsMeetsItsOwnFile(t *testing.T) {
	const n, chown = 120, " -exec chown root {} +"
	m := machinetest.Linux(t, accounts)
	for _, command := range []string{
		"find /srv -name file%d.pem" + chown,
		"find /srv -type f -iname 'FILE%d.*'" + chown,
		"find /srv -name '*.pem' -path '*/App%d/*'" + chown,
		"find /srv -name '[f]ile%d.pem'" + chown,
		`find /srv \( -name 'x%[1]d' -o -name 'file%[1]d.pem' \)` + chown,
		"find /srv -name .git -prune -o -name file%d.pem" + chown,
		"find /srv ! -name other -name 'fil?%d.pem'" + chown,
		"cd /srv && find . -path './App%d/*'" + chown,
		"find /srv/* -name file%d.pem" + chown,
		"find /srv -name App%d -exec chown -R root {} +",
		"find /srv -name file%d.pem | xargs chown root",
		"chown root /srv/*/file%d.pem",
	} {
		diagnosis, _, err := ownership.Conflicts(m, manyFinds(n, command))
		machinetest.Must(t, err)
		if len(diagnosis.Conflicts) != n {
			t.Errorf("%s: got %d conflicts, want %d", command, len(diagnosis.Conflicts), n)
		}
	}
}

func TestACatalogWhoseFindsAllMeetIsRefused(t *testing.T) {
	evidence := manyFinds(7000, "find /srv ! -user %d -exec chown deploy {} +")
	if _, _, err := ownership.Conflicts(machinetest.Linux(t, accounts), evidence); !errors.Is(err, limit.ErrExceeded) {
		t.Errorf("got %v", err)
	}
}
