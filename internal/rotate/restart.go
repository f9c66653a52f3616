package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
)

// whileStopped changes the master's key while it does not run, and then starts what it has stopped. That is recorded
// first, so a run that is killed in between leaves the start to the next.
func (l *leader) whileStopped(ctx context.Context, change func() error) error {
	name := l.Config().Service
	record, _, err := l.Rotation()
	isRunning, runErr := l.isRunning()
	if err := errors.Join(err, runErr); err != nil {
		return err
	}
	if isRunning && !service.IsActive(ctx, name) {
		return finding.Refuse(finding.Refused, name,
			name+" was not started by systemd, so nodetrust cannot stop it. Nothing was changed",
			finding.Manual("stop "+name+", run this command again, and start it"))
	}
	if l.options.Shield != nil {
		defer l.options.Shield()()
	}
	stopped := record.Stopped
	if isRunning {
		// A syndic is stopped with its master, but not started with it.
		if stopped = with(stopped, name); service.IsActive(ctx, "salt-syndic") {
			stopped = with(stopped, "salt-syndic")
		}
		if err := l.Update(func(r *salt.MasterRecord) { r.Stopped = stopped }); err != nil {
			return err
		}
		l.say("stopping " + name)
		err = service.Systemctl(ctx, "stop", name)
	}
	if err == nil {
		err = change()
	}
	if len(stopped) == 0 {
		l.outcome.Findings.Add(finding.Restart, name, name+" was not running. Start it when you are ready",
			finding.NeedsPerson.Remedy(finding.Run(l.Config().RestartCommand(l.m))))
		return err
	}
	l.say("starting " + name)
	if startErr := service.Systemctl(ctx, "start", stopped...); startErr != nil {
		return errors.Join(err, fmt.Errorf("%w. To go back to the old key, run `nodetrust undo`", startErr))
	}
	if err != nil {
		return err
	}
	l.outcome.Changes = append(l.outcome.Changes, plan.Change{Action: "restart", Path: name})
	return l.Update(func(r *salt.MasterRecord) { r.Stopped = nil })
}

// IsUnderWay reports whether this machine's master is known to be changing its key.
func IsUnderWay(m *machine.Machine) bool {
	status, err := Status(m, Options{})
	return err == nil && status.Stage != salt.NoRotation && status.Stage != salt.Finished
}

// AroundUndo runs undo, which makes the planned changes to take back a run of pki rotate, and does what the files
// alone do not. It stops the master while its key goes back, and tells the minions of a rotation that is given up.
func AroundUndo(
	ctx context.Context, m *machine.Machine, planned []plan.Change, options Options, undo func() error,
) (Outcome, error) {
	return lead(m, options, func(l *leader) error {
		touchesPair := slices.ContainsFunc(planned, func(c plan.Change) bool { return l.IsOwnKeyFile(c.Path) })
		record, before, err := l.Rotation()
		switch {
		case err != nil:
			return err
		case touchesPair || len(record.Stopped) > 0:
			l.announceReturn(ctx, before)
			err = l.whileStopped(ctx, undo)
		default:
			err = undo()
		}
		record, after, recordErr := l.Rotation()
		if err = errors.Join(err, recordErr); err != nil || before == salt.NoRotation || after != salt.NoRotation {
			return err
		}
		return l.giveUp(ctx, record)
	})
}

// announceReturn tells the minions that have been accepted since the switch, and know only the new key.
// It holds nothing up: whoever goes back may have a master that can send no job.
func (l *leader) announceReturn(ctx context.Context, stage salt.RotationStage) {
	if stage != salt.Switched {
		return
	}
	if l.requireRunning() == nil {
		_, _ = l.announce(ctx) // Those that it has not reached are named below.
	}
	if l.describe() == nil && len(l.outcome.Waiting) > 0 {
		l.outcome.Findings.AddAs(finding.Warning, finding.RotationPending, l.Config().Service,
			"the return to the old key could not be announced to "+text.Join(l.outcome.Waiting),
			l.trustByHand(l.outcome.Key.From))
	}
}

// giveUp ends a rotation whose next key is gone. A minion that does not hear of that only trusts a key that nobody has.
func (l *leader) giveUp(ctx context.Context, record salt.MasterRecord) error {
	if err := l.end(ctx, record, salt.KeyChange{From: record.Key.To, To: record.Key.From}); err != nil {
		l.outcome.Findings.AddAs(finding.Warning, finding.RotationPending, l.Config().Service,
			"the minions were not told that the rotation is given up: "+err.Error(),
			finding.NeedsPerson.Remedy(l.stageCommand("finish")))
		return nil //nolint:nilerr // The undo itself is done.
	}
	if waiting := l.outcome.Waiting; len(waiting) > 0 {
		l.outcome.Findings.AddAs(finding.Warning, finding.RotationPending, l.Config().Service,
			"the rotation is given up, but that could not be told to "+text.Join(waiting),
			finding.NeedsPerson.Remedy(finding.Do("once they answer, tell them").By(l.stageCall("finish"))))
		return nil
	}
	return l.Update(func(r *salt.MasterRecord) { *r = salt.MasterRecord{} })
}
