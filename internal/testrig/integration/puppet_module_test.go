//go:build integration

package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// A sandbox has a loopback of its own, so there the test binary serves as Conjur, for a bounded time.
func init() {
	if address := os.Getenv("NODETRUST_AS_CONJUR"); address != "" {
		if listener, err := net.Listen("tcp", address); err == nil {
			go func() { _ = http.Serve(listener, conjurtest.NewHandler()) }()
			time.Sleep(3 * time.Minute)
		}
		os.Exit(1)
	}
}

func moduleSandbox(t *testing.T) *testrig.Sandbox {
	sandbox := testrig.NewSandbox(t)
	sandbox.Run("mv /usr/local/bin/nodetrust /usr/bin/; cp -r '" + testrig.Checkout("scripts/puppet") +
		"' modules; cp '" + os.Args[0] + "' conjur").Exits(0)
	return sandbox
}

// binaryToInstall leaves the sandbox with no nodetrust, but with one in /srv/files and in a package.
const binaryToInstall = `
	mkdir -p /srv/files package/DEBIAN package/usr/bin
	cp /usr/bin/nodetrust package/usr/bin/; mv /usr/bin/nodetrust /srv/files/; chmod 644 /srv/files/nodetrust
	printf '%s\n' 'Package: nodetrust' 'Version: 1' 'Architecture: all' 'Maintainer: none' 'Description: none' \
		>package/DEBIAN/control
	chmod -R a+rX package; dpkg-deb -Znone --build package /srv/files/nodetrust.deb`

const installFromSource = `class { 'nodetrust':
	source => '/srv/files/nodetrust', checksum => file('/srv/files/nodetrust').sha256.upcase }`

const installFromPackage = `class { 'nodetrust':
	package => 'nodetrust', package_source => '/srv/files/nodetrust.deb', package_provider => 'dpkg',
	timer => '15m' }`

const puppetApply = `puppet apply --modulepath "$PWD/modules" --detailed-exitcodes --color false `

func TestThePuppetModuleTakesABareNodeToASilentSecondRun(t *testing.T) {
	const apiKey = "3sz4h5agfjkj1m1y214szhkhag3qj24exqee53x4h5rrnr7nergx9y"
	privateKey := keyFixture(t, "a-private-pkcs1.pem")
	for _, c := range []struct{ parameter, secret, install string }{
		{"token", conjurtest.Token, installFromSource},
		{"api_key", apiKey, installFromPackage},
	} {
		t.Run(c.parameter, func(t *testing.T) {
			t.Parallel()
			sandbox := moduleSandbox(t)
			// The class comes last, so that only the module's own ordering installs the binary in time.
			machinetest.Write(t, sandbox.Dir, machinetest.Files{"site.pp": fmt.Sprintf(`
				nodetrust::conjur_identity { 'web/node 1':
					host_id => 'web/node-01', url => 'http://127.0.0.1:8080',
					account => 'acme', %s => Sensitive('%s') }
				nodetrust::salt_key { 'web1': private_key => Sensitive('%s') }
				nodetrust::ownership_policy { 'app keys':
					rules => [{ path => '/srv/key', owner => 'daemon', mode => '0600' }] }
				Exec['nodetrust pki seed web1'] -> file { '/srv/after': ensure => file }
				Exec <| title == 'nodetrust pki seed web1' |> { onlyif => '/usr/bin/test -d /srv' }
				%s`, c.parameter, c.secret, privateKey, c.install)})
			sandbox.Run("echo key >/srv/key;" + binaryToInstall).Exits(0)
			const state = "cat /etc/conjur.* /etc/salt/minion_id /etc/puppet/nodetrust-* 2>/dev/null || true; " +
				"stat -c '%U %a' /srv/key; command -v nodetrust || true"
			// The trace has the arguments and the environment of every process.
			apply := func(flags string) testrig.Result {
				result := sandbox.Run(`
					NODETRUST_AS_CONJUR=127.0.0.1:8080 ./conjur & trap "kill $!" EXIT
					code=0; strace -f --seccomp-bpf -e trace=execve -v -s 10000 -o trace \
						` + puppetApply + `--debug --show_diff site.pp ` + flags + ` || code=$?
					cat trace /var/cache/puppet/state/last_run_report.yaml; exit $code`).Says("resource_statuses")
				for _, secret := range []string{c.secret, strings.Split(privateKey, "\n")[3]} {
					if strings.Contains(result.Stdout+result.Stderr, secret) {
						t.Fatalf("a secret reached the log, the report or a process's start: %s", result)
					}
				}
				return result
			}
			before := sandbox.Run(state).Stdout
			apply("--noop").Exits(0).Says("noop_pending: true")
			if after := sandbox.Run(state).Stdout; after != before {
				t.Errorf("--noop changed %q to %q", before, after)
			}
			apply("").Exits(2).Says(`"pki", "seed", "--key-file=-"`)
			sandbox.Run(state+"; nodetrust pki locate --role minion").Exits(0).
				Says("login host/web/node-01", "daemon 600", saltFingerprintA)

			sandbox.Run("nodetrust timer status --json").
				Has("result.every", map[string]string{installFromPackage: "15m"}[c.install])

			second := sandbox.Run(puppetApply + "site.pp").Exits(0)
			if said := sandboxNoise.ReplaceAllString(second.Stdout+second.Stderr, ""); !silentRun.MatchString(said) {
				t.Errorf("the second run is not silent:\n%s", said)
			}
		})
	}
}

