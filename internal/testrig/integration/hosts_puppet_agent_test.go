//go:build integration

package integration

import (
	"crypto/rand"
	"crypto/rsa"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func certPathOf(agent *hosts.Host) string { return sslDir + "certs/" + agent.FQDN + ".pem" }

// signWaitingRequest follows doctor's advice for an agent whose request waits.
func signWaitingRequest(t *testing.T, agent, ca *hosts.Host) {
	t.Helper()
	pending := onlyError(t, agent.Doctor("--live"), finding.PuppetRequestPending, certPathOf(agent))
	runRemedy(t, pending, agent, ca).Exits(0)
}

func TestARebuiltAgentIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	enrolledAgent(ca, "web1").Destroy()
	web1 := idleAgent(ca, "web1")
	web1.RunPuppet().Exits(1).Says("does not match its private key")
	manualLeadsTo(t, web1, "does not match its private key", finding.PuppetCertTaken)

	onlyError(t, web1.Doctor("--offline"), finding.PuppetCertTaken, certPathOf(web1))
	ca.Write("/root/web1.json", web1.Doctor().Stdout)
	onlyError(t, ca.Doctor("--peer web1.json"), finding.PuppetCertTaken, web1.FQDN)
	web1.Write("/root/ca.json", ca.Doctor("--list").Exits(0).Stdout)
	byReport := web1.Doctor("--offline --peer ca.json").Says("the report from ca")
	onlyError(t, byReport, finding.PuppetCertTaken, certPathOf(web1))
	repairChangesNothing(t, ca, "--peer web1.json")
	repairChangesNothing(t, web1, "--live")
	runRemedy(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertTaken, certPathOf(web1)), web1, ca).Exits(0)

	web1.RunPuppet().Exits(1).Says("has not been signed yet")
	manualLeadsTo(t, web1, "has not been signed yet", finding.PuppetRequestPending)
	signWaitingRequest(t, web1, ca)
	isCured(web1)
	ca.Doctor().Exits(0).Finds()
}

func TestAnAgentRebuiltWhileItsRequestWaitsIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	old := idleAgent(ca, "web1")
	old.Run("puppet ssl submit_request").Exits(0)
	old.Destroy()
	web1 := idleAgent(ca, "web1")
	web1.RunPuppet().Exits(1)

	report := web1.Doctor("--live").Says("do not sign")
	// It exits 24 when there is only a request to clean.
	runRemedy(t, onlyError(t, report, finding.PuppetCertTaken, certPathOf(web1)), web1, ca).Says("Cleaned files")

	runRemedy(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertMissing, certPathOf(web1)), web1).Exits(0)
	signWaitingRequest(t, web1, ca)
	isCured(web1)
}

func TestARequestThatWaitsOrIsLostIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := idleAgent(ca, "web1")
	leavesAlone(t, ca, func() { web1.Doctor("--live").Exits(0).Finds() })
	web1.RunPuppet().Exits(1).Says("has not been signed yet")
	fingerprint := strings.TrimSpace(web1.Run("puppet agent --fingerprint").Exits(0).Stdout)

	ca.Doctor().Exits(0).Has("result.waiting.requests", "1").Says("1 pending certificate request")
	web1.Doctor("--live").Has("result.waiting.requests", "0").Says("not yet signed", fingerprint)
	repairChangesNothing(t, web1, "--live")

	ca.Run("rm " + caDir + "requests/" + web1.FQDN + ".pem").Exits(0)
	lost := onlyError(t, web1.Doctor("--live").Says("lost or cleaned"), finding.PuppetRequestPending, certPathOf(web1))
	runRemedy(t, lost, web1).Exits(0)
	ca.Write("/root/web1.json", web1.Doctor().Stdout)
	report := ca.Doctor("--peer web1.json").Says(fingerprint)
	runRemedy(t, onlyError(t, report, finding.PuppetRequestPending, web1.FQDN), ca).Exits(0)
	runRemedy(t, onlyError(t, web1.Doctor("--live"), finding.PuppetCertMissing, certPathOf(web1)), web1).Exits(0)
	isCured(web1)
}

