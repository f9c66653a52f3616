//go:build integration

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

const (
	serverConfDir = "/etc/puppet/puppetserver/conf.d/"
	authConf      = serverConfDir + "auth.conf"
	reloadServer  = "systemctl reload puppetserver"
)

// The steps share one scenario, since each costs a reload of the server.
func TestOutagesInWhatTheServerHasLoadedAreNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1, forger := workingAgent(ca, "web1"), forgerOf(t, ca)
	rules, own := ca.Read(authConf), pairOf(t, ca)
	// Only the CA's command line is, so the server still works for its agents.
	isLockedOut := func() finding.Finding {
		t.Helper()
		failsUnexplained(t, ca)
		report := hasState(t, ca.Doctor(), "puppetserver", finding.Working)
		return onlyError(t, report, finding.PuppetRequestForbidden, certPathOf(ca))
	}

	t.Log("P17: auth.conf denies the catalog. That shows before the server has read it, and before the agent has run.")
	ca.Write(authConf, strings.Replace(rules, `allow: "$1"`, `deny: "*"`, 1))
	onlyError(t, hasState(t, ca.Doctor(), "puppetserver", finding.Working), finding.PuppetRequestForbidden, authConf)
	ca.Run(reloadServer).Exits(0)
	says(t, isDown(t, ca, "puppetserver", finding.PuppetRequestForbidden, authConf), "v3 catalog from agents")
	web1.RunPuppet().Exits(1).Says("Error 403")
	says(t, isDown(t, web1, "puppet", finding.PuppetRequestForbidden, web1.FQDN), "auth.conf")

	t.Log("P24: there is no rule for certificate_status, and then none for sign.")
	ca.Write(authConf, strings.ReplaceAll(rules, "/puppet-ca/v1/certificate_status", "/gone"))
	says(t, onlyError(t, ca.Doctor(), finding.PuppetRequestForbidden, certPathOf(ca)), "certificate_status")
	ca.Write(authConf, strings.ReplaceAll(rules, "/puppet-ca/v1/sign", "/gone"))
	ca.Run(reloadServer + "; puppetserver ca sign --certname anyone").Exits(1).Says("403")
	says(t, isLockedOut(), "/puppet-ca/v1/sign")
	isCured(web1)

	t.Log("P24: the server's certificate lacks pp_cli_auth.")
	plain := *own.Certificate
	plain.Extensions = slices.DeleteFunc(slices.Clone(plain.Extensions), puppettest.IsPuppets)
	ca.Write(authConf, rules)
	ca.Write(certPathOf(ca), forger.Redated(puppettest.Pair{Certificate: &plain, Key: own.Key}, puppettest.Valid).PEM())
	ca.Write(signedPathOf(ca), ca.Read(certPathOf(ca)))
	ca.Run(reloadServer + "; puppetserver ca list --all").Exits(1).Says("403")
	says(t, isLockedOut(), "allow the name "+ca.FQDN)
	ca.Run(`sed -Ezi 's/allow: (\{\s*extensions: \{\s*pp_cli_auth: "true"\s*\}\s*\})/allow: [\1, ` + ca.FQDN + `]/g' ` +
		authConf).Exits(0)

	t.Log("The rules are put right, and the server has not read them.")
	followSteps(t, isLockedOut().Remedy.Steps[1:], ca)
	ca.Run("puppetserver ca list --all").Exits(0)
	ca.Doctor().Exits(0).Finds()

	t.Log("P19: the server's certificate is from a new signing CA, which it sends along.")
	next := forger.Successor("Next CA")
	own.Extensions = nil // They name the key of the old CA.
	shown := next.Redated(own, puppettest.Valid)
	ca.Write(caDir+"ca_crt.pem", forger.Signing.PEM()+next.Bundle())
	ca.Write(caDir+"ca_crl.pem", forger.CRL(forger.Signing, puppettest.Valid)+next.CRLs(puppettest.Valid))
	ca.Write(certPathOf(ca), shown.PEM()+next.Signing.PEM())
	ca.Write(signedPathOf(ca), shown.PEM())
	ca.Run("cp " + caDir + "ca_crt.pem " + sslDir + "certs/ca.pem").Exits(0)
	ca.WaitUntil("cmp " + caDir + "ca_crl.pem " + sslDir + "crl.pem")
	stale := hasState(t, ca.Doctor().Says("still serves another certificate"), "puppetserver", finding.Working)
	followSteps(t, onlyWarning(t, stale, finding.ServiceStale).Remedy.Steps, ca)
	web1.RunPuppet().Exits(1).Says("unable to get certificate CRL")
	followSteps(t, isDown(t, web1, "puppet", finding.PuppetCRLMissing, sslDir+"crl.pem").Remedy.Steps, web1)
	isCured(web1, ca)
}

