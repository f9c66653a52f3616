//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestRequestsThatAreNotWorthSigningAreNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := idleAgent(ca, "web1")

	t.Log("The certname ends in a dot.")
	web1.Run("puppet config set certname app7.; puppet ssl submit_request").Exits(0)
	says(t, onlyWarning(t, ca.Doctor(), finding.PuppetCertName), "ends in a dot")
	says(t, isDown(t, web1, "puppet", finding.PuppetRequestPending, sslDir+"certs/app7..pem"), "certname = app7")
	ca.Run("puppetserver ca sign --certname app7.").Exits(0)
	web1.RunPuppet().Exits(1).Says("Error 403")

	t.Log("A request has an extension that is not one of Puppet's.")
	ca.Run("rm " + caDir + "signed/app7..pem; openssl req -newkey rsa:2048 -nodes -keyout /root/key -subj /CN=odd " +
		"-addext keyUsage=keyCertSign -out " + caDir + "requests/odd.pem").Exits(0)
	ca.Run("puppetserver ca sign --certname odd").Exits(1).Says("Error encountered")
	followSteps(t, onlyWarning(t, ca.Doctor(), finding.PuppetRequestPending).Remedy.Steps[:1], ca)
	ca.Doctor().Exits(0).Finds()
}
