//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

const (
	agentDefaults = "/etc/default/puppet"
	sitePP        = "/etc/puppet/code/environments/production/manifests/site.pp"
	agentIsIdle   = "test ! -e /var/cache/puppet/state/agent_catalog_run.lock"
)

// restartAgent restarts the daemon, and waits for its run to get as far as these words and to end.
func restartAgent(agent *hosts.Host, words string) {
	agent.Run("systemctl reset-failed; systemctl restart puppet").Exits(0)
	agent.WaitForLog("puppet", words)
	agent.WaitUntil(agentIsIdle)
}

func TestOutagesOfTheAgentsDaemonAreNamed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1, server := ca.SignedPuppetAgent("web1"), ca.FQDN+":8140"
	sound := web1.Read(puppetConf)
	isWell := func() {
		t.Helper()
		restartAgent(web1, "Applied catalog")
		hasState(t, web1.Doctor().Exits(0).Finds(), "puppet", finding.Working)
		ca.Doctor().Exits(0).Finds()
	}

	t.Log("P18: a dead proxy in the unit's environment, which a run by hand does not have.")
	web1.Write(agentDefaults, "http_proxy=http://127.0.0.1:9\n")
	hasState(t, web1.Doctor().Exits(0).Finds("service.stale"), "puppet", finding.Working)
	restartAgent(web1, "Could not send report")
	web1.RunPuppet().Exits(0)
	says(t, isDown(t, web1, "puppet", finding.PuppetServerUnreachable, server), "http_proxy in "+agentDefaults)

	t.Log("P18: another certname, and another ssldir, among its arguments.")
	web1.Write(agentDefaults, "PUPPET_EXTRA_OPTS='--certname other'\n")
	web1.Run("systemctl restart puppet").Exits(0)
	web1.WaitUntil("test -e " + sslDir + "certificate_requests/other.pem")
	says(t, isDown(t, web1, "puppet", finding.PuppetCertName, strings.TrimSuffix(sslDir, "/")), agentDefaults)
	web1.Write(agentDefaults, "PUPPET_EXTRA_OPTS='--ssldir /srv/ssl'\n")
	web1.Run("systemctl restart puppet").Exits(0)
	web1.WaitForLog("puppet", "does not match its private key")
	isDown(t, web1, "puppet", finding.PuppetSSLDirMoved, "/srv/ssl")
	web1.Run("rm " + agentDefaults + "; find " + sslDir + " -name other.pem -delete").Exits(0)

	t.Log("P25: the refresh of the CA bundle fails, which leaves no report.")
	web1.Write(puppetConf, sound+"ca_server = "+ca.Name+"\n")
	web1.Run("touch -d '3 days ago' " + sslDir + "certs/ca.pem").Exits(0)
	restartAgent(web1, "did not match server certificate")
	hasState(t, web1.Doctor("--offline").Exits(1).Says("The journal says"), "puppet", finding.Down)
	isDown(t, web1, "puppet", finding.PuppetServerName, ca.Name+":8140")

	t.Log("The daemon goes on failing with the setting that it has read.")
	web1.Write(puppetConf, sound)
	followSteps(t, isDown(t, web1, "puppet", finding.ServiceStale, "puppet").Remedy.Steps, web1)
	web1.WaitForLog("puppet", "Applied catalog")

	t.Log("P25: no server of the list answers, which leaves no report either.")
	web1.Write(puppetConf, sound+"usecacheonfailure = false\nserver_list = "+ca.FQDN+":8141\n")
	restartAgent(web1, "Could not select a functional")
	hasState(t, web1.Doctor("--offline").Exits(1).Says("The journal says", ":8141"), "puppet", finding.Down)
	isDown(t, web1, "puppet", finding.PuppetServerUnreachable, ca.FQDN+":8141")

	t.Log("With a second server, the very thing that it complained of is proven. So is that it needs no CA.")
	web1.Write(puppetConf, sound+"server_list = "+ca.FQDN+":8141,"+ca.FQDN+"\nca_server = "+ca.FQDN+"\nca_port = 9\n")
	hasState(t, web1.Doctor().Exits(0).FindsErrors(), "puppet", finding.Working)
	web1.Run("touch -d '3 days ago' " + sslDir + "certs/ca.pem").Exits(0)
	restartAgent(web1, "Applied catalog")
	hasState(t, web1.Doctor().Exits(0).Says("does not need its CA", "has another server"), "puppet", finding.Working)
	web1.Write(puppetConf, sound)
	isWell()

	t.Log("Somebody disables it, and then it dies.")
	web1.Run("puppet agent --disable").Exits(0)
	disabled := onlyWarning(t, hasState(t, web1.Doctor(), "puppet", finding.Stopped), finding.ServiceStopped)
	followSteps(t, disabled.Remedy.Steps, web1)
	web1.Run("systemctl kill --signal=KILL puppet").Exits(0)
	web1.WaitUntil("systemctl is-failed puppet")
	isDown(t, web1, "puppet", finding.ServiceFailing, "puppet")
}

