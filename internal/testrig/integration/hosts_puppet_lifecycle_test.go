//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAnAgentsCertificateFromEnrolmentToRetirement(t *testing.T) {
	t.Parallel()
	hosts.OnEachPuppet(t, func(t *testing.T, ca *hosts.Host, _ hosts.PuppetRelease) {
		acceptAgents(t, ca)
	})
}

// acceptAgents returns an agent that works.
func acceptAgents(t *testing.T, ca *hosts.Host) *hosts.Host {
	t.Helper()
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
