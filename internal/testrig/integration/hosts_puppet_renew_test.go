//go:build integration

package integration

import (
	"crypto/x509/pkix"
	"slices"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

var endsSoon = puppettest.Days{From: -1800, To: 9}

func signedPathOf(host *hosts.Host) string { return caDir + "signed/" + host.FQDN + ".pem" }

// age gives a host's certificate other dates, on the host and on its CA.
func age(t *testing.T, host, ca *hosts.Host, days puppettest.Days) {
	t.Helper()
	aged := forgerOf(t, ca).Redated(pairOf(t, host), days)
	host.Write(certPathOf(host), aged.PEM())
	ca.Write(signedPathOf(host), aged.PEM())
	ca.Run(`sed -Ei '\,/CN=` + host.FQDN + `$,s/ [^ ]+ \// ` + aged.NotAfter.Format("2006-01-02T15:04:05UTC") +
		` \//' ` + caDir + "inventory.txt").Exits(0)
}

func TestAnAgentsCertificateIsRenewed(t *testing.T) {
	t.Parallel()
	hosts.OnEachPuppet(t, renewAgent)
}

func renewAgent(t *testing.T, ca *hosts.Host, _ hosts.PuppetRelease) {
	web1 := idleAgent(ca, "web1")
	web1.Write("/etc/puppet/csr_attributes.yaml", "extension_requests: {pp_role: shop}\n")
	web1.Run("puppet ssl submit_request; rm /etc/puppet/csr_attributes.yaml").Exits(0)
	ca.Run("puppetserver ca sign --certname " + web1.FQDN).Exits(0)
	web1.Write(certPathOf(web1), ca.Read(signedPathOf(web1)))
	ca.Write("/etc/puppet/code/environments/production/manifests/site.pp",
		"unless $trusted['extensions']['pp_role'] == 'shop' { fail('the role is lost') }\n")

	web1.RunPuppet().Exits(0)

	t.Log("It ends soon. The agent is let in between the two steps.")
	age(t, web1, ca, endsSoon)
	steps := onlyWarning(t, web1.Doctor(), finding.PuppetCertExpiring).Remedy.Steps
	followSteps(t, steps[:1], web1, ca)
	waitUntilServerTakes(web1, ca, true)
	onlyWarning(t, web1.Doctor("--live"), finding.PuppetCertRenewed)
	followSteps(t, steps[1:], web1, ca)
	web1.Doctor("--live").Exits(0).Finds()

	t.Log("It has ended, which to the CA is a dead node.")
	age(t, web1, ca, puppettest.Expired)
	web1.RunPuppet().Exits(1).Says("has expired")
	manualLeadsTo(t, web1, "is not yet valid", finding.PuppetCertExpired)
	dead := onlyWarning(t, ca.Doctor(), finding.PuppetCADeadNodes)
	repairChangesNothing(t, web1, "--live")
	leavesAlone(t, ca, func() {
		ca.Run("nodetrust pki renew --expiring --json").Exits(0).Has("changed", "false")
		followSteps(t, dead.Remedy.Steps[:1], ca)
		ca.Doctor().Exits(0).Finds()
		ca.Run("nodetrust undo").Exits(0)
	})
	expired := onlyError(t, web1.Doctor("--live"), finding.PuppetCertExpired, certPathOf(web1))
	followSteps(t, expired.Remedy.Steps, web1, ca)
	isCured(web1)
	ca.Doctor().Exits(0).Finds()

	t.Log("Revoking the name shuts out the certificate from before a renewal, and the one from after it.")
	ca.Run("nodetrust pki renew --valid-for 3000d --certname "+web1.FQDN+" --json").Has("changed", "true")
	ca.Run("puppetserver ca revoke --certname " + web1.FQDN).Exits(0)
	waitUntilServerTakes(web1, ca, false)
	web1.Write(certPathOf(web1), ca.Read(signedPathOf(web1)))
	waitUntilServerTakes(web1, ca, false)
	leavesAlone(t, ca, func() {
		ca.Run("nodetrust pki renew --valid-for 4000d --certname " + web1.FQDN).Exits(1).Says("it is revoked")
	})
}

func TestFaultsInWhatACAHasSignedAreCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := enrolledAgent(ca, "web1")
	pair, forger := pairOf(t, web1), forgerOf(t, ca)

	t.Log("An agent has the serial number of the server.")
	pair.SerialNumber = pairOf(t, ca).SerialNumber
	ca.Write(signedPathOf(web1), forger.Redated(pair, puppettest.Valid).PEM())
	web1.Write(certPathOf(web1), ca.Read(signedPathOf(web1)))
	followSteps(t, onlyError(t, ca.Doctor(), finding.PuppetCASerial, signedPathOf(web1)).Remedy.Steps, ca, web1)
	ca.Doctor().Exits(0).Finds()
	if got := pairOf(t, web1).SerialNumber; got.Cmp(pair.SerialNumber) == 0 {
		t.Errorf("the agent still has the serial number %s", got)
	}
	waitUntilServerTakes(web1, ca, true)

	t.Log("An agent's certificate has expired, and the CA no longer has it.")
	web1.Write(certPathOf(web1), forger.Redated(pairOf(t, web1), puppettest.Expired).PEM())
	ca.Run("rm " + signedPathOf(web1)).Exits(0)
	runRemedy(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertExpired, certPathOf(web1)), web1).
		Says("submit_request")
	followSteps(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertMissing, certPathOf(web1)).Remedy.Steps,
		web1, ca)

	t.Log("Many end soon.")
	for _, name := range []string{"a", "b", "c", "d"} {
		ca.Write(caDir+"signed/"+name+".pem", forger.Redated(forger.Issue(name), endsSoon).PEM())
	}
	ca.Run("echo 2000 >" + caDir + "serial; chown -R puppet: " + caDir).Exits(0)
	followSteps(t, onlyWarning(t, ca.Doctor(), finding.PuppetCertExpiring).Remedy.Steps[:1], ca)
	ca.Doctor().Exits(0).Finds()
	isCured(web1)

	t.Log("The server has a certname of its own, and only the CA's copy of that certificate is whole.")
	own, path := forger.Issue("svc", ca.FQDN), sslDir+"certs/svc.pem"
	notPuppets := func(e pkix.Extension) bool { return !puppettest.IsPuppets(e) }
	own.Extensions = slices.DeleteFunc(pairOf(t, ca).Extensions, notPuppets)
	own = forger.Redated(own, puppettest.Valid)
	ca.Write(puppetConf, ca.Read(puppetConf)+"[server]\ncertname = svc\n")
	ca.Write(sslDir+"private_keys/svc.pem", own.KeyPEM())
	ca.Write(caDir+"signed/svc.pem", own.PEM())
	ca.Run(": >" + path + "; chmod 640 " + sslDir + "private_keys/*; chown -R puppet: " + caDir + " " + sslDir).Exits(0)
	followSteps(t, onlyError(t, ca.Doctor(), finding.PuppetCertMissing, path).Remedy.Steps[:1], ca)
	ca.Doctor().Exits(0).Finds("service.stale")
}

