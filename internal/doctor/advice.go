package doctor

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// This file betters the remedies of one check with what another has seen.

// leaveSettingsToPuppet keeps repair from correcting a setting that the next Puppet run would put back.
func (all *gathered) leaveSettingsToPuppet(env Env) {
	for i, f := range all.Findings {
		if f.Remedy == nil || f.Remedy.Setting == nil {
			continue
		}
		s := f.Remedy.Setting
		switch writer, err := ownership.WriterOf(env.Machine, s.Path, s.Name); {
		case err != nil:
			all.Findings[i] = f.WithRemedy(finding.Manual(fmt.Sprintf("in %s, set %s to %s", s.Path, s.Name, s.Value)).
				WithCaveat(fmt.Sprintf("nodetrust could not tell whether Puppet manages that file: %v.", err)))
		case writer != "":
			change := fmt.Sprintf("change %s so that it sets %s to %s, and run Puppet", writer, s.Name, s.Value)
			all.Findings[i] = f.WithRemedy(
				finding.Manual(change).WithCaveat("Puppet manages " + s.Path + ", and would undo a repair."))
		}
	}
}

// needsRestart reports whether sound files would leave the service down. An agent reads its files for each run.
func (p proof) needsRestart() bool {
	isBroken := func(name finding.LinkName) bool { return p.Link(name).Status == finding.Broken }
	switch {
	case p.State != finding.Down || p.IsStopped || p.Name == identity.ServiceName:
		return false
	case p.Name == puppetservice.Agent:
		return isBroken(finding.RunningLink) || isBroken(finding.CurrentLink)
	}
	return true
}

// adviseOneCommand makes repair --restart the fix of each error that repair cures, where a daemon is down.
func (all *gathered) adviseOneCommand(env Env) {
	var tools []finding.Tool
	for _, p := range all.proofs {
		if p.needsRestart() && service.IsObservable(env.Machine) {
			tools = append(tools, p.check.Tool, "") // Owners and modes are checked for all tools at once.
		}
	}
	if len(tools) == 0 {
		return
	}
	isOfTools := map[string]bool{}
	for _, check := range Checks() {
		isOfTools[string(check.Name)] = slices.Contains(tools, check.Tool)
	}
	repair := env.RepairCommand(env.Machine, inquiry.Files).Argv()
	for i, f := range all.Findings {
		if f.Severity != finding.Error || f.Remedy == nil || f.Remedy.Host != "" || !isOfTools[f.Check] {
			continue
		}
		argv := f.Remedy.Argv
		if isRepair := len(argv) > 1 && slices.Equal(argv[:2], repair[:2]); !isRepair && f.Remedy.IsAutomatic() {
			argv = repair
		} else if !isRepair || slices.Contains(argv, "--restart") {
			continue
		}
		restarting := shell.Local().Call(slices.Insert(slices.Clone(argv), 2, "--restart")...)
		all.Findings[i] = f.WithRemedy(f.Remedy.CuredBy(restarting))
	}
}
