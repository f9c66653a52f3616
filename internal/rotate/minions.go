package rotate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/salt/saltjob"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	// LargestBatch keeps a batch's fingerprints within the length of a command line.
	LargestBatch = idsPerJob
	// latestSwap is how long after it has sent a switch a master still acts on an answer.
	latestSwap = 2 * time.Minute
	// restartTime passes before a minion is asked whether it is back. Until it has been stopped, it would answer
	// with the old key, and be denied.
	restartTime = 4 * time.Second
)

// Selection says whose keys to change.
type Selection struct {
	IDs []string
	// Target is a compound target, or empty.
	Target    string
	BatchSize int
}

// Minions gives minions new keys, a batch at a time, until a batch has a failure. A minion that is off, or
// cannot take part, is left alone and is no failure. Outcome.Ready are those that answer with their new key.
func Minions(ctx context.Context, m *machine.Machine, selection Selection, options Options) (Outcome, error) {
	return lead(m, options, func(l *leader) error {
		ids, err := l.selected(ctx, selection)
		if err != nil {
			return err
		}
		if options.Mode.DryRun {
			return l.previewMinions(ids)
		}
		defer l.listMinions(ids)
		for start := 0; start < len(ids); start += selection.BatchSize {
			b := batch{leader: l, ids: slices.Clone(ids[start:min(start+selection.BatchSize, len(ids))])}
			l.say(fmt.Sprintf("changing the keys of minions %d to %d of %d", start+1, start+len(b.ids), len(ids)))
			if err := b.run(ctx); err != nil || b.hasFailed {
				return err
			}
		}
		return nil
	})
}

