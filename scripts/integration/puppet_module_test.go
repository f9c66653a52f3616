//go:build integration

package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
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

func TestThePuppetModule(t *testing.T) {
	const apiKey = "3sz4h5agfjkj1m1y214szhkhag3qj24exqee53x4h5rrnr7nergx9y"
	privateKey := keyFixture(t, "a-private-pkcs1.pem")
	for name, secret := range map[string]string{"token": conjurtest.Token, "api_key": apiKey} {
		t.Run(name, func(t *testing.T) {
			sandbox := moduleSandbox(t)
			machinetest.Write(t, sandbox.Dir, machinetest.Files{"site.pp": fmt.Sprintf(`
				nodetrust::conjur_identity { 'web/node 1':
					host_id => 'web/node-01', url => 'http://127.0.0.1:8080',
					account => 'acme', %s => Sensitive('%s') }
				nodetrust::salt_key { 'web1': private_key => Sensitive('%s') }
				nodetrust::ownership_policy { 'app keys':
					rules => [{ path => '/srv/key', owner => 'daemon', mode => '0600' }] }
				notice("fact: ${facts['nodetrust']['components']}")`, name, secret, privateKey)})
			sandbox.Run("echo key >/srv/key").Exits(0)
			const state = "cat /etc/conjur.* /etc/salt/minion_id /etc/puppet/nodetrust-* 2>/dev/null || true; stat " +
				"-c '%U %a' /srv/key"
			apply := func(flags string) testrig.Result {
				result := sandbox.Run(`
					NODETRUST_AS_CONJUR=127.0.0.1:8080 ./conjur & trap "kill $!" EXIT
					code=0; puppet apply --modulepath "$PWD/modules" --detailed-exitcodes --debug \
						--show_diff --color false site.pp ` + flags + ` || code=$?
					cat /var/cache/puppet/state/last_run_report.yaml; exit $code`).Says("resource_statuses")
				for _, secret := range []string{secret, strings.Split(privateKey, "\n")[3]} {
					if strings.Contains(result.Stdout+result.Stderr, secret) {
						t.Fatalf("a secret reached the log or the report: %s", result)
					}
				}
				return result
			}
			before := sandbox.Run(state).Stdout
			apply("--noop").Exits(0).Says("noop_pending: true")
			if after := sandbox.Run(state).Stdout; after != before {
				t.Errorf("--noop changed %q to %q", before, after)
			}
			apply("").Exits(2)
			sandbox.Run(state+"; nodetrust pki locate --role minion").Exits(0).
				Says("login host/web/node-01", "daemon 600", saltFingerprintA)
			apply("").Exits(0).Says("fact: [conjur, puppet-agent, salt-minion]")
		})
	}
}

func TestTheTaskAndTheExternalFacts(t *testing.T) {
	sandbox := moduleSandbox(t)
	const task = `echo '{"only": ["pki.salt"], "_task": "nodetrust::doctor"}' | modules/nodetrust/tasks/doctor.rb`
	sandbox.Run(task).Exits(0).Has("ok", "true").Has("result.checks.1.status", "skipped")
	sandbox.Run("mkdir -p /etc/salt/pki/minion; : >/etc/salt/pki/minion/minion.pem; "+task).Exits(1).
		Has("_error.kind", "nodetrust/fault")
	sandbox.Run(`
		mkdir facts
		for suffix in txt json; do
			nodetrust doctor --only pki.salt --format facts --out facts/nodetrust.$suffix || true
		done
		facter --external-dir "$PWD/facts" --json nodetrust_status nodetrust`).Exits(0).
		Has("nodetrust_status", "failed").Has("nodetrust.errors.0", "salt.key.unreadable")
}
