package repair

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Settling is how long a fault must last before an unattended run acts on it. A package's upgrade or a Puppet run
// passes through states that look like faults.
const Settling = 15 * time.Second

// The pauses between two runs that ask the servers about the same trouble. The first doubles up to one of the others.
const (
	firstPause          = 30 * time.Second
	longestPauseIfDown  = 30 * time.Minute
	longestPauseIfWorks = 6 * time.Hour
)

// renewable are the warnings that only the CA can end, and that it may have the answer to by now.
var renewable = []finding.ID{finding.PuppetCertExpiring, finding.PuppetCRLExpiring}

// symptoms are what this machine by itself shows of a need to act or to ask.
type symptoms map[journal.Fault]bool

func (s symptoms) mark() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, slices.SortedFunc(maps.Keys(s), compareFaults))))
}

// watch is one unattended run.
type watch struct {
	m       *machine.Machine
	options Options
	memory  journal.Memory
	gate    *cautious
}

// Unattended is Run for a timer. A fault must outlast settling. It asks no server, and writes nothing, unless this
// machine shows something that it has not yet dealt with.
func Unattended(ctx context.Context, m *machine.Machine, options Options, settling time.Duration) (Outcome, error) {
	options.Restart, options.IsUnattended, options.Operator = true, true, nil
	w := &watch{m: m, options: options}
	first, seen, err := w.lookAlone(ctx)
	if err != nil || !w.isDue(seen) {
		return w.rest(first, seen, err)
	}
	if options.DryRun {
		return w.act(ctx, first, seen)
	}
	unlock, err := journal.HoldMemory(m)
	if err != nil {
		return Outcome{}, fmt.Errorf("an unattended run does nothing that it cannot remember: %w", err)
	}
	defer unlock()
	if seen.mark() != w.memory.Trouble.Mark {
		time.Sleep(settling + jitter(settling/3))
	}
	second, still, err := w.lookAlone(ctx)
	young := maps.Clone(still)
	maps.DeleteFunc(young, func(fault journal.Fault, _ bool) bool { return seen[fault] })
	if err != nil || len(young) == len(still) || !w.isDue(still) {
		return w.idle(second), err
	}
	w.gate.young = young
	return w.act(ctx, second, still)
}

// jitter keeps the nodes of a fleet from falling into step.
func jitter(most time.Duration) time.Duration { return rand.N(most + 1) }

// lookAlone reads the memory afresh, and examines the machine without its servers.
func (w *watch) lookAlone(ctx context.Context) (l look, seen symptoms, err error) {
	if w.memory, err = journal.Remember(w.m); err != nil {
		return l, nil, err
	}
	w.gate = newCautious(w.m, &w.memory, w.options.DryRun)
	alone := w.options.Options
	alone.Asked = inquiry.Files
	if l, err = examine(ctx, w.m, alone); err != nil {
		return l, nil, err
	}
	repairable, err := w.gate.permitted(automatic(l.findings))
	seen = symptoms{}
	for _, f := range repairable {
		seen[faultOf(f)] = true
	}
	for _, f := range l.findings.Causes() {
		if isRenewable(f) {
			seen[faultOf(f)] = true
		}
	}
	for _, s := range l.Services {
		if !s.IsStopped && len(s.FailedLinks()) > 0 {
			seen[restartFault(s.Name)] = true
		}
	}
	return l, seen, err
}

func isRenewable(f finding.Finding) bool { return slices.Contains(renewable, f.ID) }

// isDue reports whether there is something new, or something old whose pause is over.
func (w *watch) isDue(seen symptoms) bool {
	trouble := w.memory.Trouble
	pause := trouble.Next.Sub(w.m.Now())
	isPaused := seen.mark() == trouble.Mark && pause > 0 && pause < 2*longestPauseIfWorks
	return len(seen) > 0 && !isPaused
}

func (w *watch) idle(l look) Outcome {
	w.memory.Held = w.stillHeld(l)
	findings := slices.Concat(l.findings, doctor.HeldFindings(w.m, w.memory.Held, l.Diagnosis, l.findings))
	return Outcome{Diagnosis: l.Diagnosis, Findings: findings.Sorted(), IsIdle: true}
}

// stillHeld adds to what this run has left the holds that only a server's answer, or a due restart, brings out.
func (w *watch) stillHeld(l look) []journal.Hold {
	for _, hold := range w.memory.Held {
		if _, isKnown := w.gate.held[hold.Fault]; !isKnown && doctor.Persists(hold.Fault, l.Diagnosis, l.findings) {
			w.gate.held[hold.Fault] = hold.Why
		}
	}
	return w.gate.holds()
}

