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
	for _, s := range r.Services {
		s.Links = slices.Concat(s.LinksThat(finding.Broken), s.LinksThat(finding.Undecided))
		h.Services = append(h.Services, s)
	}
	if !r.Time.IsZero() {
		h.Time = new(r.Time)
	}
	h.evidence = slices.DeleteFunc(r.Evidence, func(e finding.Evidence) bool { return e.Fingerprint == "" })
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
	for _, f := range report.Findings {
		if !roots[f.CausedBy] {
			f = f.Following("")
		}
		h.Findings = append(h.Findings, Finding{Finding: f.WithRemedy(h.vetted(f))})
	}
	if status := statusOf(h.Findings); r.Status != doctor.Passed && r.Status != doctor.Warning &&
		status != doctor.Failed && status != doctor.Unknown {
		h.couldNotCheck("the report has the status " + text.Excerpt(string(r.Status)) +
			", but no finding that says why")
	}
}

func (h *Host) couldNotCheck(message string) {
	remedy := h.withoutReport(message)
	h.add(finding.New(finding.Incomplete, cmp.Or(h.target, h.Source), message, remedy))
}
