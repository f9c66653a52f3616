package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Status says where the change of the master's key stands, from the master's own record.
func Status(m *machine.Machine, options Options) (Outcome, error) {
	options.Mode.DryRun = true
	return lead(m, options, (*leader).describe)
}

// Prepare makes the master's next pair, unless there is one, and tells each minion that answers.
func Prepare(ctx context.Context, m *machine.Machine, next salt.NextKeyOptions, options Options) (Outcome, error) {
	return lead(m, options, func(l *leader) error {
		if err := l.requireStage("prepare", salt.NoRotation, salt.Finished, salt.Prepared); err != nil {
			return err
		}
		if err := errors.Join(l.CheckSettings(), l.requireRunning()); err != nil {
			return err
		}
		if err := l.did(l.PrepareNextKey(next, options.Mode)); err != nil {
			return err
		}
		if !options.Mode.DryRun {
			if _, err := l.announce(ctx); err != nil {
				return err
			}
		}
		return l.describe()
	})
}

// SwitchMaster puts the next pair in place and restarts the master. It waits for the minions that were running.
func SwitchMaster(ctx context.Context, m *machine.Machine, options Options) (Outcome, error) {
	return lead(m, options, func(l *leader) error {
		if err := l.requireStage("switch", salt.Prepared, salt.Switching, salt.Switched); err != nil {
			return err
		}
		running, err := l.checkFleet(ctx)
		if err != nil {
			return err
		}
		if l.outcome.Stage != salt.Switched {
			if err := l.swap(ctx); err != nil || options.Mode.DryRun {
				return err
			}
		}
		return l.awaitFleet(ctx, running)
	})
}

// Finish makes sure that the minions answer under the new key, and then has them and the master forget the old one.
// Run again, it tells those that were off.
func Finish(ctx context.Context, m *machine.Machine, options Options) (Outcome, error) {
	return lead(m, options, func(l *leader) error {
		if err := l.requireStage("finish", salt.Switched, salt.Finished); err != nil {
			return err
		}
		record, stage, err := l.Rotation()
		if err = errors.Join(err, l.requireRunning()); err == nil && stage == salt.Switched {
			err = l.confirmFleet(ctx, record.Key.To)
		}
		if err == nil {
			err = l.end(ctx, record, record.Key)
		}
		return err
	})
}

func (l *leader) stageCall(stage string) shell.Call {
	return l.m.Nodetrust("pki", "rotate").Flag("role", "master").Flag("stage", stage).
		Flag("config-dir", l.options.Scope.ConfigDir)
}

func (l *leader) stageCommand(stage string) finding.Step { return finding.Run(l.stageCall(stage)) }

// NextStage is the --stage that follows each stage.
var NextStage = map[salt.RotationStage]string{
	salt.NoRotation: "prepare", salt.Prepared: "switch", salt.Switching: "switch", salt.Switched: "finish",
	salt.Finished: "prepare",
}

func (l *leader) requireStage(name string, allowed ...salt.RotationStage) error {
	if err := l.describe(); err != nil || slices.Contains(allowed, l.outcome.Stage) {
		return err
	}
	next := NextStage[l.outcome.Stage]
	return finding.Refuse(finding.Refused, l.Config().Service,
		fmt.Sprintf("the next stage is %s, and not %s. Nothing was changed", next, name),
		finding.NeedsPerson.Remedy(l.stageCommand(next)))
}

// describe fills in the outcome from the record.
func (l *leader) describe() error {
	record, stage, err := l.Rotation()
	o := &l.outcome
	o.Stage, o.Ready, o.Waiting, o.Reasons = stage, nil, nil, map[string]string{}
	if err != nil || stage == salt.NoRotation {
		return err
	}
	if o.Key = record.Key; stage == salt.Prepared {
		o.NextKeyFile = l.NextKeyFile()
	}
	ids, err := l.Accepted()
	l.sortOut(ids, func(id string) error {
		switch told, isTold := record.Told[id]; {
		case stage == salt.Finished && isTold:
			return errors.New("it still trusts the other key too, until it answers when finish is run again")
		case stage == salt.Finished, isTold && told.IsOf(l.AcceptedKey(id)):
			return nil
		case record.Waiting[id] != "":
			return errors.New(record.Waiting[id])
		}
		return errors.New("it has not been told")
	})
	return err
}