func TestAnAgentsLastRunIsWeighed(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := enrolledAgent(ca, "web1")
	sound := web1.Read(puppetConf)

	t.Log("An agent that has never run is not proven, until it has.")
	report := hasState(t, web1.Doctor().Exits(3), "puppet", finding.Unproven)
	followSteps(t, report.Finding(finding.Incomplete).Remedy.Steps, web1)
	hasState(t, web1.Doctor().Exits(0).Finds(), "puppet", finding.Working)

	t.Log("P17: a node name that is not the certname. A good certificate does not disprove the 403.")
	web1.Write(puppetConf, sound+"node_name_value = shop\n")
	says(t, isDown(t, web1, "puppet", finding.PuppetRequestForbidden, web1.FQDN), "node_name_value")
	web1.RunPuppet().Exits(1).Says("Error 403")
	web1.Write(puppetConf, sound)
	isDown(t, web1, "puppet", finding.PuppetRequestForbidden, web1.FQDN)

	t.Log("A manifest that does not compile is not about identity.")
	ca.Write(sitePP, "fail('not today')\n")
	web1.RunPuppet().Exits(1).Says("not today")
	for _, host := range []*hosts.Host{web1, ca} {
		says(t, onlyWarning(t, host.Doctor(), finding.ServiceFailing), "not because of a key or certificate")
	}

	t.Log("P22: the eyaml pair is replaced, and the data is not encrypted again.")
	const production = "/etc/puppet/code/environments/production"
	ca.Write(production+"/hiera.yaml", eyamlHierarchy)
	ca.Run(`cd /etc/puppet; eyaml createkeys; mkdir ` + production + `/data
		eyaml encrypt --output string --label password --string open-sesame >` + production + `/data/secrets.eyaml
		mv keys /root/old-keys; eyaml createkeys; chown -R puppet: keys /root/old-keys`).Exits(0)
	// Now and then a wrong key opens a value to garbage, which the manifest must not take.
	ca.Write(sitePP, "unless lookup('password') == 'open-sesame' { fail('hiera-eyaml backend error decrypting') }\n")
	web1.RunPuppet().Exits(1).Says("Error 500")
	says(t, isDown(t, web1, "puppet", finding.PuppetKeyMismatch, "eyaml"), "restore the key pair")
	isDown(t, ca, "puppetserver", finding.PuppetKeyMismatch, "eyaml")
	ca.Run("rm -r /etc/puppet/keys; mv /root/old-keys /etc/puppet/keys").Exits(0)
	isCured(web1, ca)

	t.Log("P17: a certname that ends in a dot.")
	dotted := web1.FQDN + "."
	web1.Write(puppetConf, sound+"certname = "+dotted+"\n")
	web1.Run("puppet ssl submit_request").Exits(0)
	ca.Run("puppetserver ca sign --certname " + dotted).Exits(0)
	web1.RunPuppet().Exits(1).Says("Error 403")
	setLine(t, web1, isDown(t, web1, "puppet", finding.PuppetRequestForbidden, dotted), "certname = "+web1.FQDN)
	isCured(web1)
	onlyWarning(t, ca.Doctor(), finding.PuppetRequestForbidden) // The CA still has that certificate.
}
