package puppetservice

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// History is what the agent's runs have left behind.
type History struct {
	Word
	// Node is the name under which the last run that left a report asked, and Server is whom, if it says.
	Node, Server string
	// IsConfined means that the daemon's unit does not let it use the network as other programs do.
	IsConfined bool
	// unread is why the report could not be read.
	unread error
	// stuckSince is when the daemon began to fail before its runs, if it still does.
	stuckSince time.Time
}

// HasRun reports whether the agent has ever run, as far as is known.
func (h History) HasRun() bool { return h.Outcome != Unheard }

// readHistory takes the latest word of the report, the journal, the cached catalog and the summary.
// An agent that no unit runs is found in the journal by its tag.
func readHistory(m *machine.Machine, c *puppetconf.Config, hasUnit bool) (h History) {
	var latest run
	consider := func(r run, lead time.Duration) {
		if r.source != "" && r.end.After(latest.end.Add(lead)) {
			latest = r
		}
	}
	summary, isAgents, _ := readSummary(m, c.Get("lastrunfile")) // It is only the last resort.
	if isAgents {
		report, err := readReport(m, c.Get("lastrunreport"))
		if h.Node, h.Server = report.node, report.server; !machine.IsAbsent(err) {
			h.unread = err
		}
		consider(report, 0)
	}
	name := Agent
	if !hasUnit && !m.IsWindows() {
		name = machine.TaggedBy("puppet-agent")
	}
	entries, err := service.Journal(m, name)
	if !errors.Is(err, machine.ErrNoSystemLog) {
		h.unread = cmp.Or(h.unread, err)
	}
	logged := lastRunIn(entries, runningPID(m, c))
	if h.IsConfined = hasUnit && isConfined(m); h.IsConfined && logged.source != "" {
		latest, isAgents = run{}, false // What a run by hand has left says nothing of such a daemon.
	}
	if consider(logged.run, 0); logged.isUnfinished && hasUnit {
		h.stuckSince = logged.errors[0].Time
	}
	if h.unread != nil { // What is left cannot tell of a run that fell back on its cache.
		return h
	}
	catalog := m.Join(c.Get("client_datadir"), "catalog", c.Get("node_name_value")+".json")
	if cached, err := m.ModTime(catalog); err == nil && isAgents {
		consider(run{source: catalog, end: cached, isApplied: true}, 0)
	}
	if isAgents && (latest.source == catalog || !summary.isApplied || latest.source == "") {
		consider(summary, sameRun)
	}
	if latest.source != "" {
		h.Word = latest.word()
	}
	return h
}

func isConfined(m *machine.Machine) bool {
	unit, _ := m.Unit(Agent) // Whoever loads the settings reports a failure.
	return slices.ContainsFunc([]string{
		"PrivateNetwork", "NetworkNamespacePath", "RestrictAddressFamilies", "IPAddressDeny",
	}, func(name string) bool { return !slices.Contains([]string{"", "no", "false"}, unit.Setting(name).Value) })
}

// sameRun is how far apart the records of one run may be written.
const sameRun = 5 * time.Second

// runningPID is that of a run which has not ended, or 0.
func runningPID(m *machine.Machine, c *puppetconf.Config) int {
	data, _ := m.ReadFile(c.Get("agent_catalog_run_lockfile"), limit.Key) // As a rule there is none.
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return pid
}
