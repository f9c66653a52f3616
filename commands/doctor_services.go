package commands

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// services prints a line for each service, and for one that does not work, how far its proof got.
func (p *printer) services(services []finding.Service, findings finding.List) {
	for _, s := range services {
		state, failed := string(s.State), s.FailedLinks()
		if s.State == finding.Working && len(failed) > 0 {
			state += " for now"
		}
		p.line("%s: %s", strings.TrimSpace(s.Name+" "+s.ID), state)
		if len(failed) == 0 || s.State == finding.Stopped {
			continue
		}
		first := failed[0]
		var proven []string
		for _, link := range s.Links[:slices.Index(s.Links, first)] {
			if link.Status == finding.Proven {
				proven = append(proven, string(link.Name))
			}
		}
		if len(proven) > 0 {
			p.prose("  ok       ", strings.Join(proven, ", "))
		}
		p.prose("  "+(string(first.Status) + "   ")[:len("unknown  ")], describeLink(first, findings))
	}
}

// describeLink points to the finding that says the same as the link, if one does.
func describeLink(link finding.Link, findings finding.List) string {
	saysIt := func(f finding.Finding) bool {
		return strings.Contains(f.Message, strings.TrimPrefix(link.Detail, "it"))
	}
	if i := slices.IndexFunc(findings.Causes(), saysIt); i >= 0 {
		return string(link.Name) + ": see " + string(findings.Causes()[i].ID)
	}
	// What follows is the daemon's own advice, which a finding has bettered.
	fact, _, _ := strings.Cut(link.Detail, ". ")
	return string(link.Name) + ": " + fact
}
