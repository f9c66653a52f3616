package testrig

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Finding returns the first finding with an id in the JSON output, and ends the test if there is none.
func (r Result) Finding(id finding.ID) finding.Finding {
	r.t.Helper()
	findings, err := Findings(r.Stdout)
	if err != nil || len(findings.With(id)) == 0 {
		r.t.Fatalf("want %s (%v) from %s", id, err, r)
	}
	return findings.With(id)[0]
}

// Fix returns the fix of the first finding with an id in the JSON output.
func (r Result) Fix(id finding.ID) string {
	r.t.Helper()
	return r.Finding(id).Fix
}

// Command returns the command that begins with start among the steps of a finding's remedy.
func (r Result) Command(id finding.ID, start string) string {
	r.t.Helper()
	if remedy := r.Finding(id).Remedy; remedy != nil {
		for _, step := range remedy.Steps {
			if strings.HasPrefix(step.Command, start) {
				return step.Command
			}
		}
	}
	r.t.Fatalf("want %q in the remedy for %s from %s", start, id, r)
	return ""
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

// CheckRemedies fails the test unless the findings keep the rules that hold for all advice.
func CheckRemedies(t testing.TB, findings finding.List) {
	t.Helper()
	for _, problem := range RemedyProblems(findings) {
		t.Error(problem)
	}
}

// RemedyProblems returns how the findings break the rules that hold for all advice.
func RemedyProblems(findings finding.List) []string {
	var problems []string
	for _, f := range findings {
		complain := func(problem string) { problems = append(problems, fmt.Sprintf("%s %s: %+v", f.ID, problem, f)) }
		hasRemedy := func(cause finding.Finding) bool { return cause.Remedy != nil }
		switch {
		case f.Fix != f.Remedy.String():
			complain("has a fix that is not its remedy")
		case f.CausedBy != "" && len(findings.With(f.CausedBy)) == 0:
			complain("follows from a finding that is not there")
		case f.CausedBy != "" && !f.ID.MayFollow(f.CausedBy):
			complain("follows from a finding that the table does not give as a cause")
		case f.Severity == finding.Error && f.Remedy == nil &&
			!slices.ContainsFunc(findings.With(f.CausedBy), hasRemedy):
			complain("is an error with no remedy")
		case f.Remedy == nil:
		case slices.Contains(f.Remedy.Argv, "--force") || slices.Contains(f.Remedy.Argv, "--yes"):
			complain("advises --force or --yes")
		case f.Remedy.Needs == finding.NeedsNothing && !f.Remedy.IsOneCommand():
			complain("needs nothing, but is not one command")
		case strings.HasPrefix(f.Fix, "nodetrust ") && len(f.Remedy.Argv) == 0:
			complain("has a command in prose")
		}
	}
	return problems
}
