package puppetservice

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// AgentState is what the machine shows of its agent.
type AgentState struct {
	History
	finding.Service
	// IsUsed is false for a package that nothing runs, as on many servers.
	IsUsed bool
	// DaemonHasTried means that its daemon runs or has run, and so has gone where the settings point.
	DaemonHasTried bool
	// IsStuck means that the daemon keeps failing with settings that have changed since.
	IsStuck bool
	// Changed is when the agent last got other settings: from puppet.conf, or by a start of its daemon.
	Changed time.Time
}

// Agent gives the agent's links. isEnrolled means that it has keys which are not just those of a server.
func (c *Checker) Agent(config *puppetconf.Config, isEnrolled bool, asked inquiry.Asked) AgentState {
	m, daemon, before := c.Machine, config.AgentDaemon(), len(c.Findings)
	a := AgentState{Service: c.CheckState(m, daemon, "it makes no scheduled runs")}
	a.ID = config.Get("certname")
	isExpected, _ := daemon.IsExpected(m) // CheckState has reported it.
	run, _ := daemon.Running(m)
	hasDied := a.Link(finding.RunningLink).Status == finding.Broken && !a.IsStopped
	hasDaemon := isExpected || run.IsRunning || hasDied
	if config.IsSound() { // The defaults of settings that do not load say nothing of where the report is.
		a.History = readHistory(m, config, hasDaemon)
	}
	if a.IsUsed = hasDaemon || isEnrolled || a.HasRun(); !a.IsUsed {
		return a
	}
	a.DaemonHasTried = run.IsRunning || hasDaemon && a.HasRun()
	a.Changed, _ = m.ModTime(config.File) // It need not exist.
	if run.IsRunning {
		c.proveAgentCurrent(&a, config, run.Since, c.Findings[before:].Has(finding.ServiceStale))
		// A daemon makes a run as soon as it has started, and no other can be made beside that.
		isRunDue := a.Time.Before(run.Since.Truncate(time.Second)) && config.Get("splay") != "true"
		a.IsSettling = isRunDue || runningPID(m, config) != 0
		a.Changed = slices.MaxFunc([]time.Time{a.Changed, run.Since}, time.Time.Compare)
	} else if !hasDaemon && service.IsObservable(m) {
		a.IsStopped, a.Remedy = false, nil
		a.Set(finding.RunningLink, finding.Proven, "it is run by a timer, by cron or by hand")
	}
	c.checkDisabled(&a, config)
	c.setWorking(&a.Service, a.Word, service.AskServer(m, asked, inquiry.Live))
	switch stateDir := config.Get("statedir"); {
	case !a.IsStopped && m.IsFull(stateDir, "root"): // A run that cannot take its lock leaves no report.
		a.Set(finding.WorkingLink, finding.Broken, "no run can start, because the file system of "+stateDir+" is full")
		a.Remedy = finding.Manual("make room there")
	case a.unread != nil:
		a.Set(finding.WorkingLink, finding.Undecided, a.unread.Error())
		c.Findings.CouldNotCheck(config.Get("lastrunreport"), a.unread)
	case !a.HasRun() && !a.IsStopped && config.IsSound() && service.IsObservable(m):
		a.Set(finding.WorkingLink, finding.Undecided, "neither a report nor the journal tells of any run")
		c.Findings.Add(finding.Incomplete, Agent,
			"could not tell whether the agent works, because neither a report nor the journal tells of any run",
			finding.NeedsPerson.Remedy(finding.Do("run the agent once, which with --noop changes nothing").
				By(config.Command(m, "agent", "--test", "--noop"))))
	}
	return a
}

// proveAgentCurrent is for a daemon that runs. It reads its keys for each run, and puppet.conf between two runs. So
// only its arguments and environment can be out of date, unless it never gets as far as a run.
func (c *Checker) proveAgentCurrent(a *AgentState, config *puppetconf.Config, since time.Time, isSaid bool) {
	restart := finding.ByRestart("restart it", c.Machine.Shell().Call("systemctl", "restart", Agent))
	changed := config.ChangedAtStart()
	switch {
	case a.stuckSince.After(since) && a.Changed.After(a.stuckSince):
		detail := fmt.Sprintf("it has been failing before its runs since %s, and so has not read %s, which changed "+
			"at %s", text.Timestamp(a.stuckSince), config.File, text.Timestamp(a.Changed))
		a.IsStuck = true
		a.Set(finding.CurrentLink, finding.Broken, detail)
		c.Findings.AddAs(finding.Error, finding.ServiceStale, Agent, Agent+" is not current: "+detail, restart)
	case len(changed) > 0 && isSaid:
		a.WorksUntilRestart = true
		a.Set(finding.CurrentLink, finding.Broken, "its unit now gives it another "+text.Join(changed))
	case len(changed) > 0:
		c.setStale(&a.Service, "its unit now gives it another "+text.Join(changed)+", which was not checked",
			c.systemctl("if the change is meant, restart it", "restart", Agent))
	default:
		a.Set(finding.CurrentLink, finding.Proven, "it reads its keys and puppet.conf for each run")
	}
}

// checkDisabled is for `puppet agent --disable`, which stops the runs and leaves the daemon.
func (c *Checker) checkDisabled(a *AgentState, config *puppetconf.Config) {
	m, lock := c.Machine, config.Get("agent_disabled_lockfile")
	if a.Link(finding.RunningLink).Status != finding.Proven || !m.Exists(lock) {
		return
	}
	a.IsStopped = true
	a.Set(finding.RunningLink, finding.Broken, "somebody has disabled its runs")
	c.Findings.Add(finding.ServiceStopped, Agent, "the agent is disabled, so it makes no runs. "+lock+" says why",
		finding.NeedsPerson.Remedy(finding.Do("unless that is still meant, enable it").
			By(config.Command(m, "agent", "--enable"))))
}
