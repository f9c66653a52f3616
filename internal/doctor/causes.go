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
	// A daemon's log or report shows the fault that another check has proved.
	{symptom: finding.ServiceFailing, check: saltService, causes: []finding.ID{
		finding.SaltMasterUnreachable, finding.SaltMasterKeyChanged, finding.SaltMasterKeySignature,
		finding.SaltMasterKeyInvalid, finding.SaltMasterFingerMismatch,
		finding.SaltSignInPending, finding.SaltSignInRefused, finding.SaltSignInFull,
		finding.SaltSplit, finding.SaltKeyUnreadable, finding.SaltPairMismatch,
	}},
	{symptom: finding.ServiceFailing, check: puppetService, causes: []finding.ID{
		finding.PuppetServerUnreachable, finding.PuppetServerName, finding.PuppetServerUntrusted,
		finding.PuppetCertRevoked, finding.PuppetCertTaken, finding.PuppetCertRefused, finding.PuppetCertExpired,
		finding.PuppetCertNotYetValid, finding.PuppetCertUntrusted, finding.PuppetCRLExpired,
		finding.PuppetCRLNotYetValid, finding.PuppetCRLUntrusted, finding.PuppetKeyMismatch,
		finding.PuppetRequestPending, finding.ClockSkew,
	}},
}

// withCauses marks the findings that follow from another, so that the first cause is the one that is shown.
func withCauses(findings finding.List) finding.List {
	for _, rule := range consequences {
		isRootError := map[finding.ID]bool{}
		for _, f := range findings.Causes() {
			isRootError[f.ID] = isRootError[f.ID] || f.Severity == finding.Error
		}
		first := slices.IndexFunc(rule.causes, func(cause finding.ID) bool { return isRootError[cause] })
		for i, f := range findings {
			isSymptom := f.ID == rule.symptom && (rule.check == "" || f.Check == string(rule.check))
			if first >= 0 && isSymptom && f.CausedBy == "" {
				findings[i].CausedBy = rule.causes[first]
			}
		}
	}
	return findings
}
