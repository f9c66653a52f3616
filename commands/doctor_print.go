package commands

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

func (r doctorResult) print(p *printer) {
	p.tookFindings = true
	showsServices := !r.isDisk && len(r.Services) > 0
	if showsServices {
		p.services(r.Services, r.findings)
	} else if len(r.Components) > 0 {
		p.line("found: %s", strings.Join(asStrings(r.Components), ", "))
	}
	if !r.Unattended.Time.IsZero() {
		p.prose("timer: ", describeDeed(r.Unattended))
	}
	for _, group := range groupByTopic(r.findings.Causes()) {
		p.line("")
		p.prose("", group.heading)
		p.findings(group.findings)
	}
	r.recommendRepair(p)
	if len(r.findings) > 0 || !showsServices && len(r.Components) > 0 {
		p.line("")
	}
	if !showsServices {
		r.printChecks(p)
	}
	p.prose("verdict: ", r.Verdict)
}

func (r doctorResult) printChecks(p *printer) {
	for _, status := range doctor.Statuses {
		names := r.ChecksThat(status)
		if status == doctor.Warning {
			names = slices.DeleteFunc(names, r.showsOnlySymptoms)
		}
		if len(names) > 0 {
			p.prose(string(status)+": ", strings.Join(names, ", "))
		}
	}
}

// recommendRepair names the faults whose printed command repair would run too.
func (r doctorResult) recommendRepair(p *printer) {
	var ids []finding.ID
	flags := "the same flags"
	for _, f := range r.findings.Causes() {
		remedy := f.Remedy
		if remedy == nil || remedy.Host != "" || len(remedy.Argv) < 2 || remedy.Argv[1] == "repair" {
			continue
		}
		isProven := remedy.IsAutomatic() && f.Severity.AtLeast(finding.Warning)
		takesProof := remedy.Needs == finding.NeedsFingerprint && remedy.Argv[0] == "nodetrust" &&
			slices.Contains(remedy.Argv, "reconcile")
		if takesProof {
			flags = "the same flags and --fingerprint"
		}
		if (isProven || takesProof) && !slices.Contains(ids, f.ID) {
			ids = append(ids, f.ID)
		}
	}
	if len(ids) > 0 {
		p.line("")
		p.prose("", "The repair command, with "+flags+", also fixes "+text.Join(ids)+".")
	}
}

// showsOnlySymptoms reports whether a check's warnings are all folded under another check's error.
func (r doctorResult) showsOnlySymptoms(check string) bool {
	return !slices.ContainsFunc(r.findings.Causes(), func(f finding.Finding) bool {
		return f.Check == check && f.Severity == finding.Warning
	})
}

func asStrings[S ~string](items []S) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return texts
}

type topicGroup struct {
	heading  string
	findings finding.List
}

// groupByTopic keeps the order of a sorted list, so the topics of errors come first.
func groupByTopic(findings finding.List) []topicGroup {
	var groups []topicGroup
	for _, f := range findings {
		heading := f.ID.Heading()
		if f.Severity == finding.Info {
			heading = finding.KeyNote.Heading()
		}
		i := slices.IndexFunc(groups, func(g topicGroup) bool { return g.heading == heading })
		if i < 0 {
			i, groups = len(groups), append(groups, topicGroup{heading: heading})
		}
		groups[i].findings = append(groups[i].findings, f)
	}
	return groups
}
