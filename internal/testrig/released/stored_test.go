package released

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// What the samples in fixtures/stored hold. The export's test is in identity/access.
const (
	appliance      = "https://conjur.example.test:8443"
	login          = "host/web/node-01"
	oldKey, newKey = "1oldinventedkey", "2newinventedkey"
)

func storedDisk(t *testing.T) string {
	return machinetest.Disk(t, machinetest.Snapshot(t, machinetest.Fixture("stored/disk")))
}

func TestEveryRuleOfAVersion1PolicyStillApplies(t *testing.T) {
	machinetest.NeedUnix(t)
	root := machinetest.Disk(t, machinetest.Files{
		"etc/passwd": "app:x:54321:54321::/:\n", "etc/group": "app:x:54321:\n",
		"srv/app/sound.conf": "", "srv/app/open.conf": "", "srv/app/closed/": "", "srv/app/private_tls.pem": "",
		"srv/owned": "", "srv/shared": "",
	})
	for path, mode := range map[string]os.FileMode{
		"srv/app/sound.conf": 0o640, "srv/app/open.conf": 0o666, "srv/app/closed": 0o700, "srv/shared": 0o600,
	} {
		machinetest.Must(t, os.Chmod(filepath.Join(root, path), mode))
	}
	policy := machinetest.Fixture("stored/policy-v1.yaml")
	report := nodetrust(t, "ownership", "check", "--root", root, "--policy", policy, "--json").Exits(1)
	findings, err := testrig.Findings(report.Stdout)
	machinetest.Must(t, err)
	var got []string
	for _, f := range findings {
		got = append(got, string(f.ID)+" "+f.Subject)
	}
	want := []string{
		"ownership.exposed /srv/app/private_tls.pem", "ownership.group /srv/owned", "ownership.missing /srv/missing",
		"ownership.mode /srv/app/closed", "ownership.mode /srv/app/open.conf", "ownership.owner /srv/owned",
		"ownership.unreadable /srv/shared",
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}

func TestAStoredNetrcStillOpens(t *testing.T) {
	root := storedDisk(t)
	nodetrust(t, "identity", "list", "--root", root, "--json").Exits(0).Has("result.entries.#", "2").
		Has("result.entries.0.login", login).Has("result.entries.1.login", "host/db/node-02")
	for url, key := range map[string]string{appliance: newKey, "https://other.example.test/api": "3otherinventedkey"} {
		nodetrust(t, "identity", "find", "--root", root, "--url", url, "--field", "key").Exits(0).Says(key)
	}
}

func TestANetrcBackupStillOpensAndGoesWithItsIdentity(t *testing.T) {
	const backup = "/etc/nodetrust-backup/conjur.identity.34c5dc12855d.bak"
	root := storedDisk(t)
	nodetrust(t, "identity", "find", "--root", root, "--url", appliance, "--netrc", backup, "--field", "key").
		Exits(0).Says(oldKey)
	nodetrust(t, "identity", "delete", "--root", root, "--url", appliance).Exits(0)
	if _, stays := machinetest.Snapshot(t, root)[backup[1:]]; stays {
		t.Error("identity delete did not know the backup")
	}
}

func TestAKeyBackupStillRestoresAndGoesWithItsKey(t *testing.T) {
	const dir = "etc/salt/pki/minion/"
	const private = "nodetrust-backup/minion.pem.f7c334301f51.bak"
	const public = "nodetrust-backup/minion.pub.cb1e803880d8.bak"
	root := storedDisk(t)
	before := machinetest.Snapshot(t, root)
	nodetrust(t, "pki", "seed", "--root", root, "--key-file", filepath.Join(root, dir, private), "--force").Exits(0)
	after := machinetest.Snapshot(t, root)
	if after[dir+"minion.pem"] != before[dir+private] || after[dir+"minion.pub"] != before[dir+public] {
		t.Error("the restored pair is not the one that was backed up")
	}
	replaced := before[dir+"minion.pem"]
	hash := sha256.Sum256([]byte(replaced))
	if name := fmt.Sprintf("nodetrust-backup/minion.pem.%x.bak", hash[:6]); after[dir+name] != replaced {
		t.Errorf("the replaced key is not in %s", name)
	}
	nodetrust(t, "pki", "reset", "--root", root, "--tool", "salt", "--yes").Exits(0)
	for path := range machinetest.Snapshot(t, root) {
		if strings.HasPrefix(path, dir) {
			t.Errorf("pki reset left %s", path)
		}
	}
}

func TestAStoredVaultStillOpensAndItsBackupsGoWithIt(t *testing.T) {
	for _, clientName := range []string{"conjur-puppet", "conjur-api-go"} {
		vault, m := &machinetest.Vault{}, machinetest.Windows(t, nil)
		sample := machinetest.ReadFixture(t, "stored/vault-"+clientName+".json")
		machinetest.Must(t, json.Unmarshal([]byte(sample), &vault.Entries))
		m.Vault = vault
		client, err := identity.ParseClient(clientName)
		machinetest.Must(t, err)
		options := identity.Options{URL: appliance, Account: "acme", Store: identity.Vault}
		options.Clients = []identity.Client{client}
		finds := func(key string) {
			match, err := identity.Find(m, options)
			if want := (identity.Identity{Login: login, Key: key}); err != nil || match.Identity != want {
				t.Errorf("%s: found %+v (%v), want %+v", clientName, match, err, want)
			}
		}
		finds(newKey)

		m.Vault = restoreBackups(t, vault)
		finds(oldKey)

		m.Vault = vault
		if _, err := identity.Delete(m, options); err != nil || len(vault.Entries) > 0 {
			t.Errorf("%s: delete left %v (%v)", clientName, vault.Entries, err)
		}
	}
}

// restoreBackups returns a copy of the vault in which each backup has taken its original's place.
func restoreBackups(t *testing.T, vault *machinetest.Vault) machine.Vault {
	restored := &machinetest.Vault{Entries: slices.Clone(vault.Entries)}
	for _, entry := range vault.Entries {
		if target, isBackup := strings.CutPrefix(entry.Target, "nodetrust-backup:"); isBackup {
			entry.Target = target
			machinetest.Must(t, restored.Write(entry))
		}
	}
	return restored
}

func TestAVersion1JournalIsStillTakenBack(t *testing.T) {
	machinetest.NeedRoot(t) // the journal records root as the owner
	const master = "etc/salt/pki/master/"
	root := machinetest.Disk(t, machinetest.Snapshot(t, machinetest.Fixture("stored/repaired")))
	backups, err := filepath.Glob(filepath.Join(root, master, "nodetrust-backup", "*"))
	machinetest.Must(t, err)
	for _, backup := range backups {
		machinetest.Must(t, os.Chmod(backup, 0o600)) // git does not keep this mode
	}
	nodetrust(t, "history", "--root", root, "--json").Exits(0).Has("result.runs.0.repaired.0.subject", "web1")
	nodetrust(t, "undo", "--root", root).Exits(0)
	want := machinetest.Files{
		"minions/web1":        machinetest.ReadFixture(t, "keys/b-lf.pub"),
		"minions_denied/web1": machinetest.ReadFixture(t, "keys/a-lf.pub"),
	}
	if diff := cmp.Diff(want, machinetest.Snapshot(t, filepath.Join(root, master))); diff != "" {
		t.Error(diff)
	}
}
