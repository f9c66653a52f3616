//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// Wine keeps no DACL. It makes one up from the Unix mode, and turns one that is set back into a mode.
func TestOwnershipUnderWine(t *testing.T) {
	wine := testrig.NewWine(t)
	machinetest.Write(t,
		wine.DriveC, machinetest.Files{"salt/conf/minion": "id: web1\n", "salt/conf/pki/minion/minion.pem": "key"})
	const key = `c:\SALT\conf\pki\minion\minion.pem`
	wine.Nodetrust("", "ownership", "check", "--json").
		Exits(1).
		Finds("ownership.exposed").
		Has("result.profiles", `["salt-minion"]`)
	wine.Nodetrust("", "ownership", "check", "--json", "--readable-by", `NT AUTHORITY\SYSTEM`, key).Exits(0)
	wine.Nodetrust("", "ownership", "check", "--json", "--owner", `BUILTIN\Guests`, key).
		Exits(1).
		Finds("ownership.owner")
	wine.Nodetrust("", "ownership", "check", "--owner", "no-such-account", key).Exits(2)
	wine.Nodetrust("", "ownership", "check", "--mode", "0600", key).Exits(2).Says("no mode")

	// Wine adds the directory's entries even to a protected DACL. That must not pass for a repair.
	wine.Nodetrust("", "ownership", "fix").Exits(3).Says("did not keep the change")
	machinetest.Must(t, os.Chmod(filepath.Join(wine.DriveC, "salt/conf/pki/minion"), 0o700))
	wine.Nodetrust("", "ownership", "fix", "--json").Exits(0).Has("result.changes.0.action", "set-acl")
	wine.Nodetrust("", "ownership", "fix", "--check").Exits(0)
	if info, err := os.Stat(filepath.Join(wine.DriveC, "salt/conf/pki/minion/minion.pem")); err != nil ||
		info.Mode()&0o007 != 0 {
		t.Errorf("the DACL did not reach the file: %v, %v", info, err)
	}

	catalog := machinetest.ReadFixture(t, "puppet/conflicts/04-exec-chown-recursive-parent/catalog.json")
	wine.Nodetrust(catalog, "ownership", "conflicts", "--catalog", "-", "--json").Exits(1).
		Has("result.conflicts.0.path", "/etc/puppetlabs/puppet/keys/private_key.pkcs7.pem")
}
