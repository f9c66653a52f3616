//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// What Salt printed for the fixture keys a and b.
const (
	saltFingerprintA = "27:1a:a7:39:b4:9e:08:1e:c3:b7:f3:a7:53:5c:f4:cc:1a:d4:b8:d2:ba:ce:d6:de:90:d6:4b:74:30:27:9d:70"
	saltFingerprintB = "de:09:31:73:7f:14:0e:03:4e:31:78:6e:48:cc:2b:e9:9b:9b:58:9f:9d:46:8c:5f:38:45:e6:54:98:3a:5a:7b"
)

func keyFixture(t *testing.T, name string) string {
	t.Helper()
	return machinetest.ReadFixture(t, "keys/"+name)
}

func TestTheTwoDirectoryWindowsMinion(t *testing.T) {
	const conf, active = "ProgramData/Salt Project/Salt/conf/", `C:\ProgramData\Salt Project\Salt\conf\pki\minion`
	wine := testrig.NewWine(t)
	machinetest.Write(t, wine.DriveC, machinetest.Files{
		"salt/conf/minion":                "master: 127.0.0.1\r\nroot_dir: c:\\salt\r\npki_dir: /conf/pki/minion\r\n",
		"salt/conf/pki/minion/minion.pem": keyFixture(t, "a-private-pkcs1.pem"),
		"salt/conf/pki/minion/minion.pub": keyFixture(t, "a-no-final-newline.pub"),
		conf + "minion":                   "master: 127.0.0.1\r\n",
		conf + "pki/minion/minion.pem":    keyFixture(t, "b-private-pkcs1.pem"),
		conf + "pki/minion/minion.pub":    keyFixture(t, "b-lf.pub"),
	})
	// read-only, as Salt leaves it
	machinetest.Must(t, os.Chmod(filepath.Join(wine.DriveC, conf, "pki/minion/minion.pem"), 0o400))
	wine.Nodetrust("", "pki", "locate", "--active").Exits(0).Says(`c:\salt\conf\pki\minion`)

	wine.SetRegistry(`SOFTWARE\Salt Project\Salt`, "root_dir", "REG_EXPAND_SZ", `%ProgramData%\Salt Project\Salt`)
	wine.SetRegistry(`SYSTEM\CurrentControlSet\Services\salt-minion\Parameters`, "AppParameters", "REG_EXPAND_SZ",
		`-c "C:\ProgramData\Salt Project\Salt\conf" -l quiet`)
	wine.Nodetrust("", "pki", "locate", "--json").Exits(1).Finds("salt.pki.split").
		Has("result.dirs.0.path", active).Has("result.dirs.0.active", "true").
		Has("result.dirs.0.fingerprint", saltFingerprintB).
		Has("result.dirs.1.active", "false").Has("result.dirs.1.fingerprint", saltFingerprintA).
		Has("findings.0.fix", "nodetrust pki reconcile --fingerprint '"+saltFingerprintA+"'").
		Says("registry", "the service's -c")

	wine.Nodetrust("", "pki", "reconcile", "--fingerprint", saltFingerprintA, "--check").Exits(1)
	wine.Nodetrust("", "pki", "reconcile", "--fingerprint", saltFingerprintA).Exits(0).
		Says("Restart-Service salt-minion")
	wine.Nodetrust("", "pki", "reconcile", "--fingerprint", saltFingerprintA, "--check").Exits(0)
	wine.Nodetrust("", "pki", "audit", "--json").Exits(0).Finds().Has("result.dirs.0.fingerprint", saltFingerprintA)
	wine.Nodetrust("", "key", "fingerprint", active+`\nodetrust-backup\minion.pem.*`).Exits(0).Says(saltFingerprintB)
}

func TestSeedingWindowsBeforeSaltIsInstalled(t *testing.T) {
	wine := testrig.NewWine(t)
	for _, changed := range []string{"true", "false"} {
		wine.Nodetrust(keyFixture(t, "a-private-pkcs1-crlf.pem"), "pki", "seed", "--key-file", "-", "--id", "web1",
			"--json").Exits(0).Has("changed", changed)
	}
	wine.Nodetrust("", "pki", "audit", "--json").Exits(0).Finds().Has("result.dirs.0.id", "web1").
		Has("result.dirs.0.path", `C:\ProgramData\Salt Project\Salt\conf\pki\minion`).
		Has("result.dirs.0.fingerprint", saltFingerprintA)
	wine.Nodetrust("", "pki", "locate", "--config-dir", `C:\Salt Project" --active`).Exits(2).Says("final backslash")
	wine.Nodetrust("", "pki", "reset", "--tool", "salt", "--yes").Exits(0)
	wine.Nodetrust("", "pki", "locate", "--json").Exits(0).Has("result.dirs.0.fingerprint", "")
}
