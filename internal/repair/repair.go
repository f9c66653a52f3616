// Package repair carries out the remedies that doctor's evidence proves, and takes them back.
// What a remedy does is its check's business; this package chooses, applies, and looks again.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// mostRounds ends a run in which two remedies undo each other. One fault seldom hides more than two others.
const mostRounds = 8

// Options say what to check, and how far to go.
type Options struct {
	doctor.Options
	// DryRun plans the remedies of the first round, and writes nothing.
	DryRun bool
	// Journal records the run, and is closed by it. Nil stands for the machine's own.
	Journal *journal.Writer
	// Operator, unless nil, is asked for what the evidence does not settle.
	Operator Operator
	// Restart has the services restarted that need it, and gives them Wait to show that they work.
	Restart bool
	Wait    time.Duration
	// IsUnattended is set by Unattended.
	IsUnattended bool

	gate gate
}

// proof returns the options by which the services are judged, and whether they have more checks than the run's own.
func (o Options) proof() (_ doctor.Options, isWider bool) {
	if !o.Restart {
		return o.Options, false
	}
	return proofOptions(o.Options)
}

// Operator is a person at a terminal.
type Operator interface {
	// Confirms puts the question of a finding's remedy.
	Confirms(finding.Finding) bool
	// Fingerprint asks for the one that a finding's remedy needs. The answer may be that there is none.
	Fingerprint(finding.Finding) (inquiry.Fingerprint, bool)
}

// Outcome is what a repair or an undo did or, in a dry run, would do.
type Outcome struct {
	// Run is empty if nothing was changed.
	Run     journal.RunName
	Changes []plan.Change
	// Undone is the run that an undo chose, as it was recorded.
	Undone journal.Run
	// Repaired are the faults that the changes are for.
	Repaired []journal.Fault
	// Restart are this machine's services that need a restart.
	Restart []plan.Restart
	// Restarted are those that the run has restarted, or has left to its sequel.
	Restarted []string
	// Result is empty unless the run has done something, and the machine has services. Recorded is the run's name in
	// the history, which one that has only restarted has too.
	Result   journal.Outcome
	Recorded journal.RunName
	// IsAfterRestart means that the last look has waited for the services.
	IsAfterRestart bool
	// IsIdle means that an unattended run has had nothing to do, and has nothing new to tell.
	IsIdle bool
	// Diagnosis and Findings are of the last look at the machine.
	Diagnosis doctor.Diagnosis
	Findings  finding.List
}

// repairer is one run.
type repairer struct {
	m       *machine.Machine
	journal *journal.Writer
	options Options
	changes []plan.Change
	// remarks are what the remedies said of their changes, and failures why the last round's made none.
	remarks, failures finding.List
	// asked holds the faults that the operator has been asked about.
	asked map[journal.Fault]bool
	// worked are the services that worked at the first look.
	worked []string
	// isAgreed means that a change was made on the operator's yes.
	isAgreed, hasAttempted bool
}

// Run repairs a machine. With an error, the Outcome still holds what was changed.
func Run(ctx context.Context, m *machine.Machine, options Options) (Outcome, error) {
	m = m.ForManyWrites() // A master may have a fault for each minion, and each has a remedy of its own.
	options.Journal = cmp.Or(options.Journal, journal.Open(m, "repair", journal.Always))
	options.gate = cmp.Or[gate](options.gate, attended{})
	r := repairer{m: m, options: options, journal: options.Journal, asked: map[journal.Fault]bool{}}
	r.journal.Run.IsUnattended = options.IsUnattended
	last, err := r.repeat(ctx)
	r.withholdRestarts(last.findings)
	err = errors.Join(err, r.journal.Close())
	f := finisher{
		m: m, options: options, worked: r.worked, isAgreed: r.isAgreed, remarks: slices.Concat(r.remarks, r.failures),
		Outcome: Outcome{
			Run: r.journal.Run.Name, Changes: r.changes, Repaired: r.journal.Run.Repaired,
			Restart: slices.Clone(r.journal.Run.Restart),
		},
	}
	if options.DryRun {
		f.Changes = withoutRepeats(f.Changes) // no remedy saw what the others would have done
	}
	if err != nil {
		f.Diagnosis, f.Findings = last.Diagnosis, slices.Concat(last.findings, f.remarks).Sorted()
		return f.Outcome, err
	}
	return f.finish(ctx, last)
}

// repeat looks and acts until there is nothing more to do, and returns the last look.
func (r *repairer) repeat(ctx context.Context) (now look, err error) {
	if now, err = r.firstLook(ctx); err != nil {
		return now, err
	}
	for rounds, hasLookedTwice := 0, false; rounds < mostRounds; {
		admitted, err := r.options.gate.admitRepairs(automatic(now.findings))
		if err != nil {
			return now, err
		}
		changed, wasStale := r.applyProven(ctx, admitted)
		switch changed = changed && !r.options.DryRun || r.attempt(ctx, now.findings); {
		case r.options.DryRun:
			return now, nil
		case changed:
			rounds++
		case wasStale && !hasLookedTwice:
			hasLookedTwice = true
		case !r.askOperator(ctx, now.findings):
			return now, nil
		}
		if now, err = examine(ctx, r.m, r.options.Options); err != nil {
			return now, err
		}
	}
	now.findings.CouldNotCheck("repair", fmt.Errorf("there was still something to change after %d rounds, so "+
		"something is undoing the repairs. The command `nodetrust ownership conflicts` may show what it is",
		mostRounds))
	return now, nil
}

// firstLook also notes which services work before anything is changed.
func (r *repairer) firstLook(ctx context.Context) (look, error) {
	first, err := examine(ctx, r.m, r.options.Options)
	whole := first
	if options, isWider := r.options.proof(); isWider && err == nil {
		whole, err = examine(ctx, r.m, options)
	}
	r.worked = whole.ServicesThat(finding.Working)
	return first, err
}

