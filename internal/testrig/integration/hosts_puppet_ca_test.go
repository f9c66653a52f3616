//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestACAsExpiredCRLIsCured(t *testing.T) {
	t.Parallel()
	hosts.OnEachPuppet(t, cureExpiredCRL)
}

func cureExpiredCRL(t *testing.T, ca *hosts.Host, _ hosts.PuppetRelease) {
	web1, web2, forger := enrolledAgent(ca, "web1"), enrolledAgent(ca, "web2"), forgerOf(t, ca)
	expired := forger.CRLs(puppettest.Expired, pairOf(t, web2))
	ca.Write(caDir+"ca_crl.pem", expired)
	waitUntilServerTakes(web1, ca, false)
	web1.RunPuppet().Exits(1)
	manualLeadsTo(t, ca, "on every agent", finding.PuppetCRLExpired)
	onlyError(t, web1.Doctor("--live"), finding.PuppetCRLExpired, ca.FQDN+":8140")
	web1.Write(sslDir+"crl.pem", expired)
	onlyError(t, web1.Doctor("--live"), finding.PuppetCRLExpired, ca.FQDN+":8140")
	repairChangesNothing(t, web1, "--live")

	onlyError(t, ca.Doctor("--live"), finding.PuppetCRLExpired, caDir+"ca_crl.pem")
	ca.Run("nodetrust repair").Exits(0)
	ca.Run("nodetrust repair --check").Exits(0)
	waitUntilServerTakes(web1, ca, true)
	web1.Run("nodetrust repair --live").Exits(0)
	isCured(web1)
	ca.Doctor("--live").Exits(0).Finds()
	onlyError(t, web2.Doctor("--live"), finding.PuppetCertRevoked, certPathOf(web2))
	waitUntilServerTakes(web2, ca, false)

	t.Log("The server can revoke on top of the new list, and then there is no way back to the old one.")
	ca.Run("puppetserver ca revoke --certname " + web1.FQDN).Exits(0)
	waitUntilServerTakes(web1, ca, false)
	leavesAlone(t, ca, func() { ca.Run("nodetrust undo").Exits(1).Says("ca_crl.pem") })
}

func TestACAsExpiredCertificateIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1, forger := enrolledAgent(ca, "web1"), forgerOf(t, ca)
	expired := forger.Redated(forger.Signing, puppettest.Expired).PEM() + forger.Root.PEM()
	ca.Write(caDir+"ca_crt.pem", expired)
	ca.Write(sslDir+"certs/ca.pem", expired)
	web1.Write(sslDir+"certs/ca.pem", expired)
	web1.RunPuppet().Exits(1).Says("has expired")

	onlyError(t, ca.Doctor("--live"), finding.PuppetCertExpired, caDir+"ca_crt.pem")
	repairChangesNothing(t, ca, "")
	repairChangesNothing(t, web1, "--live")
	ca.Run("mv " + caDir + "root_key.pem /root").Exits(0)
	leavesAlone(t, ca, func() { ca.Run("nodetrust pki renew --ca").Exits(1).Says("Puppet Root CA", "root_key.pem") })
	ca.Run("mv /root/root_key.pem " + caDir).Exits(0)
	seenByAgent := onlyError(t, web1.Doctor("--live"), finding.PuppetCertExpired, sslDir+"certs/ca.pem")
	runRemedy(t, seenByAgent, web1, ca).Exits(0)

	web1.Run("nodetrust repair --live").Exits(0)
	isCured(web1)
	ca.Doctor("--live").Exits(0).Finds()
	ca.Run("puppetserver ca list --all").Exits(0).Says(web1.FQDN)
}

func TestNoRevocationIsLostToARenewal(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	forger := forgerOf(t, ca)
	const nodes = 15
	for i := range nodes {
		name := fmt.Sprintf("node%d.example.test", i)
		ca.Write(caDir+"signed/"+name+".pem", forger.Issue(name).PEM())
	}
	// Each renewal asks for another end, so each writes. One takes seconds, so every fifth revocation waits for one.
	ca.Run(fmt.Sprintf(`
		own=%[1]scerts/%[2]s.pem key=%[1]sprivate_keys/%[2]s.pem
		(days=6000; until [ -e done ]; do
			nodetrust pki renew --crl --valid-for $((days += 2))d >>renewals 2>&1 || echo FAILED >>renewals
		done) &
		for i in $(seq 0 %[3]d); do
			curl -fsSk --retry 5 --retry-all-errors --max-time 5 --cert $own --key $key -X PUT \
				-H 'Content-Type: application/json' -d '{"desired_state":"revoked"}' \
				https://%[2]s:8140/puppet-ca/v1/certificate_status/node$i.example.test || echo FAILED >>renewals
			until [ "$(grep -c 'new dates\|FAILED' renewals)" -ge $(((i + 1) / 5)) ]; do sleep 0.1; done
		done
		touch done; wait`, sslDir, ca.FQDN, nodes-1)).Exits(0)

	renewals := ca.Run("cat renewals; rm renewals done").Stdout
	if strings.Contains(renewals, "FAILED") || strings.Count(renewals, "new dates") < 2 {
		t.Errorf("the renewals printed:\n%s", renewals)
	}
	if got := puppettest.ParseCRLs(t, ca.Read(caDir+"ca_crl.pem"))[0].RevokedCertificateEntries; len(got) != nodes {
		t.Errorf("the CRL has %d revocations, and the server made %d", len(got), nodes)
	}
	ca.WaitUntil("cmp " + caDir + "ca_crl.pem " + sslDir + "crl.pem")
}
