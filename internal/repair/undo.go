package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
)

// UndoOptions say which run to take back, and how.
type UndoOptions struct {
	// Run is empty for the last one that is not undone yet.
	Run    journal.RunName
	DryRun bool
	// Force also takes back a target that has changed since, and leaves out one that cannot be taken back.
	Force bool
	// Journal, unless nil, hears of each change.
	Journal plan.Recorder
}

// Undo takes a run back, also one that was killed half way. It changes nothing unless it can take back all of it.
// Outcome.Run is empty if there is no run to take back.
func Undo(m *machine.Machine, options UndoOptions) (Outcome, error) {
	name, err := choose(m, options.Run)
	if err == nil && name != "" && !options.DryRun {
		unlock, lockErr := journal.Lock(m)
		if lockErr != nil {
			return Outcome{}, lockErr
		}
		defer unlock()
		name, err = choose(m, name) // a repair or an undo may have been at work on it
	}
	if err != nil || name == "" {
		return Outcome{}, err
	}
	record, err := journal.Read(m, name)
	if err != nil {
		return Outcome{}, err
	}
	u := undoer{m: m, record: record, options: options, outcome: Outcome{Run: record.Name, Undone: record.Run}}
	if record.Status == journal.Irreversible {
		return u.outcome, refuseIrreversible(m, record.Run)
	}
	if err = u.checkAccount(); err == nil {
		err = u.undo()
	}
	if errors.Is(err, errObstructed) {
		return u.outcome, nil
	}
	if err == nil && len(u.outcome.Changes) > 0 {
		u.adviseRestart()
		u.adviseEvictedMinions()
	}
	return u.outcome, err
}

// choose returns no name if there is nothing to take back.
func choose(m *machine.Machine, wanted journal.RunName) (journal.RunName, error) {
	names, err := journal.Names(m)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(names, wanted):
		names = []journal.RunName{wanted}
	case wanted != "":
		return "", finding.Invalidf("there is no run %q. The command nodetrust history lists the runs", wanted)
	}
	for _, name := range slices.Backward(names) {
		if run, err := journal.ReadRun(m, name); err != nil || run.Status != journal.Undone && !run.HasOnlyRestarted() {
			return name, err
		}
	}
	return "", nil
}

// refuseIrreversible names the run before it, which is taken only when the operator asks for it by its number.
func refuseIrreversible(m *machine.Machine, run journal.Run) error {
	all, _ := runs(m) // What cannot be read is not offered.
	var remedy *finding.Remedy
	for _, earlier := range all {
		if earlier.Name == run.Name {
			break
		}
		switch {
		case earlier.Command == run.Command:
			remedy = nil // It has worked on the keys that are gone, as the earlier stages of a rotation have.
		case earlier.Status != journal.Undone && earlier.Parts > 0:
			remedy = finding.NeedsDecision.Remedy(finding.Do("if you mean " + earlier.String() + ", give its number").
				By(m.Nodetrust("undo").Args(string(earlier.Name))))
		}
	}
	return finding.Refuse(finding.Refused, "run "+string(run.Name), run.String()+" cannot be undone, because that "+
		"command keeps no copy of the keys that it removes or replaces. Nothing was undone", remedy)
}

// undoer takes one run back.
type undoer struct {
	m       *machine.Machine
	record  journal.Record
	options UndoOptions
	outcome Outcome
	// awaitsRetry says that Force has left out what another undo could still take back.
	awaitsRetry bool
	// habits and changedLater are read when a target first turns out to have changed.
	habits       []habit
	changedLater map[string]bool
}

// checkAccount keeps one account's entries out of another's vault.
func (u *undoer) checkAccount() error {
	if !slices.ContainsFunc(u.record.Steps, func(s plan.Transition) bool { return s.Target.Kind == plan.VaultEntry }) {
		return nil
	}
	caller, err := u.m.Caller()
	if err != nil || strings.EqualFold(caller.Name, u.record.Account) {
		return err
	}
	remedy := finding.Manual("run the undo as the account that made the changes")
	if strings.EqualFold(u.record.Account, u.m.LocalSystem().Name) {
		undo := u.m.AsSystem(u.m.Nodetrust("undo").Args(string(u.record.Name)))
		remedy = finding.NeedsPerson.Remedy(finding.Run(undo))
	}
	return finding.Refuse(finding.Refused, u.record.Account,
		fmt.Sprintf("run %s changed the Credential Manager vault of %s, which %s cannot open",
			u.record.Name, u.record.Account,
			caller.Name), remedy)
}