func TestARevokedAgentIsLeftToADecision(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := enrolledAgent(ca, "web1")
	ca.Run("puppetserver ca revoke --certname " + web1.FQDN).Exits(0)
	ca.Doctor().Exits(0).Finds()
	waitUntilServerTakes(web1, ca, false)
	web1.RunPuppet().Exits(1)
	manualLeadsTo(t, web1, "on one agent", finding.PuppetCertRevoked)

	revoked := onlyError(t, web1.Doctor("--live"), finding.PuppetCertRevoked, certPathOf(web1))
	if revoked.Remedy.Needs != finding.NeedsDecision {
		t.Errorf("the remedy is %+v", revoked.Remedy)
	}
	web1.Write("/root/ca.json", ca.Doctor("--list").Stdout)
	onlyError(t, web1.Doctor("--offline --peer ca.json"), finding.PuppetCertRevoked, certPathOf(web1))
	repairChangesNothing(t, web1, "--live")

	followSteps(t, revoked.Remedy.Steps, web1, ca)
	isCured(web1)
}

func TestAnAgentOfAnEarlierCAIsCuredByFingerprint(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	// Making the agent's CA the old one spares the server a restart.
	earlier := puppettest.NewCA(t)
	agentOfEarlierCA := func(name string) *hosts.Host {
		agent := idleAgent(ca, name)
		// Debian's Puppet cannot make a request for a key that is not RSA.
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		machinetest.Must(t, err)
		pair := earlier.Redated(puppettest.Pair{Certificate: earlier.Issue(agent.FQDN).Certificate, Key: key},
			puppettest.Valid)
		agent.Write(sslDir+"certs/ca.pem", earlier.Bundle())
		agent.Write(sslDir+"crl.pem", earlier.CRLs(puppettest.Valid))
		agent.Write(sslDir+"private_keys/"+agent.FQDN+".pem", pair.KeyPEM())
		agent.Write(certPathOf(agent), pair.PEM())
		agent.RunPuppet().Exits(1).Says("certificate verify failed")
		return agent
	}
	enrol := func(agent *hosts.Host) {
		agent.RunPuppet().Exits(1).Says("has not been signed yet")
		signWaitingRequest(t, agent, ca)
		isCured(agent)
	}
	web1 := agentOfEarlierCA("web1")
	manualLeadsTo(t, web1, "certificate verify failed", finding.PuppetServerUntrusted)

	untrusted := onlyError(t, web1.Doctor("--live"), finding.PuppetServerUntrusted, ca.FQDN+":8140")
	repairChangesNothing(t, web1, "--live")
	repairChangesNothing(t, web1, "--live --fingerprint "+earlier.Signing.Fingerprint())
	fingerprint := ca.Run(untrusted.Remedy.Steps[0].Command + " --json").Exits(0).At("result.dirs.0.fingerprint")
	cure := strings.Replace(untrusted.Remedy.Steps[1].Command, "FINGERPRINT", "'"+fingerprint+"'", 1)
	leavesAlone(t, web1, func() {
		web1.Run(cure+" --json").Has("changed", "true").Says("puppet ssl submit_request")
		web1.Run("nodetrust undo").Exits(0)
	})
	web1.RunWithInput(ca.Doctor().Stdout, "nodetrust repair --live --peer - --json").Has("changed", "true")
	enrol(web1)

	web2 := agentOfEarlierCA("web2")
	root := ca.Run("sed '1,/END/d' " + caDir + "ca_crt.pem | openssl x509 -noout -fingerprint -sha256").Exits(0).Stdout
	trust := "nodetrust pki trust --tool puppet --fingerprint '" + strings.TrimSpace(root) + "'"
	web2.Run(trust + " && " + trust + " --check").Exits(0)
	enrol(web2)
}

