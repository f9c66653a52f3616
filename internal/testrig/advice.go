package testrig

import (
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Fix returns the fix of the first finding with an id in the JSON output, and ends the test if there is none.
func (r Result) Fix(id finding.ID) string {
	r.t.Helper()
	findings, err := Findings(r.Stdout)
	if err != nil || len(findings.With(id)) == 0 {
		r.t.Fatalf("want %s (%v) from %s", id, err, r)
	}
	return findings.With(id)[0].Fix
}

// proseResumes matches where a sentence goes on after a command inside it.
var proseResumes = regexp.MustCompile(`[;,.] | \(|\)|$`)

// Command cuts the command that begins with start out of a finding's fix, as an operator would copy it.
func (r Result) Command(id finding.ID, start string) string {
	r.t.Helper()
	_, rest, found := strings.Cut(r.Fix(id), start)
	if !found {
		r.t.Fatalf("want %q in the fix for %s from %s", start, id, r)
	}
	return start + rest[:proseResumes.FindStringIndex(rest)[0]]
}

// At returns the value at a path of the JSON output, as JSONAt gives it, and ends the test if there is none.
func (r Result) At(path string) string {
	r.t.Helper()
	value, err := JSONAt([]byte(r.Stdout), path)
	if err != nil {
		r.t.Fatalf("%v, from %s", err, r)
	}
	return value
}