// rest ends a run that has nothing to do. It writes only when a trouble has ended, or a fault is newly left alone.
func (w *watch) rest(l look, seen symptoms, err error) (Outcome, error) {
	if err != nil {
		return Outcome{}, err
	}
	before, o := w.memory.Held, w.idle(l)
	isOver := len(seen) == 0 && w.memory.Trouble.Mark != ""
	if w.options.DryRun || !isOver && slices.Equal(before, w.memory.Held) {
		return o, nil
	}
	unlock, err := journal.HoldMemory(w.m)
	if err != nil {
		return o, err
	}
	defer unlock()
	memory, err := journal.Remember(w.m) // Another run may have come between.
	if err != nil {
		return o, err
	}
	o.IsIdle = len(w.memory.Held) == 0 || slices.Equal(before, w.memory.Held)
	if memory.Held = w.memory.Held; isOver {
		memory.Trouble = journal.Trouble{}
	}
	return o, memory.Save(w.m)
}

// act repairs, with the servers' help where this machine shows trouble.
func (w *watch) act(ctx context.Context, alone look, seen symptoms) (Outcome, error) {
	options := w.options
	if options.gate = w.gate; slices.ContainsFunc(alone.findings, isRenewable) {
		options.OnlyInTrouble = slices.DeleteFunc(slices.Clone(options.OnlyInTrouble),
			func(tool finding.Tool) bool { return tool == finding.Puppet })
	}
	w.pauseAfter(seen, len(alone.ServicesThat(finding.Down)) > 0)
	if !options.DryRun {
		if err := w.memory.Save(w.m); err != nil {
			return Outcome{}, fmt.Errorf("an unattended run does nothing that it cannot remember: %w", err)
		}
	}
	o, err := Run(ctx, w.m, options)
	w.memory.Held = w.gate.holds()
	o.Findings = slices.Concat(o.Findings, doctor.HeldFindings(w.m, w.memory.Held, o.Diagnosis, o.Findings)).Sorted()
	if options.DryRun {
		return o, err
	}
	hasActed := len(o.Changes)+len(o.Restarted) > 0 || o.IsAfterRestart
	o.IsIdle = !hasActed && err == nil && !o.Findings.Proves(finding.Error) && len(w.memory.Held) == 0
	if hasActed {
		w.memory.Last = journal.Deed{
			Time: w.m.Now().UTC().Truncate(time.Second), Run: cmp.Or(o.Recorded, o.Run),
			Summary: o.summary(), Outcome: o.Result,
		}
		if o.Result != journal.Down && o.Result != journal.TakenBack {
			w.memory.Trouble = journal.Trouble{}
		}
		if pruneErr := prune(w.m); pruneErr != nil {
			o.Findings.AddAs(finding.Warning, finding.KeyNote, journal.Dir(w.m),
				"the old runs of the history were not pruned: "+pruneErr.Error(), nil)
		}
	}
	return o, errors.Join(err, w.memory.Save(w.m))
}

// pauseAfter sets the time before which the same trouble is not looked into again.
func (w *watch) pauseAfter(seen symptoms, isDown bool) {
	trouble, longest := &w.memory.Trouble, longestPauseIfWorks
	if isDown {
		longest = longestPauseIfDown
	}
	if mark := seen.mark(); mark != trouble.Mark {
		*trouble = journal.Trouble{Mark: mark}
	}
	const enoughDoublings = 10
	pause := min(firstPause<<min(max(trouble.Asked, 0), enoughDoublings), longest)
	trouble.Asked, trouble.Next = trouble.Asked+1, w.m.Now().UTC().Add(pause/2+jitter(pause/2))
}

// summary says what a run did, in words that read well after "it".
func (o Outcome) summary() string {
	var deeds []string
	if len(o.Changes) > 0 {
		deeds = append(deeds, "repaired "+DescribeFaults(o.Repaired))
	}
	if o.Result == journal.TakenBack {
		deeds = append(deeds, "took that back")
	}
	if len(o.Restarted) > 0 {
		deeds = append(deeds, "restarted "+text.Join(o.Restarted))
	} else if o.IsAfterRestart && o.Result != journal.TakenBack {
		deeds = append(deeds, "failed to restart "+text.Join(o.Services()))
	}
	return text.Join(deeds)
}
