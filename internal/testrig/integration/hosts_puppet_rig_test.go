//go:build integration

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Debian's paths.
const (
	caDir      = "/etc/puppet/puppetserver/ca/"
	sslDir     = "/var/lib/puppet/ssl/"
	puppetConf = "/etc/puppet/puppet.conf"
)

// idleAgent makes an agent that runs only when the test runs it.
func idleAgent(ca *hosts.Host, name string) *hosts.Host {
	agent := ca.PuppetAgent(name)
	agent.Run("systemctl disable puppet").Exits(0)
	return agent
}

// enrolledAgent is idleAgent with a certificate.
func enrolledAgent(ca *hosts.Host, name string) *hosts.Host {
	agent := idleAgent(ca, name)
	agent.Run("puppet ssl submit_request").Exits(0)
	ca.Run("puppetserver ca sign --certname " + agent.FQDN).Exits(0)
	agent.Run("puppet ssl download_cert").Exits(0)
	return agent
}

// forgerOf lets a test sign with a real CA's keys, so that it need not wait years for something to expire.
func forgerOf(t *testing.T, ca *hosts.Host) *puppettest.CA {
	t.Helper()
	return puppettest.LoadCA(t, ca.Read(caDir+"ca_crt.pem"), ca.Read(caDir+"ca_key.pem"), ca.Read(caDir+"root_key.pem"))
}

func pairOf(t *testing.T, host *hosts.Host) puppettest.Pair {
	t.Helper()
	return puppettest.LoadPair(t,
		host.Read(sslDir+"certs/"+host.FQDN+".pem"), host.Read(sslDir+"private_keys/"+host.FQDN+".pem"))
}

// onlyError requires that a report shows one error, with this id and subject, and returns it.
func onlyError(t *testing.T, report testrig.Result, id finding.ID, subject string) finding.Finding {
	t.Helper()
	findings, err := testrig.Findings(report.Exits(1).Stdout)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, findings)
	shown := slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool { return f.Severity != finding.Error })
	if len(shown) != 1 || shown[0].ID != id || shown[0].Subject != subject {
		t.Fatalf("want only the error %s about %s from %s", id, subject, report)
	}
	return shown[0]
}

// runRemedy runs a remedy's argv as it is, on the host that it names or else on the one that reported it.
func runRemedy(t *testing.T, f finding.Finding, reporter *hosts.Host, others ...*hosts.Host) testrig.Result {
	t.Helper()
	return hostNamed(t, f.Remedy.Host, reporter, others).Run(shell.POSIX.Command(f.Remedy.Argv...))
}

// followSteps types the command of each step as it is printed, and requires that it succeeds.
func followSteps(t *testing.T, steps []finding.Step, reporter *hosts.Host, others ...*hosts.Host) {
	t.Helper()
	for _, step := range steps {
		if step.Command == "" {
			t.Fatalf("the step %q has no command", step)
		}
		hostNamed(t, step.Host, reporter, others).Run(step.Command).Exits(0)
	}
}

func hostNamed(t *testing.T, name string, reporter *hosts.Host, others []*hosts.Host) *hosts.Host {
	t.Helper()
	if name == "" {
		return reporter
	}
	i := slices.IndexFunc(others, func(h *hosts.Host) bool { return h.FQDN == name })
	if i < 0 {
		t.Fatalf("the advice is for %s, which is not one of the test's hosts", name)
	}
	return others[i]
}

// onlyWarning requires that a report shows no error and one warning, with this id, and returns it.
func onlyWarning(t *testing.T, report testrig.Result, id finding.ID) finding.Finding {
	t.Helper()
	findings, err := testrig.Findings(report.Exits(0).Stdout)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, findings)
	shown := slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool { return f.Severity == finding.Info })
	if len(shown) != 1 || shown[0].ID != id {
		t.Fatalf("want only the warning %s from %s", id, report)
	}
	return shown[0]
}

// puppetFiles lists each of Puppet's settings and keys on a host, with its owner, mode and hash.
func puppetFiles(host *hosts.Host) string {
	return host.Run(`find /etc/puppet /var/lib/puppet -name nodetrust-backup -prune -o -type f \
		-printf '%p %u:%g %m ' -exec sha256sum {} \; | sort`).Exits(0).Stdout
}

// leavesAlone requires that Puppet's files on a host are the same after do.
func leavesAlone(t *testing.T, host *hosts.Host, do func()) {
	t.Helper()
	before := puppetFiles(host)
	do()
	if diff := cmp.Diff(before, puppetFiles(host)); diff != "" {
		t.Errorf("the files of %s changed (-before +after):\n%s", host.Name, diff)
	}
}

// repairChangesNothing is for an outage that needs a decision or a person.
func repairChangesNothing(t *testing.T, host *hosts.Host, flags string) {
	t.Helper()
	leavesAlone(t, host, func() { host.Run("nodetrust repair --json "+flags).Exits(1).Has("changed", "false") })
}

// waitUntilServerTakes waits out the moment that the server needs to load a changed CRL.
func waitUntilServerTakes(agent, ca *hosts.Host, takes bool) {
	ask := "curl -fsk --cert " + sslDir + "certs/" + agent.FQDN + ".pem --key " + sslDir + "private_keys/" +
		agent.FQDN + ".pem https://" + ca.FQDN + ":8140/puppet-ca/v1/expirations"
	if !takes {
		ask = "! " + ask
	}
	agent.WaitUntil(ask)
}

// isCured requires a clean run of the agent, after which plain doctor finds nothing there or on the other hosts.
func isCured(agent *hosts.Host, others ...*hosts.Host) {
	agent.RunPuppet().Exits(0)
	agent.Doctor().Exits(0).Finds().Has("result.services.0.state", "working")
	for _, host := range others {
		host.Doctor().Exits(0).Finds()
	}
}

// workingAgent is enrolledAgent after its first run.
func workingAgent(ca *hosts.Host, name string) *hosts.Host {
	agent := idleAgent(ca, name)
	agent.Run("puppet ssl submit_request").Exits(0)
	ca.Run("puppetserver ca sign --certname " + agent.FQDN).Exits(0)
	agent.RunPuppet().Exits(0)
	return agent
}

// isDown requires that plain doctor calls a service down, with and without its explanations, and that this cause is
// its one error. It returns that.
func isDown(t *testing.T, host *hosts.Host, service string, cause finding.ID, subject string) finding.Finding {
	t.Helper()
	failsUnexplained(t, host)
	return onlyError(t, hasState(t, host.Doctor(), service, finding.Down), cause, subject)
}

// says requires that a finding's message or remedy has these words.
func says(t *testing.T, f finding.Finding, parts ...string) finding.Finding {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(f.Message+f.Fix, part) {
			t.Errorf("want %q in %+v", part, f)
		}
	}
	return f
}
