//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestAnAgentIsBroughtBackByOneCommandAndByTheTimer(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1, expired := ca.SignedPuppetAgent("web1"), forgerOf(t, ca).CRLs(puppettest.Expired)

	// The daemon's first run is over when repair ends, so it does not stand in the way of the next.
	web1.Write(sslDir+"crl.pem", expired)
	web1.Run("systemctl kill --signal=KILL puppet").Exits(0)
	web1.WaitUntil("! systemctl is-active puppet")
	runsOneCommand(web1, "puppet.crl.expired", "").Has("result.restarted.0", "puppet")
	web1.RunPuppet().Exits(0)

	web1.Write(sslDir+"crl.pem", expired)
	web1.RunPuppet().Exits(1).Says("has expired")
	web1.Run("nodetrust timer enable --every 2s").Exits(0)
	web1.WaitUntil("nodetrust timer status | grep -F 'it repaired puppet.crl.expired'")
	web1.RunPuppet().Exits(0)
}
