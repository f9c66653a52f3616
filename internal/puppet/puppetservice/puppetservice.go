// Package puppetservice gives, without the network, the links that show whether Puppet's agent, Puppet Server and
// PuppetDB work: whether each runs, whether it has read its files since they changed, and what it last said.
package puppetservice

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Agent is the name of the agent's service.
const Agent = "puppet"

// Checker adds the services of one machine to its report.
type Checker struct {
	service.Report
	Machine *machine.Machine
}

// FailsNow reports whether a link is broken that no restart is needed to feel. A server that turns away only its own
// command line still serves its agents.
func FailsNow(proof finding.Service) bool {
	return slices.ContainsFunc(proof.LinksThat(finding.Broken), func(link finding.Link) bool {
		switch link.Name {
		case finding.SettingsLink, finding.KeysLink, finding.CurrentLink:
			return false
		case finding.AcceptedLink:
			return proof.Name == Agent
		}
		return true
	})
}

// List adds a service to the report.
func (c *Checker) List(proof finding.Service) {
	proof.WorksUntilRestart = proof.WorksUntilRestart && !FailsNow(proof)
	c.Services = append(c.Services, proof)
}

// setWorking gives a service the working link that its last word decides, and reports any failure.
func (c *Checker) setWorking(proof *finding.Service, word Word, remedy *finding.Remedy) {
	isRunning := service.IsObservable(c.Machine)
	switch {
	case word.Outcome == Failed && !isRunning:
		c.WarnFailing(proof.Name, word.Failure, remedy)
	case word.Outcome == Failed:
		proof.Set(finding.WorkingLink, finding.Broken, word.Describe())
		c.Findings = append(c.Findings, word.Finding(proof.Name, remedy))
	case word.Outcome == Unrelated:
		c.Findings.AddAs(finding.Warning, finding.ServiceFailing, proof.Name,
			fmt.Sprintf("%s failed at %s, but not because of a key or certificate. %s says: %s", proof.Name,
				text.Timestamp(word.Time), word.File, service.Quote(word.Line)),
			finding.Manual("correct the code or the setting that the message names"))
		if isRunning {
			proof.Set(finding.WorkingLink, finding.Proven, "its last failure was not about identity")
		}
	case word.Outcome == Succeeded && isRunning:
		proof.Set(finding.WorkingLink, finding.Proven,
			"no failure since "+text.Timestamp(word.Time))
	}
}

// setStale records that a daemon runs with something that has changed since. That alone does not stop it.
func (c *Checker) setStale(proof *finding.Service, detail string, remedy *finding.Remedy) {
	proof.Set(finding.CurrentLink, finding.Broken, detail)
	proof.WorksUntilRestart = true
	c.Findings.Add(finding.ServiceStale, proof.Name, proof.Name+" is not current: "+detail, remedy)
}

func (c *Checker) systemctl(step, verb, unit string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do(step).By(c.Machine.Shell().Call("systemctl", verb, unit)))
}
