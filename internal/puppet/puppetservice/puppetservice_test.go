package puppetservice

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

func agentWith(t testing.TB, report string) *machine.Machine {
	return machinetest.Linux(t, machinetest.Files{
		"etc/puppetlabs/puppet/puppet.conf":                      "[main]\nserver = ca.example.test\n",
		"opt/puppetlabs/puppet/cache/state/last_run_report.yaml": report,
	})
}

func recorded(t testing.TB, name string) string {
	return machinetest.ReadFixture(t, "puppet/last-run/"+name+".yaml")
}

func TestTheLastRunIsQuotedIfItWasTurnedAway(t *testing.T) {
	revoked := recorded(t, "revoked")
	const gaveUp = "Could not retrieve catalog from remote server: "
	endless := strings.Repeat("- level: notice\n  message: changed\n  source: File[x]\n", headSize/40)
	for name, c := range map[string]struct{ report, at, quotes string }{
		"sound":            {report: recorded(t, "sound")},
		"revoked":          {revoked, "2026-12-26T09:26:06Z", "sslv3 alert certificate unknown"},
		"a wrong name":     {recorded(t, "wrong-name"), "2026-12-26T09:25:", "did not match server certificate"},
		"a wrong port":     {recorded(t, "wrong-port"), "2026-12-26T09:2", "Connection refused"},
		"a cached catalog": {recorded(t, "cached-catalog"), "2026-12-26T09:25:", "Connection refused"},
		"CRLF and a BOM":   {"\ufeff" + strings.ReplaceAll(revoked, "\n", "\r\n"), "09:26:06Z", "sslv3 alert"},
		"a log past the limit": {
			strings.Replace(revoked, "metrics:\n", endless+"metrics:\n", 1), "09:26:06Z", "sslv3 alert",
		},
		"the server's own failure": {report: strings.Replace(revoked, gaveUp, gaveUp+"Error 500 on SERVER: ", 1)},
		"a resource's failure":     {report: strings.ReplaceAll(revoked, "source: Puppet", "source: File[x]")},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := Check(agentWith(t, c.report), inquiry.Files)
			machinetest.Must(t, err)
			findings := report.Findings
			if c.quotes == "" && len(findings) == 0 {
				return
			} else if c.quotes == "" || len(findings) != 1 {
				t.Fatalf("got %+v", findings)
			}
			f := findings[0]
			if f.ID != finding.ServiceFailing || f.Severity != finding.Warning || f.Subject != "puppet" ||
				!strings.Contains(f.Message, c.at) || !strings.Contains(f.Message, c.quotes) ||
				!slices.Equal(f.Remedy.Argv[:3], []string{"nodetrust", "doctor", "--live"}) {
				t.Errorf("got %+v", f)
			}
		})
	}
}

func TestAReportThatCannotBeReadIsNoSuccess(t *testing.T) {
	for _, report := range []string{"", "logs: [", "just words"} {
		if _, err := Check(agentWith(t, report), inquiry.Files); err == nil ||
			errors.Is(err, finding.ErrNotApplicable) {
			t.Errorf("%q gives %v", report, err)
		}
	}
}

func TestProcessesAreRecognised(t *testing.T) {
	for line, want := range map[string][2]bool{
		"/usr/bin/ruby /usr/bin/puppet agent --no-daemonize":                      {true, false},
		"/opt/puppetlabs/puppet/bin/ruby /opt/puppetlabs/puppet/bin/puppet agent": {true, false},
		"puppet agent": {true, false},
		"/usr/bin/java -Xms1g -jar /usr/share/puppetserver/puppetserver.jar --config /c": {false, true},
		"java -cp /opt/apps/puppet-server-release.jar:/opt/facter.jar clojure.main":      {false, true},
		"/usr/bin/ruby /usr/bin/puppet apply agent":                                      {},
		"puppet agent: applying configuration":                                           {},
		"puppet agent --test":                                                            {},
		"man puppet agent":                                                               {},
		"unzip /usr/share/puppetserver/puppetserver.jar":                                 {},
		"ruby": {},
	} {
		words, install := strings.Fields(line), puppetconf.Install{}
		if [2]bool{install.AgentDaemon().IsCommand(words), install.ServerDaemon().IsCommand(words)} != want {
			t.Errorf("%s: want agent and server to be %v", line, want)
		}
	}
}