// sandboxNoise is what Puppet says of a sandbox, which has no address, even with an empty manifest.
var sandboxNoise = regexp.MustCompile(`(Error: Facter: .* /proc/1/environ|Warning: .* serverip6 fact)\n`)

var silentRun = regexp.MustCompile(`^Notice: Compiled catalog .*\nNotice: Applied catalog .*\n$`)

func TestThePuppetModuleKeepsABinaryWhenTheSourceHasAnotherChecksum(t *testing.T) {
	t.Parallel()
	sandbox := moduleSandbox(t)
	machinetest.Write(t, sandbox.Dir, machinetest.Files{"site.pp": `
		class { 'nodetrust': source => '/etc/passwd', checksum => sha256('other') }
		nodetrust::salt_key { 'web1': private_key => Sensitive('key') }`})
	sandbox.Run(puppetApply+"site.pp 2>&1").Exits(4).
		Says("did not match desired checksum", "Skipping because of failed dependencies")
	sandbox.Run("nodetrust --version").Exits(0)
}

func TestThePuppetFacts(t *testing.T) {
	t.Parallel()
	sandbox := moduleSandbox(t)
	sandbox.Run(`
		mkdir -p /etc/salt/pki/minion facts /var/lib/puppet/ssl/certs; : >/etc/salt/pki/minion/minion.pem
		cd /var/lib/puppet/ssl/certs
		for certificate in ca:900 node1.example.test:90; do
			openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj "/CN=${certificate%:*}" \
				-days "${certificate#*:}" -out "${certificate%:*}.pem"
		done
		cd "$OLDPWD"
		for suffix in txt json; do
			nodetrust doctor --only pki.salt --format facts --out facts/nodetrust.$suffix || true
		done
		facter --external-dir "$PWD/facts" --json nodetrust_status nodetrust`).Exits(0).
		Has("nodetrust_status", "failed").Has("nodetrust.errors.0", "salt.key.unreadable")
	sandbox.Run(`facter --custom-dir "$PWD/modules/nodetrust/lib/facter" --json nodetrust`).Exits(0).
		Has("nodetrust.components.1", "salt-minion").
		Has("nodetrust.soonest_expiry.path", "/var/lib/puppet/ssl/certs/node1.example.test.pem")
}