// sortOut lists each id as ready, or as waiting for a reason.
func (l *leader) sortOut(ids []string, whyWaiting func(id string) error) {
	o := &l.outcome
	o.Ready, o.Waiting, o.Reasons = nil, nil, map[string]string{}
	for _, id := range ids {
		if why := whyWaiting(id); why != nil {
			o.Waiting, o.Reasons[id] = append(o.Waiting, id), why.Error()
		} else {
			o.Ready = append(o.Ready, id)
		}
	}
}

// announce tells every accepted minion, and records who can follow. One that is silent stays as it was recorded.
// It returns those that have answered, and can follow.
func (l *leader) announce(ctx context.Context) (running []string, _ error) {
	record, _, recordErr := l.Rotation()
	ids, err := l.Accepted()
	if err := errors.Join(recordErr, err); err != nil {
		return nil, err
	}
	l.say("telling " + text.Count(len(ids), "minion") + " of the next key")
	var shared []string
	request := Request{Step: Announce, From: record.Key.From, To: only(record.Key.To)}
	got, err := l.ask(ctx, ids, request, func(id string, reply Reply) error {
		if reply.Masters > 1 {
			shared = append(shared, id)
		}
		return nil
	})
	if err == nil {
		err = l.excuseVerifiers(ctx, got)
	}
	if err != nil {
		return nil, err
	}
	l.noteOtherMasters(shared)
	told, waiting := map[string]salt.Fingerprint{}, map[string]string{}
	for _, id := range ids {
		key := l.AcceptedKey(id)
		switch why := got.of(id); {
		case why == nil:
			told[id], running = salt.FingerprintOf(key), append(running, id)
		case errors.Is(why, errSilent) && record.Told[id].IsOf(key):
			told[id], waiting[id] = record.Told[id], why.Error()
		default:
			waiting[id] = why.Error()
		}
	}
	return running, l.Update(func(r *salt.MasterRecord) { r.Told, r.Waiting = told, waiting })
}

func (l *leader) noteOtherMasters(minions []string) {
	if key, _ := l.SigningKey(); len(minions) == 0 || key != nil {
		return
	}
	l.outcome.Findings.AddAs(finding.Warning, finding.RotationPending, l.Config().Service,
		fmt.Sprintf("there are other masters for %s, such as %s. Masters that share this key must all change to the "+
			"same new one", text.Count(len(minions), "minion"), slices.Min(minions)),
		finding.Manual("unless that is done, copy "+l.NextKeyFile()+" to each of them, and prepare it there with "+
			"--key-file. Then switch them all, and only then finish"))
}

// checkFleet refuses a switch that would cut a minion off. It returns the minions that are to come back.
func (l *leader) checkFleet(ctx context.Context) (running []string, err error) {
	record, stage, recordErr := l.Rotation()
	isRunning, err := l.isRunning()
	if err := errors.Join(recordErr, err); err != nil {
		return nil, err
	}
	// A switch that was cut short has made this check, and the fleet cannot be asked again until it is complete.
	if stage != salt.Prepared && (!isRunning || !record.Key.From.IsOf(l.Key())) {
		wasOff := func(id string) bool { return record.Waiting[id] != "" }
		return slices.DeleteFunc(slices.Clone(l.outcome.Ready), wasOff), nil
	}
	if err = l.CheckSettings(); err == nil && isRunning && !l.options.Mode.DryRun {
		running, err = l.announce(ctx) // A minion may have been rebuilt, or have lost its watcher, since.
	}
	if err = errors.Join(err, l.describe()); err != nil || len(l.outcome.Waiting) == 0 {
		return running, err
	}
	cutOff := text.Join(l.outcome.Waiting)
	if l.options.Mode.Force {
		l.outcome.Findings.AddAs(finding.Warning, finding.RotationPending, l.Config().Service,
			"the new key cuts off "+cutOff, l.trustByHand(l.outcome.Key.To))
		return running, nil
	}
	return nil, finding.Refuse(finding.Refused, l.Config().Service,
		"the key was not changed, because a new one would cut off "+cutOff,
		finding.Decide("put right what each is waiting for, or delete the keys of minions that are gone, and run this "+
			"command again. `nodetrust pki rotate --help` says how to go on without them"))
}

func (l *leader) trustByHand(key salt.Fingerprint) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do("on each of those that does not answer, trust the master's key").
		By(l.m.Shell().Call("nodetrust", "repair", "--restart").Flag("fingerprint", string(key))))
}