// setLine makes the edit that a remedy spells out.
func setLine(t *testing.T, host *hosts.Host, f finding.Finding, want string) {
	t.Helper()
	if !strings.HasSuffix(f.Remedy.Steps[0].Text, ": "+want) {
		t.Fatalf("want the line %q in %+v", want, f.Remedy)
	}
	setting, _, _ := strings.Cut(want, " ")
	host.Run("sed -i '/^" + setting + " =/d' " + puppetConf + "; echo '" + want + "' >>" + puppetConf).Exits(0)
}

func TestWrongSettingsOfAnAgentAreNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := enrolledAgent(ca, "web1")
	sound := web1.Read(puppetConf)

	t.Log("The server under a name that its certificate lacks.")
	web1.Write(puppetConf, strings.Replace(sound, ca.FQDN, ca.Name, 1))
	web1.RunPuppet().Exits(1).Says("did not match server certificate")
	manualLeadsTo(t, web1, "did not match server certificate", finding.PuppetServerName)
	repairChangesNothing(t, web1, "--live")
	setLine(t, web1, onlyError(t, web1.Doctor("--live"), finding.PuppetServerName, "ca:8140"), "server = "+ca.FQDN)
	web1.Doctor("--live", "--only live").Exits(0).Finds()

	t.Log("A port on which nothing listens.")
	web1.Write(puppetConf, sound+"serverport = 8141\n")
	web1.RunPuppet().Exits(1).Says("Connection refused")
	onlyError(t, web1.Doctor("--live").Says("refused"), finding.PuppetServerUnreachable, ca.FQDN+":8141")
	repairChangesNothing(t, web1, "--live")

	t.Log("A list of servers, of which the first is down.")
	web1.Write(puppetConf, sound+"server_list = "+ca.FQDN+":8141,"+ca.FQDN+"\n")
	web1.RunPuppet().Exits(0)
	web1.Doctor("--live").Exits(0).Finds("puppet.server.unreachable")

	t.Log("A certname in upper case.")
	web1.Write(puppetConf, sound+"certname = WEB1.example.test\n")
	web1.RunPuppet().Exits(1).Says("must be lower case")
	repairChangesNothing(t, web1, "--live")
	setLine(t, web1, onlyError(t, web1.Doctor("--live"), finding.PuppetConfigInvalid, puppetConf),
		"certname = "+web1.FQDN)
	web1.Doctor("--live").Exits(0).Finds()

	t.Log("A certificate and key that were copied to another certname.")
	web1.Write(puppetConf, sound+"certname = web9.example.test\n")
	web1.Run("cd " + sslDir + "; for d in certs private_keys; do cp -p $d/web1.* $d/web9.example.test.pem; done").
		Exits(0)
	web1.RunPuppet().Exits(1).Says("Error 403 on SERVER: Forbidden request")
	manualLeadsTo(t, web1, "Error 403 on SERVER", finding.PuppetCertName)
	// The first two steps are for a host that should keep the certificate, or has one waiting.
	followSteps(t, web1.Doctor().Finding(finding.PuppetCertName).Remedy.Steps[2:], web1, ca)
	isCured(web1)
	web1.Run("find " + sslDir + " -name 'web9.*' -delete").Exits(0)

	t.Log("A host that was renamed, and whose agent has run since.")
	web1.Write(puppetConf, sound)
	web1.Run("hostname shop1; echo '" + web1.Address + " shop1.example.test shop1' >>/etc/hosts").Exits(0)
	web1.RunPuppet().Exits(1).Says("Creating a new RSA SSL key")
	manualLeadsTo(t, web1, "Creating a new RSA SSL key", finding.PuppetCertName)
	repairChangesNothing(t, web1, "--live")
	setLine(t, web1, onlyError(t, web1.Doctor("--live"), finding.PuppetCertName, strings.TrimSuffix(sslDir, "/")),
		"certname = "+web1.FQDN)
	isCured(web1)
}

func TestAnAgentsCRLAndBundleAreCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1, forger := enrolledAgent(ca, "web1"), forgerOf(t, ca)

	web1.Write(sslDir+"crl.pem", forger.CRLs(puppettest.Expired))
	web1.RunPuppet().Exits(1).Says("CRL", "has expired")
	manualLeadsTo(t, web1, "The CRL issued by", finding.PuppetCRLExpired)
	onlyError(t, web1.Doctor("--live"), finding.PuppetCRLExpired, sslDir+"crl.pem")
	leavesAlone(t, ca, func() {
		runRemedy(t, onlyError(t, web1.Doctor(), finding.PuppetCRLExpired, sslDir+"crl.pem"), web1).Exits(0)
	})
	isCured(web1)

	t.Log("Half a bundle. The CRL of the other half stays, and is needed once the bundle is whole.")
	bundle := web1.Read(sslDir + "certs/ca.pem")
	web1.Write(sslDir+"certs/ca.pem", forger.Signing.PEM())
	web1.RunPuppet().Exits(1)
	repairChangesNothing(t, web1, "--live")
	untrusted := onlyError(t, web1.Doctor("--live"), finding.PuppetCertUntrusted, sslDir+"certs/ca.pem")
	fingerprint := ca.Run(untrusted.Remedy.Steps[0].Command + " --json").Exits(0).At("result.dirs.0.fingerprint")
	web1.Run(strings.Replace(untrusted.Remedy.Steps[1].Command, "FINGERPRINT", "'"+fingerprint+"'", 1)).Exits(0)
	if got := web1.Read(sslDir + "certs/ca.pem"); got != bundle {
		t.Errorf("the bundle is now:\n%s", got)
	}

	t.Log("No bundle, and the fingerprint of the CA's certificate in ca_fingerprint.")
	web1.Run("rm " + sslDir + "certs/ca.pem; echo 'ca_fingerprint = " +
		strings.ReplaceAll(forger.Signing.Fingerprint(), ":", "") + "' >>" + puppetConf).Exits(0)
	web1.RunPuppet().Exits(1).Says("did not match expected digest")
	manualLeadsTo(t, web1, "did not match expected digest", finding.PuppetCAFingerprint)
	wanted := ca.Run("nodetrust pki locate --role ca --json").Exits(0).At("result.dirs.0.ca_fingerprint")
	failsUnexplained(t, web1)
	report := hasState(t, web1.Doctor().Exits(1), "puppet", finding.Down)
	web1.Run(report.Fix(finding.PuppetCAFingerprint)).Exits(0)
	web1.Run("grep -x 'ca_fingerprint = " + wanted + "' " + puppetConf).Exits(0)
	isCured(web1, ca)
}

func TestAnAgentThatHasLostSightOfItsKeyIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := enrolledAgent(ca, "web1")

	t.Log("The setting ssldir has changed, and the good key is in the old directory.")
	sound := web1.Read(puppetConf)
	web1.Write(puppetConf, sound+"ssldir = /etc/puppet/ssl\n")
	onlyError(t, web1.Doctor("--offline"), finding.PuppetSSLDirMoved, "/etc/puppet/ssl")
	web1.RunPuppet().Exits(1).Says("does not match its private key")
	onlyError(t, web1.Doctor("--offline"), finding.PuppetSSLDirMoved, "/etc/puppet/ssl")
	moved := isDown(t, web1, "puppet", finding.PuppetSSLDirMoved, "/etc/puppet/ssl")
	leavesAlone(t, ca, func() { followSteps(t, moved.Remedy.Steps, web1) })
	isCured(web1, ca)

	t.Log("The key is lost, and there is no backup, which the first step asks for.")
	web1.Write(puppetConf, sound)
	key := sslDir + "private_keys/" + web1.FQDN + ".pem"
	web1.Run("rm -r /etc/puppet/ssl; : >" + key).Exits(0)
	followSteps(t, onlyError(t, web1.Doctor("--live"), finding.PuppetKeyUnreadable, key).Remedy.Steps[1:], web1, ca)
	isCured(web1)
}
