package doctor

import (
	"cmp"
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
		roots := slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool {
			return f.Severity != finding.Error || f.ID == id || !id.MayFollow(f.ID)
		})
		for i, f := range findings {
			if f.ID == id && f.CausedBy == "" {
				isUnrelated := func(cause finding.Finding) bool { return !areRelated(f, cause) }
				findings[i] = f.Following(slices.DeleteFunc(slices.Clone(roots), isUnrelated).CauseOf(id))
			}
		}
	}
	return findings
}

// areRelated reports whether a symptom, and a cause that the table allows it, are about the same thing.
func areRelated(symptom, cause finding.Finding) bool {
	switch {
	case cause.ID == finding.SaltDeniedOtherKey: // On a master it is about any of its minions.
		return false
	case symptom.ID == finding.OwnershipMissing:
		return symptom.Subject == cause.Subject
	case cause.ID == finding.OwnershipUnreadable || cause.ID == finding.OwnershipUnwritable:
		return strings.Contains(symptom.Message, cause.Subject)
	case strings.HasPrefix(string(cause.ID), "salt."):
		return symptom.Check == string(liveSalt) || symptom.Check == string(SaltService)
	}
	return symptom.Check == string(PuppetService)
}