// automatic returns the faults whose remedies need nothing.
func automatic(findings finding.List) finding.List {
	return slices.DeleteFunc(faults(findings), func(f finding.Finding) bool { return !f.Remedy.IsAutomatic() })
}

// attempt tries, once in a run, the remedies that look for their own evidence. It reports whether anything changed.
func (r *repairer) attempt(ctx context.Context, findings finding.List) (changed bool) {
	if r.hasAttempted || r.options.IsUnattended || !r.options.IsLive() {
		return false
	}
	r.hasAttempted = true
	for _, f := range faults(findings) {
		if f.Remedy.Attempt != nil && r.apply(ctx, f.WithRemedy(f.Remedy.Asking("", f.Remedy.Attempt))) {
			r.noteRepaired(f)
			changed = true
		}
	}
	return changed
}

// faults returns the findings that have a remedy of their own to act on.
func faults(findings finding.List) finding.List {
	return slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool {
		return f.Remedy == nil || !f.Severity.AtLeast(finding.Warning)
	})
}

// applyProven carries out each remedy that needs nothing, and reports whether anything changed.
// The findings were stale if a remedy found its work done, as when another repair came first.
func (r *repairer) applyProven(ctx context.Context, admitted finding.List) (changed, wasStale bool) {
	r.failures = nil
	didChange := map[string]bool{}
	for done, f := range admitted {
		r.m.Report("faults repaired", done)
		work := workOf(f)
		if _, isDone := didChange[work]; !isDone {
			failures := len(r.failures)
			didChange[work] = r.apply(ctx, f)
			wasStale = wasStale || !didChange[work] && len(r.failures) == failures
		}
		if didChange[work] {
			r.noteRepaired(f)
			changed = true
		}
	}
	return changed, wasStale
}

func (r *repairer) noteRepaired(f finding.Finding) {
	r.journal.Run.Repaired = append(r.journal.Run.Repaired, faultOf(f))
}

// apply runs one Op, and reports whether it changed anything. One that fails does not stop the others.
func (r *repairer) apply(ctx context.Context, f finding.Finding) bool {
	done, err := plan.CarryOut(ctx, f.Remedy, plan.Mode{DryRun: r.options.DryRun, Journal: r.journal})
	if refusal, isRefusal := finding.Refusal(err); isRefusal {
		r.failures = append(r.failures, refusal)
	} else if err != nil {
		r.failures.Add(finding.Incomplete, f.Subject, fmt.Sprintf("could not repair %s: %v", f.ID, err),
			finding.Manual(finding.Advice(err)))
	}
	changed := len(done.Changes) > 0
	if changed {
		r.changes = append(r.changes, done.Changes...)
		r.journal.Restart(done.Restarts)
	}
	for _, remark := range done.Findings {
		switch {
		case remark.Severity == finding.Error || remark.ID == finding.Incomplete:
			r.failures = append(r.failures, remark)
		case changed:
			r.remarks = append(r.remarks, remark)
		}
	}
	return changed && err == nil
}

// withholdRestarts takes back the restart of each service that a remaining fault would not let come up again.
func (r *repairer) withholdRestarts(remaining finding.List) {
	for _, f := range faults(remaining) {
		if r.options.DryRun && f.Remedy.IsAutomatic() {
			continue // The real run cures it.
		}
		isSpared := func(service string) bool { return slices.Contains(f.Remedy.Spared, service) }
		run := &r.journal.Run
		run.Restart = slices.DeleteFunc(run.Restart, func(s plan.Restart) bool { return isSpared(s.Service) })
		r.remarks = slices.DeleteFunc(r.remarks, func(remark finding.Finding) bool {
			return remark.ID == finding.Restart && isSpared(remark.Subject)
		})
	}
}

// askOperator asks until an answer makes it worth looking again, and reports whether one did.
func (r *repairer) askOperator(ctx context.Context, findings finding.List) bool {
	operator := r.options.Operator
	if operator == nil {
		return false
	}
	for _, f := range faults(findings) {
		fault := faultOf(f)
		if r.asked[fault] {
			continue
		}
		r.asked[fault] = true
		if f.Remedy.Question != "" && operator.Confirms(f) && r.apply(ctx, f) {
			r.noteRepaired(f)
			r.isAgreed = true
			return true
		}
		if f.Remedy.Question != "" || f.Remedy.Needs != finding.NeedsFingerprint || f.Remedy.Host != "" {
			continue
		}
		if fingerprint, isGiven := operator.Fingerprint(f); isGiven {
			r.options.Fingerprints = append(r.options.Fingerprints, fingerprint)
			return true
		}
	}
	return false
}

func withoutRepeats[Item comparable](items []Item) []Item {
	seen := map[Item]bool{}
	return slices.DeleteFunc(items, func(item Item) bool {
		isRepeat := seen[item]
		seen[item] = true
		return isRepeat
	})
}

// Services returns the names of the services to restart.
func (o Outcome) Services() []string {
	var names []string
	for _, restart := range o.Restart {
		names = append(names, restart.Service)
	}
	slices.Sort(names)
	return names
}

// DescribeFaults names each id once, with its count.
func DescribeFaults(faults []journal.Fault) string {
	var ids []string
	counts := map[finding.ID]int{}
	for _, fault := range faults {
		if counts[fault.ID]++; counts[fault.ID] == 1 {
			ids = append(ids, string(fault.ID))
		}
	}
	for i, id := range ids {
		if count := counts[finding.ID(id)]; count > 1 {
			ids[i] += " (" + text.Count(count, "time") + ")"
		}
	}
	if len(ids) == 0 {
		return "in part"
	}
	return text.Join(ids)
}
