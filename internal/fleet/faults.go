package fleet

import (
	"iter"
	"slices"
	"unique"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// Finding is one fault of a host, from its own report or from a comparison.
// Its Fix is never the text of a report, and its Check is that of doctor which found it, or "fleet".
type Finding struct {
	finding.Finding
	// NoRemedy keeps the remedy out of the JSON, where the fix says all of it.
	NoRemedy struct{} `json:"remedy,omitzero"`
}

// ownCheck marks the findings that no report holds.
const ownCheck = "fleet"

// fault is what is kept of a finding. A fleet may have a million, so the remedy of one from a report is worded
// only when it is shown.
type fault struct {
	class            unique.Handle[class]
	subject, message string
	// argv is the command that is passed on, and remedy that of a fault whose advice is asWorded.
	argv   []string
	remedy *finding.Remedy
}

// class is what many faults have in common.
type class struct {
	id       finding.ID
	severity finding.Severity
	check    string
	causedBy finding.ID
	advice   advice
}

func newFault(f finding.Finding, advice advice) fault {
	return fault{
		class:   unique.Make(class{f.ID, f.Severity, f.Check, f.CausedBy, advice}),
		subject: f.Subject, message: f.Message,
	}
}

// worded keeps a finding with its remedy.
func worded(f finding.Finding) fault {
	kept := newFault(f, asWorded)
	kept.remedy = f.Remedy
	return kept
}

// bare is the finding without its remedy.
func (f *fault) bare() finding.Finding {
	c := f.class.Value()
	return finding.Finding{
		ID: c.id, Severity: c.severity, Subject: f.subject, Message: f.message, Check: c.check,
	}.Following(c.causedBy)
}

func (f *fault) foldUnder(cause finding.ID) { *f = worded(f.bare().Following(cause)) }

// add puts a finding of the fleet's own before those of the report, since it rests on more evidence.
func (h *Host) add(f finding.Finding) {
	f.Check = ownCheck
	h.added = append(h.added, worded(f))
}

// faults yields the last one that was added first, and those of the report last.
func (h *Host) faults() iter.Seq[*fault] {
	return func(yield func(*fault) bool) {
		for i := range slices.Backward(h.added) {
			if !yield(&h.added[i]) {
				return
			}
		}
		for i := range h.found {
			if !yield(&h.found[i]) {
				return
			}
		}
	}
}

// whole is one of the host's faults with its remedy.
func (h *Host) whole(f *fault) finding.Finding { return f.bare().WithRemedy(h.remedyOf(f)) }

// Findings yields the host's findings.
func (h *Host) Findings() iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		for f := range h.faults() {
			if !yield(Finding{Finding: h.whole(f)}) {
				return
			}
		}
	}
}

func (h *Host) has(ids ...finding.ID) bool {
	for f := range h.faults() {
		if slices.Contains(ids, f.class.Value().id) {
			return true
		}
	}
	return false
}

// worstStatus leaves out the symptoms, since the cause of one on a master may be another host's.
func (h *Host) worstStatus() doctor.Status {
	worst := doctor.Passed
	for kept := range h.faults() {
		f := kept.bare()
		if status := doctor.StatusOf(f); f.CausedBy == "" && status.Rank() < worst.Rank() {
			worst = status
		}
	}
	return worst
}
