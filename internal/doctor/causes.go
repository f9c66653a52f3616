package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// withCauses marks the findings that follow from another, so that the first cause is the one that is shown.
func withCauses(findings finding.List) finding.List {
	// One failure can stop several checks, as a disk's damaged registry does.
	stoppedFirst := map[string]string{}
	for i, f := range findings {
		if f.ID != finding.Incomplete {
			continue
		}
		if first := cmp.Or(stoppedFirst[f.Message], f.Check); first == f.Check {
			stoppedFirst[f.Message] = first
		} else {
			findings[i] = f.Following(finding.Incomplete)
		}
	}
	// These are the symptoms whose cause another check finds. The first may in turn explain the last.
	for _, id := range []finding.ID{
		finding.SaltSignInRefused, finding.PuppetRequestForbidden, finding.OwnershipMissing, finding.ServiceFailing,
	} {
		roots := rootsOf(id, findings)
		for i, f := range findings {
			if f.ID == id && f.CausedBy == "" {
				findings[i] = f.Following(id.FirstCause(func(cause finding.ID) bool { return roots.explain(f, cause) }))
			}
		}
	}
	return findings
}

// roots are the subjects of some errors that follow from no other, by their ids.
type roots map[finding.ID]map[string]bool

// rootsOf returns the errors that the table allows as a cause of that id.
func rootsOf(id finding.ID, findings finding.List) roots {
	found := roots{}
	for _, f := range findings {
		if f.CausedBy != "" || f.Severity != finding.Error || f.ID == id || !id.MayFollow(f.ID) {
			continue
		}
		if found[f.ID] == nil {
			found[f.ID] = map[string]bool{}
		}
		found[f.ID][f.Subject] = true
	}
	return found
}

// explain reports whether one of the roots with that id is about the same thing as a symptom.
func (r roots) explain(symptom finding.Finding, cause finding.ID) bool {
	switch subjects := r[cause]; {
	case len(subjects) == 0:
		return false
	case cause == finding.SaltDeniedOtherKey: // On a master it is about any of its minions.
		return false
	case symptom.ID == finding.OwnershipMissing:
		return subjects[symptom.Subject]
	case cause == finding.OwnershipUnreadable || cause == finding.OwnershipUnwritable:
		isNamed := func(path string) bool { return strings.Contains(symptom.Message, path) }
		return slices.ContainsFunc(slices.Collect(maps.Keys(subjects)), isNamed)
	case strings.HasPrefix(string(cause), "salt."):
		return symptom.Check == string(liveSalt) || symptom.Check == string(SaltService)
	}
	return symptom.Check == string(PuppetService)
}