// The steps share one scenario, since each costs a reload of the server, and the last a restart.
func TestTheServersOwnCertificateIsRenewedAndReplaced(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	ca.Run("sed -i 's/allow-auto-renewal: .*/allow-auto-renewal: true/' /etc/puppet/puppetserver/conf.d/ca.conf").
		Exits(0)
	web1 := enrolledAgent(ca, "web1")

	t.Log("It ends soon, and then it has ended.")
	age(t, ca, ca, endsSoon)
	expiring := ca.Doctor().Exits(0).Finds("puppet.cert.expiring", "service.stale").Finding(finding.PuppetCertExpiring)
	age(t, ca, ca, puppettest.Expired)
	ca.Run("systemctl reload puppetserver").Exits(0)
	web1.RunPuppet().Exits(1).Says("has expired")
	onlyError(t, web1.Doctor("--live"), finding.PuppetCertExpired, ca.FQDN+":8140")
	expired := onlyError(t, ca.Doctor(), finding.PuppetCertExpired, certPathOf(ca))
	if expired.Fix != expiring.Fix {
		t.Errorf("the advice was %q, and is now %q", expiring.Fix, expired.Fix)
	}
	followSteps(t, expired.Remedy.Steps, ca)
	ca.Doctor("--live").Exits(0).Finds()
	ca.Run("puppetserver ca list --all").Exits(0).Says(web1.FQDN)

	t.Log("An agent renews its own certificate, and then its disk goes back to one that has since ended.")
	old := forgerOf(t, ca).Redated(pairOf(t, web1), puppettest.Expired)
	web1.Write(certPathOf(web1), forgerOf(t, ca).Redated(old, endsSoon).PEM())
	web1.RunPuppet().Exits(0)
	web1.Doctor("--live").Exits(0).Finds()
	web1.Write(certPathOf(web1), old.PEM())
	followSteps(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertRenewed, certPathOf(web1)).Remedy.Steps, web1)

	t.Log("It lacks a name that was added to dns_alt_names.")
	sound := ca.Read(puppetConf)
	ca.Write(puppetConf, sound+"dns_alt_names = "+ca.Name+"\n")
	report := ca.Doctor().Exits(0).Finds("puppet.server.name", "service.stale")
	followSteps(t, report.Finding(finding.PuppetServerName).Remedy.Steps, ca)
	ca.Write(puppetConf, sound)
	web1.Run("sed -i 's/^server = .*/server = " + ca.Name + "/' " + puppetConf).Exits(0)
	web1.Doctor("--live").Exits(0).Finds()

	t.Log("Its key is lost. The new certificate keeps that name, which no setting has any longer.")
	key := sslDir + "private_keys/" + ca.FQDN + ".pem"
	ca.Run("rm " + key).Exits(0)
	followSteps(t, onlyError(t, ca.Doctor(), finding.PuppetKeyMissing, key).Remedy.Steps, ca)
	isCured(web1)
	ca.Run("puppetserver ca list --all").Exits(0).Says(web1.FQDN)
	ca.Doctor("--live").Exits(0).Finds()
}
