package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Report is all that `doctor --json` prints, and what that decodes into.
type Report = finding.Report[Diagnosis]

// Diagnosis is doctor's own part of its report.
type Diagnosis struct {
	Status  Status        `json:"status"`
	Verdict string        `json:"verdict"`
	Asked   inquiry.Asked `json:"asked"`
	// Time is when the machine was examined, by its own clock.
	Time       time.Time          `json:"time"`
	Components []Component        `json:"components"`
	Checks     []CheckStatus      `json:"checks"`
	Expiries   []keydir.Expiry    `json:"expiries"`
	Evidence   []finding.Evidence `json:"evidence"`
	// Listed means that Evidence has a master's or CA's record of every node.
	Listed  bool             `json:"listed"`
	Uplinks []finding.Uplink `json:"uplinks"`
	Machine Marks            `json:"machine"`
	Waiting Waiting          `json:"waiting"`
}

// Component is something that the machine has, such as salt-minion or conjur.
type Component string

// Waiting counts the nodes that a Salt master or a Puppet CA has not let in.
type Waiting struct {
	Pending  int `json:"pending"`
	Rejected int `json:"rejected"`
	Requests int `json:"requests"`
}

// describe returns the counts that are not zero.
func (w Waiting) describe() []string {
	var counts []string
	add := func(count int, noun string) {
		if count > 0 {
			counts = append(counts, text.Count(count, noun))
		}
	}
	add(w.Pending, "pending key")
	add(w.Rejected, "rejected key")
	add(w.Requests, "pending certificate request")
	return counts
}

// CheckStatus is how one check came out.
type CheckStatus struct {
	Name    CheckName `json:"name"`
	Summary string    `json:"summary"`
	Status  Status    `json:"status"`
}

// Status is how a check, or the whole machine, came out.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Warning Status = "warning"
	Failed  Status = "failed"
	// Unknown is a check that could not run, in whole or in part, and proved no error.
	Unknown       Status = "unknown"
	NotApplicable Status = "not-applicable"
	Skipped       Status = "skipped"
)

// Statuses are those that findings give, the worst first.
var Statuses = []Status{Failed, Unknown, Warning, Passed}

// Rank is the status's place among Statuses.
func (s Status) Rank() int { return slices.Index(Statuses, s) }

// StatusOf is the worst status that one of the findings gives.
func StatusOf(findings ...finding.Finding) Status {
	switch list := finding.List(findings); {
	case list.Proves(finding.Error):
		return Failed
	case list.Has(finding.Incomplete):
		return Unknown
	case list.Proves(finding.Warning):
		return Warning
	}
	return Passed
}

// ChecksThat returns the names of the checks that have one of the statuses.
func (d Diagnosis) ChecksThat(statuses ...Status) []string {
	var names []string
	for _, check := range d.Checks {
		if slices.Contains(statuses, check.Status) {
			names = append(names, string(check.Name))
		}
	}
	return names
}

var verdictWords = map[Status]string{Passed: "healthy", Warning: "working", Failed: "broken", Unknown: "could not tell"}

func (d Diagnosis) verdict(findings finding.List, assumedSalt string) string {
	ran, skipped := d.ChecksThat(Passed, Warning, Failed, Unknown), d.ChecksThat(Skipped)
	switch {
	case len(ran) == 0 && len(skipped) > 0:
		return "nothing to check: none of the chosen checks fits this machine."
	case len(ran) == 0:
		return "nothing to check: this machine has no Salt, Puppet or Conjur identity."
	}
	checks := text.Count(len(ran), "check")
	word := verdictWords[d.Status]
	if d.Status == Warning && (findings.Has(finding.ServiceStopped) || findings.Has(finding.ServiceFailing)) {
		word = "may be down" // The files show no error, but the service says otherwise.
	}
	sentences := []string{fmt.Sprintf("%s: %s found %s.", word, checks, describe(findings.Tally()))}
	if len(skipped) > 0 {
		sentences = append(sentences, "You left out "+text.Count(len(skipped), "check")+".")
	}
	if waiting := d.Waiting.describe(); len(waiting) > 0 {
		sentences = append(sentences, "This server has "+text.Join(waiting)+".")
	}
	if d.Waiting.Pending > 0 {
		sentences = append(sentences, "A minion gets no jobs while its key is pending; salt-key lists them.")
	}
	sentences = append(sentences, d.describeAsked(ran))
	if assumedSalt != "" {
		sentences = append(sentences, "Salt's version could not be found, so "+assumedSalt+" was assumed.")
	}
	return strings.Join(sentences, " ")
}

func describe(tally finding.Tally) string {
	var counts []string
	if tally.Errors > 0 {
		counts = append(counts, text.Count(tally.Errors, "error"))
	}
	if tally.Warnings > 0 {
		counts = append(counts, text.Count(tally.Warnings, "warning"))
	}
	found := cmp.Or(text.Join(counts), "no fault")
	if tally.Unchecked > 0 {
		found += ", and " + text.Count(tally.Unchecked, "thing") + " could not be checked"
	}
	return found
}

// describeAsked says what was not asked, since a fault that only a server can see may hide there.
func (d Diagnosis) describeAsked(ran []string) string {
	didRun := func(check Check) bool { return check.IsLive() && slices.Contains(ran, string(check.Name)) }
	isSignInLeft := d.Asked == inquiry.Live && slices.Contains(ran, string(liveSalt))
	switch {
	case d.Asked == inquiry.Files:
		return "Only this machine's files were read, and no server was asked. Add --live to ask its servers too."
	case !slices.ContainsFunc(Checks(), didRun):
		return "Only this machine's files were read, and no server was asked, since these checks found none to ask."
	case isSignInLeft:
		return "The servers were asked, but not whether the Salt master accepts this minion. Add --sign-in to ask that."
	}
	return "The servers were asked."
}
