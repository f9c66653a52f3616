//go:build integration

package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

const transcripts = "internal/testrig/integration/testdata/transcripts/"

// commonOutages make each outage on real hosts, by the file that holds its transcript.
var commonOutages = map[string]func(t *testing.T) []*hosts.Host{
	"README.md": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
		replaceMasterKey(hub)
		restartUntil(web1, masterKeyRefused)
		return []*hosts.Host{hub, web1}
	},
	"docs/walkthrough.md": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		hub.AcceptedSaltMinion("web1", hosts.NewestSalt).Destroy()
		web1 := hub.SaltMinion("web1", hosts.NewestSalt)
		restartUntil(web1, keyRejected)
		web1.WaitUntil("! systemctl is-active salt-minion")
		return []*hosts.Host{hub, web1}
	},
	transcripts + "salt-key-is-pending.txt": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		web1 := hub.SaltMinion("web1", hosts.NewestSalt)
		restartUntil(web1, "The Salt Master has cached the public key")
		return []*hosts.Host{hub, web1}
	},
	transcripts + "salt-master-is-down.txt": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
		hub.Run("systemctl stop salt-master").Exits(0)
		return []*hosts.Host{hub, web1}
	},
	transcripts + "salt-has-two-key-directories.txt": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
		web1.Run("systemctl stop salt-minion; mkdir /var/lib/salt; mv /etc/salt/pki /var/lib/salt/").Exits(0)
		restartUntil(web1, keyRejected)
		web1.WaitUntil("! systemctl is-active salt-minion")
		return []*hosts.Host{hub, web1}
	},
	transcripts + "salt-master-cannot-write-its-keys.txt": func(t *testing.T) []*hosts.Host {
		hub := hosts.SharedSaltMaster(t)
		hub.Run("chown root: " + masterKeys + "/minions_pre").Exits(0)
		return []*hosts.Host{hub}
	},
	transcripts + "puppet-request-is-not-signed.txt": func(t *testing.T) []*hosts.Host {
		ca := hosts.PuppetServer(t)
		web1 := idleAgent(ca, "web1")
		web1.RunPuppet().Exits(1).Says("has not been signed yet")
		return []*hosts.Host{ca, web1}
	},
	transcripts + "puppet-agent-was-rebuilt.txt": func(t *testing.T) []*hosts.Host {
		ca := hosts.PuppetServer(t)
		enrolledAgent(ca, "web1").Destroy()
		web1 := idleAgent(ca, "web1")
		web1.RunPuppet().Exits(1).Says("does not match its private key")
		return []*hosts.Host{ca, web1}
	},
	transcripts + "puppet-crl-has-expired.txt": func(t *testing.T) []*hosts.Host {
		ca := hosts.PuppetServer(t)
		web1 := enrolledAgent(ca, "web1")
		web1.RunPuppet().Exits(0)
		web1.Write(sslDir+"crl.pem", forgerOf(t, ca).CRLs(puppettest.Expired))
		return []*hosts.Host{ca, web1}
	},
	transcripts + "conjur-identity-is-misnamed.txt": func(t *testing.T) []*hosts.Host {
		web1 := hosts.NewNetwork(t).Host("web1")
		web1.Run("nodetrust identity configure --url https://conjur.example.test:8443 --account acme").Exits(0)
		web1.RunWithInput("machine conjur.example.test:8443 login host/web1 password 1inventedkey\n",
			"umask 077; cat >/etc/conjur.identity").Exits(0)
		return []*hosts.Host{web1}
	},
}

func TestTranscriptsOfTheCommonestOutages(t *testing.T) {
	t.Parallel()
	for file, makeOutage := range commonOutages {
		t.Run(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), func(t *testing.T) {
			t.Parallel()
			replay(t, file, makeOutage(t))
		})
	}
}
