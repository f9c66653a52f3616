package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// proof is a service as all the checks have seen it.
type proof struct {
	finding.Service
	// check is the first that named the service.
	check Check
}

// addServices puts a check's links with those that the checks before it have given.
func (all *gathered) addServices(check Check, services []finding.Service) {
	for _, service := range services {
		i := slices.IndexFunc(all.proofs, func(p proof) bool { return p.Name == service.Name })
		if i < 0 {
			all.proofs = append(all.proofs, proof{service, check})
			continue
		}
		known := &all.proofs[i]
		for _, link := range service.Links {
			known.Set(link.Name, link.Status, link.Detail)
		}
		known.ID, known.Remedy = cmp.Or(known.ID, service.ID), cmp.Or(known.Remedy, service.Remedy)
		known.WorksUntilRestart = (known.WorksUntilRestart || service.WorksUntilRestart) && !service.IsCutOff
	}
}

// judgeServices gives each service its state, and adds the finding that the state calls for, if no check has.
// So a service that is down fails the run, and one that cannot be told keeps it from passing, whatever the cause.
func (all *gathered) judgeServices() (services []finding.Service) {
	for i := range all.proofs {
		p := &all.proofs[i]
		p.proveFiles(all.Findings, slices.Contains(all.audited, p.check.Tool))
		if p.State = p.Judge(); p.State == finding.Down { // What could not be told of it no longer matters.
			all.Findings = slices.DeleteFunc(all.Findings, func(f finding.Finding) bool {
				return f.ID == finding.Incomplete && f.Subject == p.Name
			})
		}
		if f, isNeeded := p.verdictFinding(all.Findings); isNeeded {
			f.Check = string(p.check.Name)
			all.Findings = append(all.Findings, f)
		}
		service := finding.Service{
			Name: p.Name, ID: p.ID, State: p.State, IsStopped: p.IsStopped, IsSettling: p.IsSettling,
		}
		for _, name := range finding.Chain {
			service.Links = append(service.Links, p.Link(name))
		}
		services = append(services, service)
	}
	return services
}

// isBrokenBy reports whether a finding is an error in the service's own settings or keys.
func (p *proof) isBrokenBy(f finding.Finding) bool {
	return f.Severity == finding.Error && f.ID.Breaks() != "" && p.Reads != nil && p.Reads(f)
}

// proveFiles sets the links that the audit of files decides, where no check has set them.
func (p *proof) proveFiles(findings finding.List, isAudited bool) {
	for _, name := range []finding.LinkName{finding.SettingsLink, finding.KeysLink} {
		fault := slices.IndexFunc(findings, func(f finding.Finding) bool {
			return f.ID.Breaks() == name && p.isBrokenBy(f)
		})
		unread := slices.IndexFunc(findings, func(f finding.Finding) bool {
			return name == finding.KeysLink && f.ID == finding.Incomplete && p.Reads != nil && p.Reads(f)
		})
		switch {
		case fault >= 0:
			p.Set(name, finding.Broken, findings[fault].Message)
			return
		case p.Link(name).Status != finding.NotAsked:
		case unread >= 0:
			p.Set(name, finding.Undecided, findings[unread].Message)
		case isAudited:
			p.Set(name, finding.Proven, "")
		}
	}
}

// verdictFinding returns the finding that the service's state calls for, and whether the list lacks it.
func (p *proof) verdictFinding(findings finding.List) (finding.Finding, bool) {
	broken, undecided := p.LinksThat(finding.Broken), p.LinksThat(finding.Undecided)
	switch {
	case p.State == finding.Stopped:
		isSaid := func(f finding.Finding) bool { return f.ID == finding.ServiceStopped && f.Subject == p.Name }
		return finding.New(finding.ServiceStopped, p.Name, p.Name+" is not running", p.Remedy),
			!slices.ContainsFunc(findings, isSaid)
	case p.State == finding.Working && len(broken) == 1 && broken[0].Name == finding.CurrentLink:
		isSaid := func(f finding.Finding) bool { return f.ID == finding.ServiceStale && f.Subject == p.Name }
		return finding.New(finding.ServiceStale, p.Name, p.Name+" is not current: "+broken[0].Detail, p.Remedy),
			!slices.ContainsFunc(findings, isSaid)
	case len(broken) > 0:
		if p.IsStopped {
			broken = slices.DeleteFunc(broken, func(l finding.Link) bool { return l.Name == finding.RunningLink })
		}
		effect := "is down"
		if p.State == finding.Working {
			effect = "will be down after its next start"
		}
		explains := func(f finding.Finding) bool { return p.isExplainedBy(f, broken[0]) }
		remedy := cmp.Or(p.Remedy, finding.Manual("put right what that names. Its log may say more"))
		return finding.New(finding.ServiceFailing, p.Name, fmt.Sprintf("%s %s: %s", p.Name, effect, broken[0].Detail),
			remedy), !slices.ContainsFunc(findings, explains)
	case len(undecided) > 0:
		return finding.New(finding.Incomplete, p.Name,
				fmt.Sprintf("could not tell whether %s works: %s", p.Name, undecided[0].Detail), nil),
			!findings.Has(finding.Incomplete)
	}
	return finding.Finding{}, false
}

// isExplainedBy reports whether a finding is the error that stands for the service's first broken link.
func (p *proof) isExplainedBy(f finding.Finding, broken finding.Link) bool {
	switch {
	case f.Severity != finding.Error:
		return false
	case p.isBrokenBy(f), f.Subject == p.Name:
		return true
	}
	// A dead daemon has to be started, whatever else is wrong.
	return broken.Name != finding.RunningLink && f.ID != finding.ServiceFailing && toolOf(f) == p.check.Tool
}

// toolOf returns the tool of the check that made a finding. It is empty for a check that spans several.
func toolOf(f finding.Finding) finding.Tool {
	checks := Checks()
	return checks[slices.IndexFunc(checks, func(c Check) bool { return string(c.Name) == f.Check })].Tool
}

// troubledTools returns the tools in which this machine by itself shows something amiss.
func (all *gathered) troubledTools() (tools []finding.Tool) {
	for _, p := range all.proofs {
		p.proveFiles(all.Findings, true)
		if p.Judge() != finding.Stopped && len(p.FailedLinks()) > 0 {
			tools = append(tools, p.check.Tool)
		}
	}
	return tools
}