func (l *leader) swap(ctx context.Context) error {
	record, _, err := l.Rotation()
	if err != nil {
		return err
	}
	// What is bound to fail must not find the master stopped.
	preview, err := l.Swap(record, plan.Mode{DryRun: true, Journal: l.options.Mode.Journal})
	if err != nil || l.options.Mode.DryRun {
		return l.did(preview, err)
	}
	return l.whileStopped(ctx, func() error { return l.did(l.Swap(record, l.options.Mode)) })
}

// awaitFleet lists the minions that answer under the new key, and fails for those that were running and do not.
func (l *leader) awaitFleet(ctx context.Context, expected []string) error {
	if err := l.describe(); err != nil {
		return err
	}
	if isRunning, err := l.isRunning(); err != nil || !isRunning || l.options.Mode.DryRun {
		return err
	}
	l.say("waiting for " + text.Count(len(expected), "minion") + " to come back")
	failures := l.awaitAll(ctx, expected, func(ids []string) (answers, error) { return l.ping(ctx, ids) })
	isExpected, reasons := map[string]bool{}, l.outcome.Reasons
	for _, id := range expected {
		isExpected[id] = true
	}
	l.sortOut(slices.Sorted(slices.Values(slices.Concat(l.outcome.Ready, l.outcome.Waiting))), func(id string) error {
		switch {
		case isExpected[id]:
			return failures[id]
		case reasons[id] != "":
			return errors.New(reasons[id])
		}
		return errors.New("it was off, and follows when it is back")
	})
	if len(failures) > 0 {
		l.outcome.Findings.AddAs(finding.Error, finding.RotationPending, l.Config().Service,
			fmt.Sprintf("the master has its new key, but after %s there is no answer from %s", l.options.Wait,
				text.Join(slices.Sorted(maps.Keys(failures)))),
			finding.NeedsDecision.Remedy(finding.Do("if they need more time, run this command again"),
				finding.Do("if they do not come back, return to the old key").By(l.m.Nodetrust("undo"))))
	}
	return nil
}

// confirmFleet refuses to finish while a minion is not known to work with the new key alone.
func (l *leader) confirmFleet(ctx context.Context, key salt.Fingerprint) error {
	ids, err := l.Accepted()
	if err != nil {
		return err
	}
	got, err := l.ask(ctx, ids, Request{Step: Confirm, To: only(key)}, nil)
	if err != nil {
		return err
	}
	l.sortOut(ids, func(id string) error { return unlessUntold(got.of(id)) })
	if len(l.outcome.Waiting) == 0 || l.options.Mode.Force {
		return nil
	}
	return finding.Refuse(finding.Refused, l.Config().Service,
		"the old key was kept, because the new one is not known to work for "+text.Join(l.outcome.Waiting),
		finding.Decide("put right what each is waiting for, and run this command again. "+
			"`nodetrust pki rotate --help` says how to go on without them"))
}

// unlessUntold passes a minion that has answered, and has no nodetrust that could have been told anything.
func unlessUntold(err error) error {
	if errors.Is(err, errNoBinary) || errors.Is(err, errTooOld) {
		return nil
	}
	return err
}

// end makes change.To the only key: on the master first, so that it cannot go back to one that a minion has forgotten.
func (l *leader) end(ctx context.Context, record salt.MasterRecord, change salt.KeyChange) error {
	mode := l.options.Mode
	ids, err := l.Accepted()
	if err == nil && !record.IsOver && !mode.DryRun {
		// A minion may have been told, although its answer was lost.
		record = salt.MasterRecord{Key: change, IsOver: true, Told: map[string]salt.Fingerprint{}}
		for _, id := range ids {
			record.Told[id] = ""
		}
		err = l.Update(func(r *salt.MasterRecord) { *r = record })
	}
	if err == nil {
		err = l.did(l.RetireOldKey(record, mode))
	}
	if err != nil || mode.DryRun {
		return err
	}
	if isRunning, err := l.isRunning(); err != nil || !isRunning {
		return cmp.Or(err, errors.New(l.Config().Service+" is not running"))
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { _, isTold := record.Told[id]; return !isTold })
	got, err := l.ask(ctx, ids, Request{Step: Forget, To: only(change.To)}, nil)
	return errors.Join(err, l.Update(func(r *salt.MasterRecord) {
		maps.DeleteFunc(r.Told, func(id string, _ salt.Fingerprint) bool { return unlessUntold(got.of(id)) == nil })
	}), l.describe())
}
