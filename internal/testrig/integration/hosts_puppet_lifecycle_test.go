//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestAnAgentsCertificateFromEnrolmentToRetirement(t *testing.T) {
	t.Parallel()
	hosts.OnEachPuppet(t, func(t *testing.T, ca *hosts.Host, _ hosts.PuppetRelease) {
		web1 := acceptAgents(t, ca)
		renewUnderARunningAgent(t, ca, web1)
		pruneAgents(t, ca, web1)
	})
}

// acceptAgents returns an agent that works.
func acceptAgents(t *testing.T, ca *hosts.Host) *hosts.Host {
	web1 := idleAgent(ca, "web1")
	web1.Run("puppet ssl submit_request; puppet ssl submit_request --certname shop --dns_alt_names www").Exits(0)
	const accept = "nodetrust pki accept --json --from -"
	own := web1.Run("puppet agent --fingerprint").Exits(0).Stdout
	list := web1.FQDN + " " + own

	t.Log("A wrong fingerprint gets no signature, and nor does a request that the CA's rules forbid.")
	leavesAlone(t, ca, func() {
		ca.RunWithInput("shop "+own, accept).Exits(1).Finds("key.mismatch")
		withAltNames := web1.Run("openssl req -in " + sslDir + "certificate_requests/shop.pem -outform der | sha256sum")
		ca.RunWithInput("shop "+withAltNames.Stdout, accept).Exits(1).Finds("change.refused").Says("alternative names")
	})
	ca.Run("rm " + caDir + "requests/shop.pem").Exits(0)

	t.Log("Undoing a signature shuts the agent out, and leaves its request waiting.")
	ca.RunWithInput(list, accept).Exits(0).Has("result.hosts.0.status", "accepted")
	web1.RunPuppet().Exits(0)
	ca.RunWithInput(list, accept).Exits(0).Has("changed", "false").Has("result.hosts.0.status", "already-in")
	ca.Run("nodetrust undo").Exits(0).Says("revoke")
	waitUntilServerTakes(web1, ca, false)
	ca.RunWithInput(list, accept).Exits(0).Has("changed", "true")
	web1.Run("nodetrust repair")
	isCured(web1)
	return web1
}

func renewUnderARunningAgent(t *testing.T, ca, web1 *hosts.Host) {
	t.Log("The agent runs again and again while its certificate is renewed and fetched.")
	age(t, web1, ca, endsSoon)
	web1.Run(`(until [ -e /tmp/stop ]; do echo start >>/tmp/runs; puppet agent --test >>/tmp/agent.log 2>&1 && ` +
		`echo passed || echo failed; done >>/tmp/runs; touch /tmp/stopped) >/dev/null 2>&1 &`).Exits(0)
	web1.WaitUntil("grep passed /tmp/runs")
	ca.Run("nodetrust pki renew --expiring --json").Exits(0).Has("changed", "true")
	web1.Run("nodetrust repair --json").Exits(0).Has("changed", "true")
	web1.Run(`n=$(grep -c start /tmp/runs); until [ $(grep -c start /tmp/runs) -gt $n ]; do sleep 0.2; done
		touch /tmp/stop`).Exits(0)
	web1.WaitUntil("test -e /tmp/stopped")
	web1.Run("cat /tmp/agent.log; ! grep failed /tmp/runs").Exits(0)
	if web1.Read(certPathOf(web1)) != ca.Read(signedPathOf(web1)) {
		t.Error("the agent does not have the renewed certificate")
	}
	ca.Run("nodetrust pki renew --expiring --json").Exits(0).Has("changed", "false")
}

func pruneAgents(t *testing.T, ca, web1 *hosts.Host) {
	t.Log("Two hosts were revoked. The certificate of one has expired since, and the other must stay shut out.")
	gone, banned := enrolledAgent(ca, "gone"), enrolledAgent(ca, "banned")
	ca.Run("puppetserver ca revoke --certname " + gone.FQDN + "," + banned.FQDN).Exits(0)
	waitUntilServerTakes(banned, ca, false)
	age(t, gone, ca, puppettest.Expired)
	const listsGone = `serial=$(openssl x509 -noout -serial)
		openssl crl -noout -text -in ` + caDir + `ca_crl.pem | grep -x " *Serial Number: ${serial#*=}"`
	leavesAlone(t, ca, func() {
		ca.Run("nodetrust pki prune").Exits(0).Says(gone.FQDN, "1 expired certificate")
		ca.Run("test ! -e " + signedPathOf(gone)).Exits(0)
		ca.RunWithInput(gone.Read(certPathOf(gone)), listsGone).Exits(1)
		ca.Run("nodetrust pki prune --json").Exits(0).Has("changed", "false")
		isCured(web1, ca)
		waitUntilServerTakes(banned, ca, false)
		ca.Run("nodetrust undo").Exits(0)
	})
	ca.RunWithInput(gone.Read(certPathOf(gone)), listsGone).Exits(0)
}
