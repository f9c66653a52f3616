// Package puppetservice tells, without the network, whether Puppet's agent and server
// are running, and whether the agent's last run got through to its server.
package puppetservice

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// Agent is the name of the agent's service.
const Agent = "puppet"

// Check warns of a service that is enabled and stopped, and of a last run that an identity error kept from its catalog.
func Check(m *machine.Machine, asked inquiry.Asked) (service.Report, error) {
	installs := puppetconf.Installs(m, "")
	if len(installs) == 0 {
		return service.Report{}, finding.ErrNotApplicable
	}
	install := installs[0]
	var report service.Report
	report.CheckState(m, install.AgentDaemon(), "it makes no scheduled runs")
	if install.HasServer {
		report.CheckState(m, install.ServerDaemon(), "no agent gets a certificate or a catalog from it")
	}
	config, err := puppetconf.Load(m, install, puppetconf.Agent, nil)
	if err != nil {
		return report, err
	}
	if !config.IsSound() {
		return report.Result() // The defaults of settings that do not load say nothing of where the report is.
	}
	run, err := readLastRun(m, config.Get("lastrunreport"))
	if machine.IsAbsent(err) {
		return report.Result()
	} else if err != nil {
		return report, err
	}
	if failure, hasFailed := run.identityFailure(); hasFailed {
		report.WarnFailing(Agent, failure, service.AskServer(m, asked, inquiry.Live))
	}
	return report, nil
}
