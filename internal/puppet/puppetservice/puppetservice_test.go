package puppetservice

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/service"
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

func historyOf(t *testing.T, m *machine.Machine) History {
	config, err := puppetconf.Load(m, puppetconf.Default(m), puppetconf.Agent, nil)
	machinetest.Must(t, err)
	return readHistory(m, config, true)
}

func TestTheReportGivesTheLastWord(t *testing.T) {
	revoked, sound := recorded(t, "revoked"), recorded(t, "sound")
	const gaveUp = "Could not retrieve catalog from remote server: "
	saying := func(words string) string {
		return regexp.MustCompile(gaveUp+".*").ReplaceAllString(revoked, gaveUp+words)
	}
	endless := strings.Repeat("- level: notice\n  message: changed\n  source: File[x]\n", headSize/40)
	fromCache := strings.Replace(sound, "cached_catalog_status: not_used", "cached_catalog_status: on_failure", 1)
	for name, c := range map[string]struct {
		report    string
		outcome   Outcome
		quotes    string
		isRefusal bool
	}{
		"sound":            {sound, Succeeded, "", false},
		"revoked":          {revoked, Failed, "sslv3 alert certificate unknown", true},
		"a wrong name":     {recorded(t, "wrong-name"), Failed, "did not match server certificate", true},
		"a wrong port":     {recorded(t, "wrong-port"), Failed, "Connection refused", true},
		"a cached catalog": {recorded(t, "cached-catalog"), Failed, "Connection refused", true},
		"CRLF and a BOM":   {"\ufeff" + strings.ReplaceAll(revoked, "\n", "\r\n"), Failed, "sslv3 alert", true},
		"a log past the limit": {
			strings.Replace(revoked, "metrics:\n", endless+"metrics:\n", 1), Failed, "sslv3 alert", true,
		},
		"a long run from the cache": {
			strings.Replace(fromCache, "metrics:\n", endless+"metrics:\n", 1), Failed, "no new catalog", false,
		},
		"a 403":                    {saying("Error 403 on SERVER"), Failed, "403", false},
		"the server's own failure": {saying("Error 500 on SERVER"), Failed, "500", false},
		"a bad setting": {
			saying("Parameter source failed on File[/facts.d]: relative"), Failed, "Parameter", false,
		},
		"bad code":              {saying("Error 500 on SERVER Evaluation Error"), Unrelated, "Evaluation", false},
		"code that needs a key": {saying("Error 500 on SERVER Evaluation Error eyaml"), Failed, "eyaml", false},
	} {
		t.Run(name, func(t *testing.T) {
			h := historyOf(t, agentWith(t, c.report))
			if h.Outcome != c.outcome || !strings.Contains(h.Line, c.quotes) || h.IsRefusal() != c.isRefusal {
				t.Errorf("got %+v, of which IsRefusal is %v", h, h.IsRefusal())
			}
		})
	}
}

func TestAReportThatCannotBeReadIsNoSuccess(t *testing.T) {
	for _, report := range []string{"", "logs: [", "just words"} {
		if h := historyOf(t, agentWith(t, report)); h.unread == nil || h.HasRun() {
			t.Errorf("%q gives %+v", report, h)
		}
	}
}

// journalOf reads lines of the form "PID message", in which "!" marks an error.
func journalOf(lines string) (entries []machine.LogEntry) {
	for line := range strings.Lines(lines) {
		pid, message, _ := strings.Cut(strings.TrimSpace(line), " ")
		entry := machine.LogEntry{Time: time.Now().Add(time.Hour)}
		entry.PID, _ = strconv.Atoi(pid)
		entry.Message, entry.IsError = strings.CutPrefix(message, "!")
		entries = append(entries, entry)
	}
	return entries
}

const (
	appliedLine = "20 Applied catalog in 0.04 seconds\n"
	refusedLine = "Failed to open TCP connection to ca.example.test:8141\n"
)

func TestTheJournalHasTheLastWordAfterTheReport(t *testing.T) {
	for name, c := range map[string]struct {
		journal string
		outcome Outcome
		quotes  string
	}{
		"an error that no list has": {appliedLine + "10 !Something new", Failed, "Something new"},
		"and a run since":           {"10 !Something new\n" + appliedLine, Succeeded, ""},
		"printed with --verbose":    {"10 \x1b[1;31mError: Something new\x1b[0m", Failed, "Something new"},
		"a run from the cache": {
			"20 !" + refusedLine + "20 !Could not select a functional puppet server\n" + appliedLine, Failed, ":8141",
		},
		"a CA that is not needed": {
			appliedLine + "10 !" + refusedLine + "10 Failed to refresh CRL, using existing CRL", Succeeded, "",
		},
		"a report that was not sent": {
			appliedLine + "20 !Could not send report: no\n20 !Wrapped exception:", Succeeded, "",
		},
		"a resource that failed": {"20 !'false' returned 1\n20 !(/Stage[main]/X) no\n" + appliedLine, Succeeded, ""},
		"systemd's own error":    {appliedLine + "1 !Failed to start", Succeeded, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := agentWith(t, recorded(t, "sound"))
			m.SystemLog = func(string) ([]machine.LogEntry, error) { return journalOf(c.journal), nil }
			if h := historyOf(t, m); h.Outcome != c.outcome || !strings.Contains(h.Line, c.quotes) {
				t.Errorf("got %+v", h)
			}
		})
	}
}

func TestARunThatGoesOnHasNotHadItsLastWord(t *testing.T) {
	if got := lastRunIn(journalOf(appliedLine+"30 !'false' returned 1"), 30).word(); got.Outcome != Succeeded {
		t.Errorf("got %+v", got)
	}
}

const (
	logTime  = "2027-01-01T10:21:36.393Z "
	compiled = logTime + "INFO  [qtp1-65] [puppetserver] Puppet Compiled catalog for web1 in environment production\n"
	noEyaml  = logTime + "ERROR [qtp1-65] [puppetserver] Puppet Server Error: hiera-eyaml backend error decrypting\n"
)

func TestAServersLastWordIsAboutItsOwnWork(t *testing.T) {
	for log, want := range map[string]Outcome{
		"":                 Succeeded,
		compiled + noEyaml: Failed,
		noEyaml + compiled: Succeeded,
		strings.Replace(noEyaml, "2027", "2026", 1):                                               Succeeded,
		logTime + "ERROR [qtp1-63] [p.t.a.rules] Forbidden request: 10.0.0.9 access to /autosign": Succeeded,
		logTime + "ERROR [qtp1-65] [puppetserver] Puppet Server Error: Evaluation Error: no":      Unrelated,
		logTime + "ERROR [qtp1-65] [p.r.core] Oops\njava.nio.file.AccessDeniedException: serial":  Failed,
	} {
		start := service.Failure{Time: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
		if got := lastServerWord(parseServerLog("log", strings.Split(log, "\n")), start); got.Outcome != want {
			t.Errorf("%q gives %+v", log, got)
		}
	}
}

func FuzzLastWords(f *testing.F) {
	for _, seed := range []string{recorded(f, "revoked"), appliedLine + "10 !" + refusedLine, compiled + noEyaml} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		report, _ := parseReport("report", []byte(data), []byte(data), time.Time{})
		for _, word := range []Word{
			report.word(), lastRunIn(journalOf(data), 0).word(),
			lastServerWord(parseServerLog("log", strings.Split(data, "\n")), service.Failure{}),
		} {
			if word.Outcome == Unheard || word.Outcome == Succeeded && word.Line != "" {
				t.Errorf("got %+v", word)
			}
		}
	})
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
