package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
)

// nodeRecord is what a CA holds under one certname, by its own answer or by its report.
type nodeRecord struct {
	// source names who says so, and can be the subject of a sentence.
	source          string
	signed, request recordEntry
	// isRevoked and isExpired are about signed.
	isRevoked, isExpired bool
	// revokesOwn means that the certificate which the agent holds is revoked. remark is added to that finding.
	revokesOwn bool
	remark     string
	// isIssuer means that this very CA has signed the agent's certificate.
	isIssuer bool
	// isComplete means that what is not in the record is not on the CA.
	isComplete bool
}

// recordEntry is a certificate or request, by its own fingerprint and that of its key. The zero value is none.
type recordEntry struct{ fingerprint, key string }

func entryOf(f keydir.File) recordEntry { return recordEntry{fingerprint(f), keyFingerprint(f.Key)} }

func (e recordEntry) exists() bool { return e.key != "" }

// keyState is what a CA's record means for one key under its certname.
type keyState int

const (
	notOnRecord keyState = iota
	otherKeySigned
	keyRevoked
	keySigned
	otherKeyRequested
	keyRequested
)

// stateOfKey looks in the CA's own order, whether the record comes from its disk, its answer or its report.
func (r nodeRecord) stateOfKey(key string) keyState {
	switch {
	case r.signed.exists() && r.signed.key != key:
		return otherKeySigned
	case r.signed.exists() && r.isRevoked:
		return keyRevoked
	case r.signed.exists():
		return keySigned
	case r.request.exists() && r.request.key != key:
		return otherKeyRequested
	case r.request.exists():
		return keyRequested
	}
	return notOnRecord
}

// judgeRecord replaces what the audit could only guess from an agent's files with what the CA's record shows.
func (a *auditor) judgeRecord(own credentials, record nodeRecord) {
	certPath := a.setting("hostcert")
	// A host that was renamed or has lost its key has one fault, which the CA knows nothing of.
	isUnclear := func(f finding.Finding) bool {
		isAboutKey := f.Subject == a.setting("hostprivkey") && (own.key == nil && f.ID != finding.PuppetKeyMissing)
		return f.ID == finding.PuppetCertName && f.Subject == a.dir.Path || isAboutKey
	}
	switch {
	case a.dir.ID == "" || slices.ContainsFunc(a.Findings, isUnclear):
	case a.Findings.Has(finding.PuppetCertRenewed):
	case len(own.certs) > 0:
		a.judgeEnrolled(own.certs[0], record)
	case a.m.MayExist(certPath):
	case record.isComplete || record.signed.exists() || record.request.exists():
		a.drop(certPath, finding.PuppetCertTaken, finding.PuppetCertMissing, finding.PuppetRequestPending,
			finding.PuppetCertRevoked)
		a.drop(a.setting("hostcsr"), finding.PuppetRequestStale)
		a.drop(a.dir.Path, finding.PuppetSSLDirMoved)
		former, found := a.dir.findFormerSSLDir(a.m)
		if found && record.signed.key == former.cert.keyFingerprint() && !record.isRevoked {
			a.reportMoved(former, inquiry.Files)
			return
		}
		a.judgeUnenrolled(own, record)
	}
}

func (a *auditor) judgeEnrolled(own certificate, record nodeRecord) {
	d := a.dir
	isOthers := record.stateOfKey(own.keyFingerprint()) == otherKeySigned
	switch {
	case a.options.At.After(own.NotAfter) && record.isComplete && !record.signed.exists():
		a.judgeForgotten(own)
	case record.revokesOwn:
		a.drop(own.path, finding.PuppetCertExpired, finding.PuppetCertExpiring) // it cannot be renewed
		message := fmt.Sprintf("%s has revoked the certificate %s", record.source, own.name())
		isCleaned := record.isComplete && !record.signed.exists()
		remedy := a.revokedRemedy(own, isCleaned)
		if isOthers {
			message += ", and has since signed a different key under this certname"
			remedy = finding.Decide("find the host that now uses this certname, and if both hosts are to stay, give " +
				"this one a different certname and a new certificate")
		}
		if isCleaned {
			message += ". If nobody cleaned this certname, the CA was restored from a backup, gave out the serial " +
				"number again, and has revoked it with another node's certificate"
		}
		a.drop(own.path, finding.PuppetCertRevoked)
		a.Findings.Add(finding.PuppetCertRevoked, own.path, message+record.remark, remedy)
	case isOthers && !record.isRevoked:
		a.drop(own.path, finding.PuppetCertTaken)
		a.Findings.AddAs(finding.Warning, finding.PuppetCertTaken, own.path,
			fmt.Sprintf("%s has a certificate for %s with a different key from this agent's, and neither certificate "+
				"is revoked. Two hosts may be using the same certname", record.source, d.ID),
			findOtherHost)
		a.amend(own.path, findOtherHost, finding.PuppetCertExpired, finding.PuppetCertExpiring)
	case record.isComplete && !record.signed.exists():
		renewal := a.hostRenewal().After(d.onCA(finding.Do("put a copy of this agent's certificate into the CA's " +
			"directory signed, which has lost it")))
		a.amend(own.path, renewal, finding.PuppetCertExpiring)
		a.warnOfLostRecord(own, record)
	}
}