func TestWhatKeepsANewAgentFromItsCertificateIsNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := idleAgent(ca, "web1")
	const attributes, script = "/etc/puppet/csr_attributes.yaml", "/etc/puppet/autosign.conf"

	t.Log("P23: the agent cannot make its request.")
	web1.Write(attributes, "extension_requests: {pp_rolle: shop}\n")
	web1.RunPuppet().Exits(1).Says("Cannot create CSR")
	says(t, isDown(t, web1, "puppet", finding.PuppetConfigInvalid, attributes), "pp_rolle")

	t.Log("P23: the CA does not sign what it asks for.")
	web1.Write(attributes, "extension_requests: {pp_auth_role: shop}\n")
	web1.Run("puppet ssl submit_request --dns_alt_names shop").Exits(0)
	ca.Run("puppetserver ca sign --certname " + web1.FQDN).Exits(1)
	for _, f := range []finding.Finding{
		isDown(t, web1, "puppet", finding.PuppetRequestPending, certPathOf(web1)),
		onlyWarning(t, ca.Doctor(), finding.PuppetRequestPending),
	} {
		says(t, f, "allow-subject-alt-names", "allow-authorization-extensions")
	}
	web1.Run("rm " + attributes + " " + sslDir + "certificate_requests/*").Exits(0)

	t.Log("P23: the server cannot read its autosign script, cannot run it, and lacks its interpreter.")
	ca.Write(script, "#!/bin/shh\ncat >/dev/null\n")
	ca.Run("rm " + caDir + "requests/*; chmod 700 " + script).Exits(0)
	web1.RunPuppet().Exits(1).Says("500")
	failsUnexplained(t, ca)
	report := ca.Doctor().Exits(1).Says("ownership.unreadable")
	followSteps(t, report.Finding(finding.PuppetAutosign).Remedy.Steps, ca)
	says(t, onlyError(t, ca.Doctor(), finding.PuppetAutosign, script), "/bin/shh")
	ca.Run("sed -i s/shh/sh/ " + script + "; rm -f " + caDir + "requests/*").Exits(0)
	isCured(web1, ca)
}

func TestACARestoredFromABackupIsNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	const restore = "rsync -a --delete /root/backup/ " + caDir
	ca.Run("rsync -a --delete " + caDir + " /root/backup/").Exits(0)
	web1 := workingAgent(ca, "old1")

	t.Log("P21: the next serial number is that of a certificate in a report, or on the CA's own machine.")
	ca.Run(restore).Exits(0)
	onlyWarning(t, web1.Doctor(), finding.PuppetCASerial)
	ca.Write("/root/web1.json", web1.Doctor().Stdout)
	onlyError(t, ca.Doctor("--peer web1.json"), finding.PuppetCASerial, caDir+"serial")
	ca.Write(certPathOf(web1), web1.Read(certPathOf(web1)))
	onlyError(t, ca.Doctor(), finding.PuppetCASerial, caDir+"serial")

	t.Log("Nobody raises it, and cleaning a new node revokes the old one.")
	ca.Run("rm " + certPathOf(web1)).Exits(0)
	web1.Run("puppet ssl submit_request --certname new --ssldir /srv/new").Exits(0)
	ca.Run("puppetserver ca sign --certname new; puppetserver ca clean --certname new").Exits(0)
	waitUntilServerTakes(web1, ca, false)
	revoked := says(t, isDown(t, web1, "puppet", finding.PuppetCertRevoked, certPathOf(web1)), "restored from a backup")
	followSteps(t, revoked.Remedy.Steps, web1, ca)
	isCured(web1, ca)
}
