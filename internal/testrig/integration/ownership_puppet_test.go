//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// ownershipApply runs site.pp, caches its catalog as an agent would, and exits 2 after a change.
const ownershipApply = "puppet apply --detailed-exitcodes --color false --catalog_cache_terminus json site.pp"

func ownershipSandbox(t *testing.T, manifest string) *testrig.Sandbox {
	t.Helper()
	sandbox := testrig.NewSandbox(t)
	machinetest.Must(t, os.WriteFile(filepath.Join(sandbox.Dir, "site.pp"), []byte(manifest), 0o644))
	sandbox.Run("useradd --system --user-group pe-puppet; mkdir -p /etc/puppetlabs/puppet /srv/app").Exits(0)
	return sandbox
}

func TestOwnershipDiagnosesARealFight(t *testing.T) {
	sandbox := ownershipSandbox(t, machinetest.ReadFixture(t, "puppet/conflicts/01-file-vs-exec-define/site.pp"))
	sandbox.Run(ownershipApply + " >run1.log").Exits(2)
	sandbox.Run("cp /var/cache/puppet/state/last_run_report.yaml run1.yaml; " + ownershipApply + " >run2.log").Exits(2)
	for _, inputs := range []string{
		"", "--catalog /var/cache/puppet/client_data/catalog/node1.example.test.json",
		"--report run1.yaml --report /var/cache/puppet/state/last_run_report.yaml", "--log run1.log --log run2.log",
	} {
		sandbox.Run("nodetrust ownership conflicts --json "+inputs).Exits(1).Finds("ownership.conflict").
			Has("result.conflicts.#", "2").Has("result.conflicts.0.path", "/etc/puppetlabs/puppet/hiera.yaml").
			Has("result.conflicts.0.parties.0.value", "pe-puppet").Has("result.conflicts.0.parties.1.value", "root").
			Has("result.conflicts.0.refreshes", `["Exec[restart server]"]`)
	}
	sandbox.Run(commandFor(t, "owner changed 'root' to 'pe-puppet'")).
		Has("result.conflicts.0.parties.0.line", "11").
		Has("result.conflicts.0.parties.1.line", "3")
	sandbox.Run("nodetrust ownership fix --owner pe-puppet /etc/puppetlabs/puppet/hiera.yaml").
		Exits(1).
		Says("Exec[Set user/group of", "--force")
}

func TestOwnershipSeesOneFightInARecursiveChownFromAWorkingDirectory(t *testing.T) {
	sandbox := ownershipSandbox(t, `
		file { ['/srv/app/a', '/srv/app/b', '/srv/app/c']: ensure => file, owner => pe-puppet, group => pe-puppet }
		-> exec { 'take over': command => '/bin/chown -Rc root:root .', cwd => '/srv/app', logoutput => true }`)
	for range 3 {
		sandbox.Run(ownershipApply + " >>/srv/app.log").Exits(2)
	}
	for _, evidence := range []string{"", "--log /srv/app.log"} {
		sandbox.Run("nodetrust ownership conflicts --json "+evidence).Exits(1).Has("findings.#", "1").
			Has("findings.0.subject", "/srv/app").Has("result.conflicts.#", "2").
			Has("result.conflicts.0.paths", `["/srv/app/a","/srv/app/b","/srv/app/c"]`).
			Has("result.conflicts.0.parties.3.resource", "Exec[take over]")
	}
	sandbox.Run("nodetrust ownership conflicts").Exits(1).
		Says("a conflict over the owner and group of 3 paths there", "1 conflict;")
}

func TestOwnershipPredictsAFightWithPuppetsOwnSettings(t *testing.T) {
	sandbox := ownershipSandbox(t, `file { '/var/lib/puppet/ssl': mode => '0700' }`)
	for range 2 {
		sandbox.Run(ownershipApply).Exits(2).Says("mode changed '0771' to '0700'")
	}
	sandbox.Run("nodetrust ownership conflicts --json").Exits(1).Has("result.conflicts.#", "1").
		Has("result.conflicts.0.parties.1.resource", "Setting[ssldir]").
		Has("result.conflicts.0.parties.1.value", "0771")
}

func TestOwnershipFixAsAGuardedExec(t *testing.T) {
	sandbox := ownershipSandbox(t, `
		$fix = '/usr/local/bin/nodetrust ownership fix --recurse --owner pe-puppet --max-mode 0640 /srv/app'
		exec { 'fix the app': command => $fix, unless => "${fix} --check", logoutput => true }`)
	sandbox.Run("touch /srv/app/a; " + ownershipApply).Exits(2).Says("set owner /srv/app/a (from root to pe-puppet)")
	sandbox.Run(ownershipApply).Exits(0)
	sandbox.Run("stat -c '%U %a' /srv/app /srv/app/a").Exits(0).Says("pe-puppet 750\npe-puppet 640\n")
	sandbox.Run("nodetrust ownership conflicts --json").Exits(0).Has("findings", "[]")
	// What Puppet has just set up for itself must pass the profile.
	sandbox.Run("nodetrust ownership check --profile puppet --json").Exits(0).Finds()
}

func TestOwnershipFixLetsEyamlDecrypt(t *testing.T) {
	sandbox := ownershipSandbox(t, "")
	const (
		keys = " --pkcs7-private-key /etc/puppetlabs/puppet/keys/private_key.pkcs7.pem" +
			" --pkcs7-public-key /etc/puppetlabs/puppet/keys/public_key.pkcs7.pem"
		decrypt = "cd /; setpriv --clear-groups --reuid $u --regid $(id -g $u) " +
			"env HOME=/nonexistent eyaml decrypt -f /srv/app/secret" + keys
	)
	sandbox.Run(`
		mkdir -p /opt/puppetlabs/server; echo 2023.8.0 >/opt/puppetlabs/server/pe_version
		cat >/etc/puppetlabs/puppet/hiera.yaml <<-END
			version: 5
			hierarchy:
			- name: secrets
			  lookup_key: eyaml_lookup_key
			  options:
			    pkcs7_private_key: /etc/puppetlabs/puppet/keys/private_key.pkcs7.pem
			    pkcs7_public_key: /etc/puppetlabs/puppet/keys/public_key.pkcs7.pem
		END
		eyaml createkeys` + keys + `
		eyaml encrypt -o string -s open-sesame` + keys + ` >/srv/app/secret
		chmod 700 /etc/puppetlabs/puppet/keys`).Exits(0)
	sandbox.Run("u=pe-puppet; ! { " + decrypt + "; }").Exits(0).Says("Permission denied")

	report := sandbox.Run("nodetrust ownership check --profile puppet-enterprise --json").
		Exits(1).
		Finds("ownership.unreadable")
	findings, err := testrig.Findings(report.Stdout)
	machinetest.Must(t, err)
	for _, f := range findings {
		sandbox.Run(f.Fix).Exits(0)
	}
	sandbox.Run("u=pe-puppet; " + decrypt).Exits(0).Says("open-sesame")
	sandbox.Run("u=nobody; ! { " + decrypt + "; }").Exits(0).Says("Permission denied")
	sandbox.Run("nodetrust ownership check --profile puppet-enterprise").Exits(0)
	sandbox.Run("getfacl /etc/puppetlabs/puppet/keys").
		Exits(0).
		Says("user:pe-puppet:--x\ngroup::---\nmask::--x\nother::---")
}
