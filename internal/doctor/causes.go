package doctor

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// consequence says that a finding of one check follows from an error of another, when both are found.
type consequence struct {
	symptom finding.ID
	// check, unless empty, limits the rule to the symptoms that this check finds.
	check CheckName
	// causes are in the order in which they are preferred.
	causes []finding.ID
}

// consequences holds only what crosses checks. Within a check, List.Symptom says what follows from what.
var consequences = []consequence{
	// A minion that reads the wrong one of two directories sends a key that its master does not hold.
	{symptom: finding.SaltSignInRefused, check: liveSalt, causes: []finding.ID{finding.SaltSplit}},
}

// withCauses marks the findings that follow from another, so that the first cause is the one that is shown.
func withCauses(findings finding.List) finding.List {
	isError := map[finding.ID]bool{}
	for _, f := range findings {
		isError[f.ID] = isError[f.ID] || f.Severity == finding.Error
	}
	for _, rule := range consequences {
		first := slices.IndexFunc(rule.causes, func(cause finding.ID) bool { return isError[cause] })
		for i, f := range findings {
			isSymptom := f.ID == rule.symptom && (rule.check == "" || f.Check == string(rule.check))
			if first >= 0 && isSymptom && f.CausedBy == "" {
				findings[i].CausedBy = rule.causes[first]
			}
		}
	}
	return findings
}