// warnOfLostRecord is for a good certificate that the CA which signed it does not have.
func (a *auditor) warnOfLostRecord(own certificate, record nodeRecord) {
	isSaid := func(f finding.Finding) bool { return f.Subject == own.path }
	if !record.isIssuer || slices.ContainsFunc(a.Findings, isSaid) {
		return
	}
	a.Findings.AddAs(finding.Warning, finding.PuppetCASerial, own.path,
		fmt.Sprintf("%s has no record of this agent's certificate. If it was restored from a backup, it may give "+
			"out the serial number %#x again, and revoking that node would revoke this one too", record.source,
			own.SerialNumber),
		finding.NeedsPerson.Remedy(a.dir.onCA(finding.Do("put a copy of this agent's certificate into the CA's "+
			"directory signed, and see what else that calls for").By(nodetrustElsewhere("doctor")))))
}

var findOtherHost = finding.Decide("find the other host, and give one of the two a different certname")

// judgeForgotten is for an expired certificate that the CA no longer has, and so cannot renew.
func (a *auditor) judgeForgotten(own certificate) {
	remedy := a.dir.requestRemedy(a.m).Then(a.dir.downloadRemedy(a.m).Steps...)
	if a.dir.isSeenByRepair() && !a.isServer() {
		remedy = finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Live),
			a.dir.op(a.m, editor.retireExpired))
	}
	a.amend(own.path, remedy.WithCaveat("The CA no longer has this certificate, so the agent must ask for a new one "+
		"for the same key. "+keepTrustedFacts), finding.PuppetCertExpired)
}

func (a *auditor) judgeUnenrolled(own credentials, record nodeRecord) {
	d, state := a.dir, record.stateOfKey(keyFingerprint(own.key))
	report := func(id finding.ID, remedy *finding.Remedy, format string, args ...any) {
		a.Findings.Add(id, a.setting("hostcert"),
			record.source+" "+fmt.Sprintf(format, args...), remedy)
	}
	const stories = "Either this host was rebuilt, or another host has the same certname. Running the agent fixes " +
		"neither"
	freeName := a.freeNameRemedy(cleaningLocksOut + " If one does, give this host a different certname.")
	switch {
	case state == otherKeySigned:
		report(finding.PuppetCertTaken, freeName,
			"has a certificate for %s with a different key from this agent's. %s", d.ID, stories)
	case state == keyRevoked:
		report(finding.PuppetCertRevoked, a.enrolAfterRevocation(), "has revoked the certificate of %s", d.ID)
	case state == keySigned && record.isExpired:
		report(finding.PuppetCertExpired, a.hostRenewal(), "has a certificate for %s that has expired", d.ID)
	case state == keySigned:
		report(finding.PuppetCertMissing, d.downloadRemedy(a.m),
			"has signed the certificate of %s, but the agent has not downloaded it yet", d.ID)
	case state == otherKeyRequested:
		report(finding.PuppetCertTaken, freeName,
			"has a pending request for %s with a different key from this agent's, so do not sign that request. %s",
			d.ID, stories)
	case state == keyRequested:
		report(finding.PuppetRequestPending, d.signRemedy("that fingerprint"),
			"has not yet signed the request of %s, which has the fingerprint %s%s", d.ID, record.request.fingerprint,
			describePrivileges(privilegesIn(own.request)))
	case own.request.Holds(own.key):
		report(finding.PuppetRequestPending, d.requestRemedy(a.m),
			"does not have the request of %s, which was lost or cleaned. The request has the fingerprint %s", d.ID,
			fingerprint(own.request))
	case own.key != nil:
		report(finding.PuppetCertMissing, d.requestRemedy(a.m),
			"has neither a certificate nor a request for %s, and the agent has no certificate", d.ID)
	}
}

// drop takes back the findings about a subject that have one of the ids.
func (a *auditor) drop(subject string, ids ...finding.ID) {
	a.Findings = slices.DeleteFunc(a.Findings, func(f finding.Finding) bool {
		return f.Subject == subject && slices.Contains(ids, f.ID)
	})
}

// amend gives another remedy to the findings about a subject that have one of the ids.
func (a *auditor) amend(subject string, remedy *finding.Remedy, ids ...finding.ID) {
	for i, f := range a.Findings {
		if f.Subject == subject && slices.Contains(ids, f.ID) && f.CausedBy == "" {
			a.Findings[i] = f.WithRemedy(remedy)
		}
	}
}
