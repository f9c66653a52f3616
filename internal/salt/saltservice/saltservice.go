// Package saltservice tells, without the network, whether Salt's daemons are running and getting through.
package saltservice

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// effects say what it breaks when a daemon is not running.
var effects = map[saltconf.Role]string{
	saltconf.Minion: "this machine answers no jobs",
	saltconf.Master: "no minion can authenticate or get a job",
	saltconf.Syndic: "no job from the master above reaches this master's minions",
}

// Check warns of each daemon that is enabled and stopped, or whose log ends in an identity error.
func Check(m *machine.Machine, asked inquiry.Asked) (service.Report, error) {
	var report service.Report
	for _, role := range []saltconf.Role{saltconf.Minion, saltconf.Master, saltconf.Syndic} {
		configs, err := saltconf.Active(m, role, "")
		if err != nil {
			return report, err
		}
		for _, config := range configs {
			report.CheckState(m, config.Daemon(), effects[role])
			checkLog(m, config, asked, &report)
		}
	}
	return report.Result()
}

func checkLog(m *machine.Machine, config *saltconf.Config, asked inquiry.Asked, report *service.Report) {
	log, err := readLog(m, config)
	report.HasEvidence = report.HasEvidence || len(log.records) > 0
	if err != nil {
		report.Findings.CouldNotCheck(config.Service, err)
		return
	}
	failure, isFailing := log.unansweredFailure()
	switch {
	case !isFailing:
	case config.Role == saltconf.Master:
		report.WarnFailing(config.Service, failure.Failure, finding.NeedsPerson.Remedy(
			finding.Do("fix the errors that doctor finds in the master's keys, and start the master again").
				By(config.RestartCommand(m))))
	default:
		report.WarnFailing(config.Service, failure.Failure, service.AskServer(m, asked, failure.disprovedBy))
	}
}

// DisprovedBy says how far the masters must be asked for a good answer to show that a logged failure is over.
func DisprovedBy(m *machine.Machine, config *saltconf.Config) inquiry.Asked {
	log, _ := readLog(m, config) // Check reports a log that cannot be read.
	if failure, isFailing := log.unansweredFailure(); isFailing {
		return failure.disprovedBy
	}
	return inquiry.SignIn
}
