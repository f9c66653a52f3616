package doctor

import (
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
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
	Services   []finding.Service  `json:"services"`
	Checks     []CheckStatus      `json:"checks"`
	Expiries   []keydir.Expiry    `json:"expiries"`
	Evidence   []finding.Evidence `json:"evidence"`
	// Listed means that Evidence has a master's or CA's record of every node.
	Listed  bool             `json:"listed"`
	Uplinks []finding.Uplink `json:"uplinks"`
	Machine Marks            `json:"machine"`
	Waiting Waiting          `json:"waiting"`
	// Unattended is the last run of the timer that changed or restarted something.
	Unattended journal.Deed `json:"unattended,omitzero"`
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

// AskedOf returns how far a tool's client, which is a minion or an agent, has really asked its server.
func (d Diagnosis) AskedOf(tool finding.Tool) inquiry.Asked {
	if len(d.Services) == 0 {
		return d.Asked // An earlier release asked all servers or none.
	}
	asked := inquiry.Files
	for _, s := range d.Services {
		isClient := s.Name == "puppet" || strings.Contains(s.Name, "salt") && !strings.HasSuffix(s.Name, "master")
		switch {
		case !isClient || !strings.Contains(s.Name, string(tool)):
		case tool == finding.Salt && s.Link(finding.AcceptedLink).Status != finding.NotAsked:
			return inquiry.SignIn
		case s.Link(finding.ReachableLink).Status != finding.NotAsked:
			asked = inquiry.Live
		}
	}
	return asked
}

// ServicesThat returns the names of the services that are in a state.
func (d Diagnosis) ServicesThat(state finding.ServiceState) (names []string) {
	for _, service := range d.Services {
		if service.State == state {
			names = append(names, service.Name)
		}
	}
	return names
}