func (u *undoer) undo() (err error) {
	signed := puppet.Signings(u.record.Steps)
	if u.options.DryRun || len(signed) > 0 { // Nothing is revoked unless the rest can be taken back too.
		if u.outcome.Changes, err = plan.Run(u.m, plan.Mode{DryRun: true}, u.build); err != nil {
			return err
		}
	}
	if !u.options.DryRun {
		u.outcome.Changes = nil
	}
	// Only that shuts out an agent which has fetched its certificate, and the CA needs its file for it.
	revoked, err := puppet.RevokeSigned(u.m, signed, u.options.DryRun)
	if err == nil && !u.options.DryRun {
		err = u.restoreTargets()
	}
	if u.outcome.Changes = append(revoked, u.outcome.Changes...); err != nil || u.options.DryRun {
		return err
	}
	if u.awaitsRetry {
		u.outcome.Findings.Add(finding.Refused, "run "+string(u.record.Name),
			fmt.Sprintf("run %s is only partly undone", u.record.Name),
			finding.Decide("put right what was left, and undo the run again. To pass over it, give `nodetrust undo` "+
				"the number of an earlier run"))
		return nil
	}
	removed, err := plan.RemoveMadeDirs(u.m, u.record.Steps)
	u.outcome.Changes = append(u.outcome.Changes, removed...)
	if err != nil {
		return err
	}
	return journal.Mark(u.m, u.record.Run, journal.Undone)
}

// restoreTargets works under the locks that the run itself held.
func (u *undoer) restoreTargets() error {
	lock, err := plan.HoldExisting(u.m, plan.Mode{Journal: u.options.Journal}, u.record.Locks)
	defer lock.Release()
	if err != nil {
		return err
	}
	carryOut, err := lock.Prepare(u.build)
	if err != nil {
		return err
	}
	if err := journal.Mark(u.m, u.record.Run, journal.PartlyUndone); err != nil {
		return err
	}
	if u.record.Status != journal.Done {
		err = plan.SweepAfter(u.m, u.record.Steps)
	}
	if err == nil {
		err = carryOut()
	}
	u.outcome.Changes = plan.Changes(lock.Done)
	return err
}

func (u *undoer) build(p *plan.Plan) error {
	obstacles, err := p.Revert(plan.Reversal{
		Steps: u.record.Steps, WasInterrupted: u.record.Status != journal.Done, Force: u.options.Force,
		Recorded: u.record.Written, IsServicesDoing: u.isServicesDoing,
	})
	u.outcome.Findings, u.awaitsRetry = nil, obstacles.AwaitRetry()
	u.report(obstacles.Changed, "has changed since run %s, and undoing the run would lose that change",
		"if `nodetrust history` lists a later run that changed it, undo that one first. If it was changed by hand, "+
			"`nodetrust undo --help` says how to undo the run anyway")
	u.report(obstacles.Lost,
		"cannot be restored to what it was before run %s, because the backup is gone or was altered",
		"put the backup back where `nodetrust history --json` says that it was made")
	u.report(obstacles.Exposed,
		"has been written or replaced since run %s, and undoing the run would open its new contents to other accounts",
		"keep its owner and mode as they are. `nodetrust undo --help` says how to undo the rest of the run")
	if err == nil && u.outcome.Findings.Proves(finding.Error) {
		return errObstructed
	}
	return err
}

var errObstructed = errors.New("the findings say why nothing was undone")

// report refuses over targets. With Force it only says that they are left as they are.
func (u *undoer) report(targets []plan.Target, why, advice string) {
	for _, target := range targets {
		message := target.String() + " " + fmt.Sprintf(why, u.record.Name)
		if u.options.Force {
			u.outcome.Findings.AddAs(finding.Warning, finding.Refused, target.String(),
				message+". It was left as it is", nil)
		} else {
			u.outcome.Findings.Add(finding.Refused, target.String(), message+". Nothing was undone",
				finding.Decide(advice))
		}
	}
}

func (u *undoer) adviseRestart() {
	u.outcome.Restart = u.record.Restart
	for _, restart := range u.record.Restart {
		u.outcome.Findings.Add(finding.Restart, restart.Service,
			restart.Service+" reads its keys when it starts. If it was restarted after the run, restart it again",
			finding.NeedsPerson.Remedy(finding.Run(u.m.Shell().Call(restart.Argv...))))
	}
}
