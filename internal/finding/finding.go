// Package finding is what every check returns: a named fault with its cause and
// the next step. It also sorts errors into the classes that exit codes tell apart.
package finding

import (
	"cmp"
	"slices"
)

// ID names a kind of finding. Scripts match on it, so an id never changes.
type ID string

// Ids that any command may report. Each library declares its own beside its checks.
const (
	// Incomplete marks a check that could not run. It gives exit 3 unless an error is proven.
	Incomplete ID = "check.incomplete"
	// Refused marks a change that was not made because it is unsafe.
	Refused ID = "change.refused"
	// Restart says that a service must be restarted before a change takes effect.
	Restart ID = "service.restart"
)

// Severity says how much a finding matters.
type Severity string

// The severities, worst first.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// AtLeast reports whether s is as bad as least, or worse.
func (s Severity) AtLeast(least Severity) bool { return s.rank() <= least.rank() }

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

// Finding is one fault or remark. Its texts are raw; whoever prints them escapes them.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	// Subject is the path, minion id or name that the finding is about.
	Subject string `json:"subject"`
	// Message names the cause in the operator's terms.
	Message string `json:"message"`
	// Fix is the next step. One that starts with "nodetrust " is a whole command
	// that runs as printed; advice that needs a decision starts with other words.
	Fix string `json:"fix"`
}

// List collects findings.
type List []Finding

// Add appends a finding.
func (l *List) Add(severity Severity, id ID, subject, message, fix string) {
	*l = append(*l, Finding{ID: id, Severity: severity, Subject: subject, Message: message, Fix: fix})
}

// Error appends a proven fault.
func (l *List) Error(id ID, subject, message, fix string) { l.Add(Error, id, subject, message, fix) }

// Warn appends a warning.
func (l *List) Warn(id ID, subject, message, fix string) { l.Add(Warning, id, subject, message, fix) }

// Note appends a remark that needs no action.
func (l *List) Note(id ID, subject, message string) { l.Add(Info, id, subject, message, "") }

// CouldNotCheck records that err kept a check of subject from running.
func (l *List) CouldNotCheck(subject string, err error) {
	l.Warn(Incomplete, subject, "could not check: "+err.Error(), Advice(err))
}

// Proves reports whether a finding of at least that severity is proven.
// A check that could not run proves nothing.
func (l List) Proves(least Severity) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.ID != Incomplete && f.Severity.AtLeast(least) })
}

// With returns the findings that have the given id.
func (l List) With(id ID) List {
	var found List
	for _, f := range l {
		if f.ID == id {
			found = append(found, f)
		}
	}
	return found
}

// Sorted returns the findings worst first, in a fixed order and without repeats.
func (l List) Sorted() List {
	sorted := slices.Clone(l)
	slices.SortFunc(sorted, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Severity.rank(), b.Severity.rank()),
			cmp.Compare(a.ID, b.ID),
			cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Fix, b.Fix),
		)
	})
	return slices.Compact(sorted)
}
