// Package repair carries out the remedies that doctor's evidence proves, and takes them back.
// What a remedy does is its check's business; this package chooses, applies, and looks again.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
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
	// Restart are this machine's services whose files were changed.
	Restart []plan.Restart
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
}

// Run repairs a machine. With an error, the Outcome still holds what was changed.
func Run(ctx context.Context, m *machine.Machine, options Options) (Outcome, error) {
	r := repairer{m: m, options: options, asked: map[journal.Fault]bool{}}
	r.journal = cmp.Or(options.Journal, journal.Open(m, "repair", journal.Always))
	diagnosis, findings, err := r.repeat(ctx)
	r.withholdRestarts(findings)
	err = errors.Join(err, r.journal.Close())
	changes := r.changes
	if options.DryRun {
		changes = withoutRepeats(changes) // no remedy saw what the others would have done
	}
	return Outcome{
		Run: r.journal.Run.Name, Changes: changes, Repaired: r.journal.Run.Repaired, Restart: r.journal.Run.Restart,
		Diagnosis: diagnosis, Findings: slices.Concat(findings, r.remarks, r.failures).Sorted(),
	}, err
}

// repeat looks and acts until there is nothing more to do, and returns the last look.
func (r *repairer) repeat(ctx context.Context) (doctor.Diagnosis, finding.List, error) {
	for rounds, hasLookedTwice := 0, false; ; {
		diagnosis, findings, err := doctor.Examine(ctx, r.m, r.options.Options)
		if err != nil {
			return diagnosis, nil, err
		}
		if rounds == mostRounds {
			findings.CouldNotCheck("repair", fmt.Errorf("there was still something to change after %d rounds, so "+
				"something is undoing the repairs. The command `nodetrust ownership conflicts` may show what it is",
				mostRounds))
			return diagnosis, findings, nil
		}
		switch changed, wasStale := r.applyProven(ctx, findings); {
		case r.options.DryRun:
			return diagnosis, findings, nil
		case changed:
			rounds++
		case wasStale && !hasLookedTwice:
			hasLookedTwice = true
		case !r.askOperator(ctx, findings):
			return diagnosis, findings, nil
		}
	}
}

// faults returns the findings that have a remedy of their own to act on.
func faults(findings finding.List) finding.List {
	return slices.DeleteFunc(findings.Causes(), func(f finding.Finding) bool {
		return f.Remedy == nil || !f.Severity.AtLeast(finding.Warning)
	})
}

// applyProven carries out each remedy that needs nothing, and reports whether anything changed.
// The findings were stale if a remedy found its work done, as when another repair came first.
func (r *repairer) applyProven(ctx context.Context, findings finding.List) (changed, wasStale bool) {
	r.failures = nil
	didChange := map[string]bool{}
	for done, f := range faults(findings) {
		if !f.Remedy.IsAutomatic() {
			continue
		}
		r.m.Report("faults repaired", done)
		work := cmp.Or(f.Remedy.Work, string(f.ID)+" "+f.Subject)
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
	r.journal.Run.Repaired = append(r.journal.Run.Repaired, journal.Fault{ID: f.ID, Subject: f.Subject})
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
		fault := journal.Fault{ID: f.ID, Subject: f.Subject}
		if r.asked[fault] {
			continue
		}
		r.asked[fault] = true
		if f.Remedy.Question != "" && operator.Confirms(f) && r.apply(ctx, f) {
			r.noteRepaired(f)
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
