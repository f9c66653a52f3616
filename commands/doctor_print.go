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
	shown, notes := worthShowing(r.findings.Causes())
	groups := groupByTopic(withoutPrematureFixes(shown))
	for _, group := range groups {
		if len(groups) > 1 {
			p.line("")
			p.prose("", group.heading)
		}
		p.findings(group.findings)
	}
	recommendRepair(p, shown)
	if len(shown) > 0 {
		p.line("")
	}
	if unknown := r.ChecksThat(doctor.Unknown); len(unknown) > 0 && !showsServices {
		p.prose("unknown: ", strings.Join(unknown, ", "))
	}
	verdict := r.Verdict
	if notes > 0 && r.Status != doctor.Failed {
		verdict += " Add --json to see " + text.Count(notes, "note") + "."
	}
	p.prose("verdict: ", verdict)
}

// pressingNotes are of something that is under way, that the next start may break, or that limits the verdict.
var pressingNotes = []finding.ID{finding.RotationPending, finding.SaltMasterKeyLost, finding.OwnershipSkipped}

// worthShowing leaves out the notes of the checks that found no fault, since every run would repeat them, and counts
// those. An Exec that was not understood is not even counted: most catalogs have one.
func worthShowing(findings finding.List) (shown finding.List, notes int) {
	hasFault := map[string]bool{"": true} // What a repair has to say comes from no check.
	for _, f := range findings {
		hasFault[f.Check] = hasFault[f.Check] || f.Severity != finding.Info
	}
	for _, f := range findings {
		if hasFault[f.Check] || slices.Contains(pressingNotes, f.ID) {
			shown = append(shown, f)
		} else if f.ID != finding.OwnershipExecUnknown {
			notes++
		}
	}
	return shown, notes
}

// withoutPrematureFixes takes the steps from a warning that those of an error may cure: one of the same kind and
// subject, or a check that was stopped by a settings file that does not load. The list is sorted.
func withoutPrematureFixes(findings finding.List) finding.List {
	type trouble struct{ heading, subject string }
	errorOf := map[trouble]finding.ID{}
	unloadable := slices.Concat(findings.With(finding.SaltConfigInvalid), findings.With(finding.PuppetConfigInvalid))
	findings = slices.Clone(findings)
	for i, f := range findings {
		same := trouble{f.ID.Heading(), f.Subject}
		isToCorrect := func(cause finding.Finding) bool { return names(f.Fix, cause.Subject) }
		switch {
		case f.Remedy == nil:
		case f.ID == finding.Incomplete && slices.ContainsFunc(unloadable, isToCorrect):
			findings[i].Remedy = nil
		case f.Severity == finding.Error:
			errorOf[same] = f.ID
		case f.Severity == finding.Warning && errorOf[same] != "" && len(f.Remedy.Steps) > 1:
			findings[i].Remedy = finding.Manual("fix " + string(errorOf[same]) + " first, and check again")
		}
	}
	return findings
}

// recommendRepair names the faults whose printed commands repair would run too, if that saves typing.
func recommendRepair(p *printer, findings finding.List) {
	var ids []finding.ID
	commands, flags := map[string]bool{}, "the same flags"
	for _, f := range findings {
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
		if isProven || takesProof {
			if commands[f.Fix] = true; !slices.Contains(ids, f.ID) {
				ids = append(ids, f.ID)
			}
		}
	}
	if len(commands) > 1 {
		p.line("")
		p.prose("", "`nodetrust repair`, with "+flags+", fixes "+text.Join(ids)+" in one go.")
	}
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