func (l *leader) selected(ctx context.Context, selection Selection) ([]string, error) {
	accepted, err := l.Accepted()
	if err != nil {
		return nil, err
	}
	isAccepted := func(id string) bool { _, found := slices.BinarySearch(accepted, id); return found }
	ids := slices.Clone(selection.IDs)
	if i := slices.IndexFunc(ids, func(id string) bool { return !isAccepted(id) }); i >= 0 {
		return nil, finding.Invalidf("this master has no accepted minion %+q. Nothing was changed", ids[i])
	}
	if err := l.requireRunning(); err != nil {
		return nil, err
	}
	if selection.Target != "" {
		err = l.publish(ctx, []string{"--compound", "--", selection.Target}, []string{"test.ping"},
			func(id string, _ saltjob.Return) { ids = append(ids, id) })
		if ids = slices.DeleteFunc(ids, func(id string) bool { return !isAccepted(id) }); err == nil && len(ids) == 0 {
			err = finding.Invalidf("the target matches no minion whose key this master holds")
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

func (l *leader) previewMinions(ids []string) error {
	for _, id := range ids {
		if err := l.CheckReplaceable(id); err != nil {
			return err
		}
		l.outcome.Changes = append(l.outcome.Changes, plan.Change{Action: "rotate", Path: id, Detail: "a new key"})
	}
	return nil
}

// listMinions sorts the minions into those that have a new key and the rest.
func (l *leader) listMinions(ids []string) {
	o := &l.outcome
	slices.Sort(o.Ready)
	for _, id := range ids {
		if _, isReady := slices.BinarySearch(o.Ready, id); isReady {
			continue
		}
		if o.Waiting = append(o.Waiting, id); o.Reasons[id] == "" {
			o.Reasons[id] = "the rotation stopped before it came to this minion"
		}
	}
	if len(o.Waiting) == 0 {
		o.Stage = salt.Finished
		return
	}
	o.Stage = salt.Switching
	if !o.Findings.Proves(finding.Error) {
		o.Findings.AddAs(finding.Error, finding.RotationPending, l.Config().Service,
			fmt.Sprintf("the key was not changed for %s", text.Count(len(o.Waiting), "minion")),
			finding.Manual("put right what each is waiting for, and run this command again for those"))
	}
}

// batch is the minions that are restarted together.
type batch struct {
	*leader
	// ids are those that are still taking part.
	ids       []string
	next      map[string]*keys.Key
	changes   salt.MinionChanges
	hasFailed bool
}

func (b *batch) run(ctx context.Context) error {
	b.next, b.changes = map[string]*keys.Key{}, salt.MinionChanges{}
	for _, step := range []func(context.Context) error{b.resume, b.collectOffers, b.refuseClones, b.switchKeys} {
		if err := step(ctx); err != nil || len(b.ids) == 0 {
			return err
		}
	}
	pause(ctx, restartTime)
	return b.confirm(ctx, b.ids, b.changes)
}

func (b *batch) drop(id, reason string) {
	b.ids = slices.DeleteFunc(slices.Clone(b.ids), func(other string) bool { return other == id })
	b.outcome.Reasons[id] = reason
	b.say(id + ": " + reason)
}

// fail takes a minion out, and makes this batch the last.
func (b *batch) fail(id string, err error, remedy *finding.Remedy) {
	b.hasFailed = true
	b.drop(id, err.Error())
	b.outcome.Findings.AddAs(finding.Error, finding.RotationPending, id,
		fmt.Sprintf("the rotation stopped at %s: %v", id, err), remedy)
}

func tryAgain() *finding.Remedy { return finding.Manual("put that right, and run this command again") }

// resume sees an earlier run's changes to their end. One that the master never made starts again.
func (b *batch) resume(ctx context.Context) error {
	begun, err := b.MinionChanges()
	var made, unmade []string
	for _, id := range b.ids {
		if change, wasBegun := begun[id]; change.To.IsOf(b.AcceptedKey(id)) {
			made = append(made, id)
		} else if wasBegun {
			unmade = append(unmade, id)
		}
	}
	if err != nil || len(made)+len(unmade) == 0 {
		return err
	}
	pause(ctx, restartTime)
	b.awaitAll(ctx, unmade, func(ids []string) (answers, error) { return b.ping(ctx, ids) })
	b.ids = slices.DeleteFunc(b.ids, func(id string) bool { return slices.Contains(made, id) })
	return b.confirm(ctx, made, begun)
}

func (b *batch) collectOffers(ctx context.Context) error {
	got, err := b.ask(ctx, b.ids, Request{Step: Offer}, func(id string, reply Reply) (err error) {
		if reply.ID != id {
			return refusedError{errors.New("it is not the salt-minion of its machine, but a proxy or a second minion")}
		}
		if err := b.CheckReplaceable(id); err != nil {
			return err
		}
		accepted := b.AcceptedKey(id)
		if b.next[id], err = reply.Offer.Key(id, accepted); err == nil {
			b.changes[id] = salt.KeyChange{From: salt.FingerprintOf(accepted), To: salt.FingerprintOf(b.next[id])}
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, id := range b.ids {
		switch err := got.of(id); {
		case err == nil:
		case isLeftAlone(err):
			b.drop(id, err.Error())
		default:
			b.fail(id, err, tryAgain())
		}
	}
	return nil
}

func isLeftAlone(err error) bool {
	return errors.Is(err, errSilent) || errors.Is(err, errNoBinary) || errors.Is(err, errTooOld) ||
		errors.As(err, new(refusedError))
}

func (b *batch) request(step Step) Request {
	r := Request{Step: step}
	for _, id := range b.ids {
		r.To = append(r.To, b.changes[id].To)
	}
	return r
}

func (b *batch) refuseClones(ctx context.Context) error {
	got, err := b.ask(ctx, b.ids, b.request(Claim), nil)
	if err != nil {
		return err
	}
	for _, id := range b.ids {
		switch err := got.of(id); {
		case err == nil:
		case errors.Is(err, errSilent):
			b.drop(id, err.Error())
		case isLeftAlone(err): // The machine that has made the offer would not say any of that.
			b.fail(id, errSeveralMachines, finding.NeedsDecision.Remedy(
				finding.Do("on each of those machines but one, choose a new id").By(salt.NewIDCommand(b.m.Shell()))))
		default:
			b.fail(id, err, tryAgain())
		}
	}
	return nil
}

// switchKeys accepts each minion's next key the moment that it says that its watcher runs.
func (b *batch) switchKeys(ctx context.Context) error {
	maps.DeleteFunc(b.changes, func(id string, _ salt.KeyChange) bool { return !slices.Contains(b.ids, id) })
	if err := b.BeginChanges(b.changes); err != nil {
		return err
	}
	sent, isSwapped := time.Now(), map[string]bool{}
	got, err := b.ask(ctx, b.ids, b.request(Switch), func(id string, _ Reply) error {
		if time.Since(sent) > latestSwap {
			return errors.New("it answered too late")
		}
		err := b.did(b.ReplaceAccepted(id, b.changes[id].From, b.next[id], b.options.Mode))
		isSwapped[id] = err == nil
		return err
	})
	for _, id := range b.ids {
		if !isSwapped[id] {
			b.fail(id, fmt.Errorf("%w, so it keeps its old key", got.of(id)), tryAgain())
		}
	}
	return err
}

// confirm waits until each minion answers with the key that the master now has for it.
func (b *batch) confirm(ctx context.Context, ids []string, changes salt.MinionChanges) error {
	failures := b.awaitAll(ctx, ids, func(ids []string) (answers, error) {
		return b.ask(ctx, ids, Request{Step: Show}, func(id string, reply Reply) error {
			if reply.Key != changes[id].To {
				return errors.New("it still has its old key")
			}
			return nil
		})
	})
	for _, id := range ids {
		if err := failures[id]; err != nil {
			b.fail(id, fmt.Errorf("its new key is accepted, but %w. It takes that key as soon as it reaches the master",
				err), finding.NeedsPerson.Remedy(
				finding.Do("see what keeps it").By(b.m.Shell().Call("journalctl", "--unit", watcherUnit)).On(id),
				finding.Do("run this command again")))
			continue
		}
		if err := b.EndChange(id, changes[id]); err != nil {
			return err
		}
		b.outcome.Ready = append(b.outcome.Ready, id)
		b.say(id + ": answers with its new key")
	}
	return nil
}
