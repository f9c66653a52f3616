// Package doctor runs every read-only check that fits a machine, and sums up what they found.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// Options say what to check, and by what measure.
type Options struct {
	// Checks are those to run, from Choose. The others are reported as skipped.
	Checks []Check
	// SaltVersion is the master's. Empty means the installed one, else the newest known.
	SaltVersion string
	// At is when dates are judged; zero means now. What ends within ExpiresIn of it gets a warning.
	At        time.Time
	ExpiresIn time.Duration
	// List adds a master's or CA's record of every node to the evidence.
	List bool
	// RecallsTimer adds what repair --unattended has done, and what it is leaving.
	RecallsTimer bool
	// OnlyInTrouble are the tools whose servers are asked only if this machine shows that something is amiss.
	OnlyInTrouble []finding.Tool
	inquiry.Inquiry
}

// AuditOptions are the options as an audit of key directories takes them.
func (o Options) AuditOptions() keydir.AuditOptions {
	return keydir.AuditOptions{SaltVersion: o.SaltVersion, At: o.At, ExpiresIn: o.ExpiresIn, List: o.List}
}

// Env is what a check looks at.
type Env struct {
	Machine *machine.Machine
	Options
}

// Result is what one check saw. It may come with an error, and then holds what was seen before it.
type Result struct {
	Findings   finding.List
	Services   []finding.Service
	Evidence   []finding.Evidence
	Uplinks    []finding.Uplink
	Components []Component
	Expiries   []keydir.Expiry
	// AssumedSalt is the version that Salt's keys were judged by, if none was installed or given.
	AssumedSalt string
	Waiting     Waiting
	// Withdraws, unless nil, picks the findings of the checks before this one that a server's answer has settled.
	Withdraws func(finding.Finding) bool
}

// Examine runs the checks. It fails only on options that make no sense, or a disk that is not there: a check that
// fails is a finding, and neither stops the others nor passes for health.
func Examine(ctx context.Context, m *machine.Machine, options Options) (Diagnosis, finding.List, error) {
	if options.SaltVersion != "" {
		if _, err := saltversion.Parse(options.SaltVersion); err != nil {
			return Diagnosis{}, nil, err
		}
	}
	if options.At.IsZero() {
		options.At = m.Now()
	}
	options.Asked = cmp.Or(options.Asked, inquiry.Files)
	options.Timeout = cmp.Or(options.Timeout, inquiry.DefaultTimeout)
	env := Env{Machine: m.WithSettingsCache(), Options: options}
	all := gather(ctx, env)
	// Finding nothing proves nothing of an empty mount point, or of a directory inside a disk.
	if err := m.CheckHasSystem(); err != nil && len(all.Components)+len(all.Findings) == 0 {
		return Diagnosis{}, nil, err
	}
	all.foldUnmounted(m)
	services := all.judgeServices()
	all.leaveSettingsToPuppet(env)
	all.adviseOneCommand(env)
	// Two checks may find the same fault. It is listed once, and counts for the status of both.
	byCheck := withCauses(all.Findings)
	findings := byCheck.Sorted()
	diagnosis := Diagnosis{
		Status: StatusOf(findings...), Asked: all.asked, Time: m.Now().UTC().Truncate(time.Second),
		Components: slices.Compact(slices.Sorted(slices.Values(all.Components))),
		Expiries:   all.Expiries, Evidence: all.Evidence, Waiting: all.Waiting,
		Listed: options.List, Uplinks: all.Uplinks, Machine: marksOf(m), Services: services,
	}
	if options.RecallsTimer {
		findings = slices.Concat(findings, diagnosis.recallTimer(m, findings)).Sorted()
		diagnosis.Status = StatusOf(findings...)
	}
	for _, run := range all.runs {
		diagnosis.Checks = append(diagnosis.Checks, CheckStatus{run.Name, run.Summary, run.status(byCheck)})
	}
	diagnosis.Verdict = diagnosis.verdict(findings, all.AssumedSalt, !service.IsObservable(m))
	if options.IsUnprompted {
		diagnosis.Asked = diagnosis.reallyAsked()
	}
	return diagnosis, findings, nil
}

// reallyAsked says how far a run has gone that was free to ask what it liked.
func (d Diagnosis) reallyAsked() inquiry.Asked {
	hasAsked := func(s finding.Service) bool { return s.Link(finding.ReachableLink).Status != finding.NotAsked }
	switch {
	case !slices.ContainsFunc(d.Services, hasAsked):
		return inquiry.Files
	case d.AskedOf(finding.Salt) == inquiry.SignIn:
		return inquiry.SignIn
	}
	return inquiry.Live
}

// foldUnmounted makes one finding of all the paths that a check could not read on a file system that is not mounted.
func (all *Result) foldUnmounted(m *machine.Machine) {
	for _, unmounted := range m.Unmounted() {
		for i, f := range all.Findings {
			if f.ID == finding.Incomplete && strings.Contains(f.Message, unmounted.Error()) {
				all.Findings[i].Subject, all.Findings[i].Message = unmounted.Point, unmounted.Error()
				all.Components = nil // The checks have counted whatever might be there.
			}
		}
	}
}
