package fleet

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// take keeps what is needed of a report.
func (h *Host) take(report doctor.Report, options Options) {
	r := report.Result
	h.Components, h.asked, h.marks, h.skipped = r.Components, r.Asked, r.Machine, r.ChecksThat(doctor.Skipped)
	h.askedSalt, h.askedPuppet = r.AskedOf(finding.Salt), r.AskedOf(finding.Puppet)
	h.Services = r.Services
	for i, s := range h.Services {
		h.Services[i].Links = s.FailedLinks()
	}
	if !r.Time.IsZero() {
		h.Time = new(r.Time)
	}
	h.takeEvidence(r.Evidence)
	if h.uplinks = r.Uplinks; r.Listed {
		h.list = h
	}
	for _, expiry := range r.Expiries {
		// What had ended when the report was made is among its findings.
		isAhead := expiry.NotAfter.After(options.Now) || h.Time != nil && expiry.NotAfter.After(*h.Time)
		if isAhead && !expiry.NotAfter.After(options.Now.Add(options.ExpiresIn)) {
			h.expiries = append(h.expiries, expiry)
		}
	}
	roots := map[finding.ID]bool{}
	for _, f := range report.Findings {
		roots[f.ID] = roots[f.ID] || f.CausedBy == ""
	}
	h.found = make([]fault, len(report.Findings))
	for i, f := range report.Findings {
		if !roots[f.CausedBy] {
			f = f.Following("")
		}
		h.found[i] = h.vetted(f)
	}
	if status := h.worstStatus(); r.Status != doctor.Passed && r.Status != doctor.Warning &&
		status != doctor.Failed && status != doctor.Unknown {
		h.couldNotCheck("the report has the status " + text.Excerpt(string(r.Status)) +
			", but no finding that says why")
	}
}

// ownKinds are those of a machine's own keys and certificates that the comparisons go by.
var ownKinds = []finding.EvidenceKind{
	finding.MinionKey, finding.MasterKey, finding.AgentKey, finding.AgentCertificate, finding.AgentRequest,
	finding.TrustedCAKey, finding.CACertificate, finding.CAKey, finding.ConjurLogin,
}

var recordKinds = []finding.EvidenceKind{
	finding.AcceptedKey, finding.PendingKey, finding.RejectedKey, finding.DeniedKey, finding.SignedCertificate,
	finding.RevokedCertificate, finding.SignedKey, finding.WaitingRequest, finding.RequestedKey,
}

// takeEvidence copies the few items that are the machine's own, and leaves a server's many records where they are.
func (h *Host) takeEvidence(all []finding.Evidence) {
	isOf := func(kinds []finding.EvidenceKind, e finding.Evidence) bool {
		return e.Fingerprint != "" && slices.Contains(kinds, e.Kind)
	}
	h.evidence = slices.Clone(filter(all, func(e finding.Evidence) bool { return isOf(ownKinds, e) }))
	if all = slices.DeleteFunc(all, func(e finding.Evidence) bool { return !isOf(recordKinds, e) }); len(all) > 0 {
		h.ofNodes = all
	}
}

func (h *Host) couldNotCheck(message string) {
	remedy := h.withoutReport(message)
	h.add(finding.New(finding.Incomplete, cmp.Or(h.target, h.Source), message, remedy))
}
