// Package doctor runs every read-only check that fits a machine, and sums up what they found.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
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
	runs := runChecks(ctx, Env{Machine: m.WithSettingsCache(), Options: options})
	var all Result
	for _, run := range runs {
		all.add(run)
	}
	// Finding nothing proves nothing of an empty mount point, or of a directory inside a disk.
	if err := m.CheckHasSystem(); err != nil && len(all.Components)+len(all.Findings) == 0 {
		return Diagnosis{}, nil, err
	}
	all.foldUnmounted(m)
	// Two checks may find the same fault. It is listed once, and counts for the status of both.
	byCheck := withCauses(all.Findings)
	findings := byCheck.Sorted()
	diagnosis := Diagnosis{
		Status: StatusOf(findings...), Asked: options.Asked, Time: m.Now().UTC().Truncate(time.Second),
		Components: slices.Compact(slices.Sorted(slices.Values(all.Components))),
		Expiries:   all.Expiries, Evidence: all.Evidence, Waiting: all.Waiting,
		Listed: options.List, Uplinks: all.Uplinks, Machine: marksOf(m),
	}
	for _, run := range runs {
		diagnosis.Checks = append(diagnosis.Checks, CheckStatus{run.Name, run.Summary, run.status(byCheck)})
	}
	diagnosis.Verdict = diagnosis.verdict(findings, all.AssumedSalt)
	return diagnosis, findings, nil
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

// checkRun is a check with what it returned.
type checkRun struct {
	Check
	isChosen bool
	result   Result
	err      error
}

// runChecks asks all servers at once, and reads the files meanwhile. Without --live it leaves the live checks out.
func runChecks(ctx context.Context, env Env) []*checkRun {
	var runs []*checkRun
	for _, check := range Checks() {
		if !check.IsLive() || env.IsLive() {
			isChosen := slices.ContainsFunc(env.Checks, func(chosen Check) bool { return chosen.Name == check.Name })
			runs = append(runs, &checkRun{Check: check, isChosen: isChosen})
		}
	}
	var live parallel.Group
	for _, run := range runs {
		if run.isChosen && run.IsLive() {
			live.Go(func() { run.result, run.err = run.Run(ctx, env) })
		}
	}
	for _, run := range runs {
		if run.isChosen && !run.IsLive() {
			run.result, run.err = run.Run(ctx, env)
		}
	}
	live.Wait()
	return runs
}

func (run *checkRun) applies() bool { return !errors.Is(run.err, finding.ErrNotApplicable) }

func (run *checkRun) status(all finding.List) Status {
	switch {
	case !run.isChosen:
		return Skipped
	case !run.applies():
		return NotApplicable
	}
	isAnothers := func(f finding.Finding) bool { return f.Check != string(run.Name) }
	return StatusOf(slices.DeleteFunc(slices.Clone(all), isAnothers)...)
}

// add adds what one check saw.
func (all *Result) add(run *checkRun) {
	result := run.result
	if run.applies() && run.err != nil {
		result.Findings.CouldNotCheck(string(run.Name), run.err)
	}
	if result.Withdraws != nil {
		all.Findings = slices.DeleteFunc(all.Findings, result.Withdraws)
	}
	// The findings of a check that does not apply say why it leaves out something that the machine has.
	if run.applies() || len(all.Components) > 0 {
		for _, f := range result.Findings {
			f.Check = string(run.Name)
			all.Findings = append(all.Findings, f)
		}
	}
	if !run.applies() {
		return
	}
	all.Evidence = append(all.Evidence, result.Evidence...)
	all.Uplinks = append(all.Uplinks, result.Uplinks...)
	all.Components = append(all.Components, result.Components...)
	all.Expiries = append(all.Expiries, result.Expiries...)
	all.AssumedSalt = cmp.Or(result.AssumedSalt, all.AssumedSalt)
	all.Waiting.Pending += result.Waiting.Pending
	all.Waiting.Rejected += result.Waiting.Rejected
	all.Waiting.Requests += result.Waiting.Requests
}
