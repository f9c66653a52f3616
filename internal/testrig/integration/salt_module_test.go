//go:build integration

package integration

import (
	"runtime"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// publishForSalt puts the host's own binary on the file server, named and listed as in a release.
const publishForSalt = `
	mkdir /srv/salt/nodetrust/files; cd /srv/salt/nodetrust/files
	cp /usr/local/bin/nodetrust nodetrust_1.2.3_linux_` + runtime.GOARCH + `
	echo package >nodetrust_1.2.3_linux_` + runtime.GOARCH + `.deb
	sha256sum $(ls -r) >SHA256SUMS`

const exposeMinionKey = "chmod 644 /etc/salt/pki/minion/minion.pem"

// echoArguments stands in for the binary, to show what reaches it.
const echoArguments = `#!/bin/sh
IFS='|'; printf '{"ok": true, "arguments": "%s"}' "$*"`

// fingerprintOfDigits is a number in base 60 to Salt's YAML.
var fingerprintOfDigits = "97" + strings.Repeat(":00:59:07", 10) + ":10"

func TestTheSaltModuleOnARealMaster(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	hub.ServeSaltFiles()
	hub.Run(publishForSalt).Exits(0)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt, `nodetrust: {version: "1.2.3"}`)
	web1.Run("rm /usr/local/bin/nodetrust").Exits(0)
	const salt = "salt --out json --timeout 120 web1 "
	hub.Run(salt + "saltutil.sync_all").Exits(0)

	hub.Run(salt + "nodetrust.doctor").Says("nodetrust is not installed")
	hub.Run(salt + "state.apply nodetrust").Exits(0)
	hub.Run(salt+"nodetrust.doctor live=True list=True timeout=60").Exits(0).
		Has("web1.ok", "true").Has("web1.result.asked", "live")

	const withTimer = salt + "state.apply nodetrust pillar='{nodetrust: {timer: 1h}}'"
	hub.Run(withTimer).Exits(0).Says("about every 1h")
	hub.Run(withTimer).Exits(0).Says("unless condition is true")
	hub.Run(strings.Replace(withTimer, "1h", "False", 1)).Exits(0).Says("stop nodetrust-repair")

	web1.Run(exposeMinionKey).Exits(0)
	hub.Run(salt+"nodetrust.doctor").Exits(0).Has("web1.ok", "false").Has("web1.host", "web1")
	hub.Run(salt+"nodetrust.repair").Exits(0).Has("web1.changed", "true")

	// The minion's host is now also a master, on which a key waits.
	web1.Write("/etc/salt/pki/master/minions_pre/new", keyFixture(t, "a-lf.pub"))
	web1.Write("/root/hosts.csv", "new,"+saltFingerprintA)
	hub.Run(salt + "state.single nodetrust.accepted name=hosts from=/root/hosts.csv").Exits(0).Says("new: accepted")
	hub.Run(salt+"nodetrust.prune unseen_for=30d").Exits(0).Has("web1.result.hosts.0.status", "no-evidence")
	hub.Run(salt+"nodetrust.renew expiring=True").Exits(1).Has("web1.command", "pki renew") // It is no CA.

	// What the formula has installed wins over a package's binary.
	web1.Run("mv /usr/local/bin/nodetrust /usr/bin/").Exits(0)
	web1.Write("/usr/local/bin/nodetrust", echoArguments)
	web1.Run("chmod 755 /usr/local/bin/nodetrust").Exits(0)
	hub.Run(salt+"nodetrust.repair fingerprint="+fingerprintOfDigits+" only='[a; id, $HOME]' live=False").Exits(0).
		Says("|--fingerprint="+fingerprintOfDigits, "|--only=a; id|--only=$HOME")
	hub.Run(salt + "nodetrust.doctor salt_version=3006.30").Says("Salt read salt_version as 3006.3 and not as text")
	hub.Run(salt + "nodetrust.doctor out=/etc/shadow").Says("nodetrust.doctor has no argument out")

	web1.Run("echo older >/usr/local/bin/nodetrust").Exits(0)
	hub.Run(salt + `state.apply nodetrust pillar='{nodetrust: {checksum: ` + strings.Repeat("ab", 32) + `}}'`).Exits(1).
		Says("was not installed: its SHA-256 is")
	web1.Run("grep -x older /usr/local/bin/nodetrust").Exits(0)
}

func TestTheSaltFormulaAndStateOnEveryRelease(t *testing.T) {
	t.Parallel()
	const (
		binary   = "local.file_|-nodetrust-binary_|-/opt/bin/nodetrust_|-managed."
		identity = "local.nodetrust_|-identity_|-identity_|-repaired."
	)
	for _, release := range hosts.SaltReleases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			web1 := hosts.NewNetwork(t).Host("web1")
			web1.InstallSalt(release, "minion")
			web1.Write("/etc/salt/minion.d/test.conf", `{id: web1, master: web1.example.test, file_client: local,
  enable_fqdns_grains: False, enable_gpu_grains: False, nodetrust: {version: "1.2.3", binary: /opt/bin/nodetrust}}`)
			web1.ServeSaltFiles()
			web1.Run(publishForSalt + "; nodetrust key generate --dir /etc/salt/pki/minion").Exits(0)
			web1.Write("/srv/salt/top.sls", "base: {web1: [nodetrust, identity]}")
			web1.Write("/srv/salt/identity.sls",
				"identity: {nodetrust.repaired: [skip: [service], require: [nodetrust-binary]]}")
			const apply = "salt-call --out json state.apply"

			web1.Run(apply).Exits(0).Has(binary+"changes.mode", "0755").Has(identity+"changes", "{}")
			web1.Run(exposeMinionKey).Exits(0)
			web1.Run(apply+" test=True").Exits(0).Has(binary+"result", "true").Has(binary+"changes", "{}").
				Has(identity+"result", "null").Has(identity+"changes.changes.0.path", "/etc/salt/pki/minion/minion.pem")
			web1.Run(apply).Exits(0).Has(binary+"changes", "{}").
				Has(identity+"result", "true").Has(identity+"changes.run", "2") // The first made the key.
		})
	}
}
