package doctor

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// consequence says that a finding of one check follows from an error of another, when both are found.
type consequence struct {
	symptom finding.ID
	// check, unless empty, limits the rule to the symptoms that this check finds.
	check CheckName
	// isOfOneSubject limits the rule to a symptom and a cause that are about the same file.
	isOfOneSubject bool
	// causes are in the order in which they are preferred.
	causes []finding.ID
}

// consequences holds only what crosses checks. Within a check, List.Symptom says what follows from what.
var consequences = []consequence{
	// A minion that reads the wrong one of two directories sends a key that its master does not hold.
	{symptom: finding.SaltSignInRefused, check: liveSalt, causes: []finding.ID{finding.SaltSplit}},
	// The audit says what an absent key is for.
	{symptom: finding.OwnershipMissing, isOfOneSubject: true, causes: []finding.ID{
		finding.PuppetKeyMissing, finding.PuppetCertMissing,
	}},
	// A daemon's log or report shows the fault that another check has proved.
	{symptom: finding.ServiceFailing, check: saltService, causes: []finding.ID{
		finding.SaltMasterUnreachable, finding.SaltMasterKeyChanged, finding.SaltMasterKeySignature,
		finding.SaltMasterKeyInvalid, finding.SaltMasterFingerMismatch,
		finding.SaltSignInPending, finding.SaltSignInRefused, finding.SaltSignInFull,
		finding.SaltSplit, finding.SaltKeyUnreadable, finding.SaltPairMismatch,
		finding.SaltMasterKeyLost, finding.SaltPairLost,
	}},
	{symptom: finding.ServiceFailing, check: puppetService, causes: []finding.ID{
		finding.PuppetServerUnreachable, finding.PuppetServerName, finding.PuppetServerUntrusted,
		finding.PuppetCertRevoked, finding.PuppetCertTaken, finding.PuppetCertRefused, finding.PuppetCertExpired,
		finding.PuppetCertNotYetValid, finding.PuppetCertUntrusted, finding.PuppetCRLExpired,
		finding.PuppetCRLNotYetValid, finding.PuppetCRLUntrusted, finding.PuppetKeyMismatch,
		finding.PuppetRequestPending, finding.ClockSkew, finding.PuppetCertRenewed, finding.PuppetSSLDirMoved,
		finding.PuppetCAFingerprint,
	}},
}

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
			findings[i].CausedBy = finding.Incomplete
		}
	}
	for _, rule := range consequences {
		roots := slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool {
			return f.Severity != finding.Error || !slices.Contains(rule.causes, f.ID)
		})
		for i, f := range findings {
			if f.ID == rule.symptom && (rule.check == "" || f.Check == string(rule.check)) && f.CausedBy == "" {
				findings[i].CausedBy = rule.causeOf(f, roots)
			}
		}
	}
	return findings
}

// causeOf returns the preferred cause of a symptom among the errors that follow from no other, if there is one.
func (c consequence) causeOf(symptom finding.Finding, roots finding.List) finding.ID {
	for _, id := range c.causes {
		if slices.ContainsFunc(roots, func(root finding.Finding) bool {
			return root.ID == id && (!c.isOfOneSubject || root.Subject == symptom.Subject)
		}) {
			return id
		}
	}
	return ""
}
