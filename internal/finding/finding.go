// Package finding is what every check returns: a named fault with its cause and
// its remedy, and the evidence that was seen. It also sorts errors into the classes that exit codes tell apart.
package finding

import (
	"cmp"
	"slices"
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
	// Fix is Remedy on one line. One that starts with "nodetrust " is a whole command.
	Fix string `json:"fix"`
	// Check is the check of doctor that found it, and is empty outside doctor.
	Check string `json:"check"`
	// CausedBy, unless empty, is the id of the finding that this one follows from, and whose remedy cures it.
	// Only Following sets it.
	CausedBy ID      `json:"caused_by"`
	Remedy   *Remedy `json:"remedy"`
}

// New returns a finding with the severity that its id is declared with. An error needs a remedy, or a cause.
func New(id ID, subject, message string, remedy *Remedy) Finding {
	return Finding{ID: id, Severity: id.Severity(), Subject: subject, Message: message}.WithRemedy(remedy)
}

// As returns the finding with another severity, for a case that matters more or less than is usual for its id.
func (f Finding) As(severity Severity) Finding {
	f.Severity = severity
	return f
}

// WithRemedy returns the finding with another remedy.
func (f Finding) WithRemedy(remedy *Remedy) Finding {
	f.Remedy, f.Fix = remedy, remedy.String()
	return f
}

// List collects findings.
type List []Finding

// Add appends a new finding.
func (l *List) Add(id ID, subject, message string, remedy *Remedy) {
	*l = append(*l, New(id, subject, message, remedy))
}

// AddAs is Add with Finding.As.
func (l *List) AddAs(severity Severity, id ID, subject, message string, remedy *Remedy) {
	*l = append(*l, New(id, subject, message, remedy).As(severity))
}

// CouldNotCheck records that err kept a check of subject from running.
func (l *List) CouldNotCheck(subject string, err error) {
	l.Add(Incomplete, subject, "could not check: "+err.Error(), Manual(Advice(err)))
}

// Proves reports whether a finding of at least that severity is proven.
// A check that could not run proves nothing.
func (l List) Proves(least Severity) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.ID != Incomplete && f.Severity.AtLeast(least) })
}

// Has reports whether a finding has the given id.
func (l List) Has(id ID) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.ID == id })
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
	// Their places are sorted, since a stable sort would move each of these large values many times.
	places := make([]int, len(l))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(compare(&l[a], &l[b]), cmp.Compare(a, b)) })
	places = slices.CompactFunc(places, func(a, b int) bool { return compare(&l[a], &l[b]) == 0 })
	sorted := slices.Clone(l[:len(places)])
	for i, place := range places {
		sorted[i] = l[place]
	}
	return sorted
}

func compare(a, b *Finding) int {
	switch {
	case a.Severity != b.Severity:
		return cmp.Compare(a.Severity.rank(), b.Severity.rank())
	case a.ID != b.ID:
		return cmp.Compare(a.ID, b.ID)
	case a.Subject != b.Subject:
		return cmp.Compare(a.Subject, b.Subject)
	}
	return cmp.Or(cmp.Compare(a.Message, b.Message), cmp.Compare(a.Fix, b.Fix))
}
