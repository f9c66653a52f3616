package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text"
)

// finisher is the part of a run that follows its changes: the restarts, the proof, and the way back.
type finisher struct {
	Outcome
	m       *machine.Machine
	options Options
	// worked are the services that worked before the changes.
	worked []string
	// isAgreed means that the operator has said yes to a change, and so to what it was said to lead to.
	isAgreed bool
	// remarks are the findings that come from no look.
	remarks        finding.List
	failedRestarts map[string]finding.Finding
}

// finish takes the last look at the changed files, and ends the run.
func (f *finisher) finish(ctx context.Context, last look) (_ Outcome, err error) {
	f.failedRestarts = map[string]finding.Finding{}
	if service.IsObservable(f.m) {
		last, err = f.restartAndProve(ctx, last)
	}
	f.Diagnosis = last.Diagnosis
	f.Findings = slices.Concat(last.findings, f.remarks, slices.Collect(maps.Values(f.failedRestarts))).Sorted()
	if f.Result != "" {
		f.record()
	}
	return f.Outcome, err
}

func (f *finisher) restartAndProve(ctx context.Context, last look) (_ look, err error) {
	whole, restarts := last, []plan.Restart(nil)
	options, isWider := f.options.proof()
	if isWider {
		if whole, err = examine(ctx, f.m, options); err != nil {
			return last, err
		}
	}
	if f.options.Restart {
		if restarts, err = f.options.gate.admitRestarts(f.chooseRestarts(last, whole)); err != nil {
			return last, err
		}
	}
	if f.options.DryRun {
		f.Restarted = lists.Map(restarts, func(r plan.Restart) string { return r.Service })
		return last, nil
	}
	restarts, isLeftToSequel := f.leaveToSequel(ctx, restarts)
	if isLeftToSequel {
		return last, nil
	}
	tried := f.restart(ctx, restarts)
	if len(tried) == 0 && len(f.harmed(whole, nil)) == 0 {
		if f.Run != "" {
			f.Result = resultOf(whole.Services)
		}
		return last, nil
	}
	if whole, err = awaitProof(ctx, f.m, options, tried, f.worked, f.options.Wait); err != nil {
		return last, err
	}
	f.Result, f.IsAfterRestart = resultOf(whole.Services), true
	if harmed := f.harmed(whole, tried); len(harmed) > 0 {
		if whole, err = f.takeBack(ctx, options, whole, harmed); err != nil {
			return last, err
		}
	}
	if last = whole; isWider {
		last, err = examine(ctx, f.m, f.options.Options)
	}
	f.demandProof(whole, tried, last.findings)
	return last, err
}

// harmed returns the services that the changes may have taken down.
func (f *finisher) harmed(now look, restarted []string) (harmed []finding.Service) {
	isServerGone := now.findings.Has(finding.SaltMasterUnreachable) ||
		now.findings.Has(finding.PuppetServerUnreachable) || now.findings.Has(finding.IdentityUnreachable)
	for _, s := range now.Services {
		// A daemon that exits cleanly just after its restart looks as if somebody had stopped it.
		isDown := s.State == finding.Down && !s.IsStopped || s.IsStopped && slices.Contains(restarted, s.Name)
		if f.Run == "" || f.isAgreed || !isDown || !slices.Contains(f.worked, s.Name) {
			continue
		}
		isBroken := func(name finding.LinkName) bool { return s.Link(name).Status == finding.Broken }
		_, hasLastingFault := lastingFault(s)
		// No repair makes a server unreachable, and a daemon that has yet to be restarted has not tried the changes.
		isExcused := isBroken(finding.ReachableLink) && isServerGone ||
			isBroken(finding.CurrentLink) && !slices.Contains(restarted, s.Name)
		if !isExcused || hasLastingFault || isBroken(finding.RunningLink) {
			harmed = append(harmed, s)
		}
	}
	return harmed
}

// takeBack undoes the run, restarts the services that it has harmed, and returns the look after that.
func (f *finisher) takeBack(
	ctx context.Context, options doctor.Options, now look, harmed []finding.Service,
) (look, error) {
	names := lists.Map(harmed, func(s finding.Service) string { return s.Name })
	why := harmed[0].LinksThat(finding.Broken)[0].Detail
	undone, err := Undo(f.m, UndoOptions{Run: f.Run})
	if obstacle, found := lists.Find(undone.Findings, isError); err == nil && found {
		err = errors.New(obstacle.Message)
	}
	if err != nil {
		f.remarks.Add(finding.RepairHarmed, names[0],
			fmt.Sprintf("%s worked before this repair and not after it, and the repair could not be taken back: %v. "+
				"The failure was: %s", text.Join(names), err, why),
			finding.NeedsDecision.Remedy(finding.Do("see what stands in the way").
				By(f.m.Nodetrust("undo").Switch("check", true).Args(string(f.Run)))))
		return now, nil
	}
	f.Result, f.remarks = journal.TakenBack, nil
	f.remarks.Add(finding.RepairHarmed, names[0],
		fmt.Sprintf("%s worked before this repair and not after it, so the repair was taken back. The failure was: %s",
			text.Join(names), why),
		finding.Manual("if the service works again, its log shows what it needed of the old files. If it does not, "+
			"look for an earlier change to its unit or settings, which only the restart has brought out"))
	var restarted []string
	if f.options.Restart {
		restarted = f.restart(ctx, lists.Map(names, f.restartOf))
	}
	return awaitProof(ctx, f.m, options, restarted, names, f.options.Wait)
}

func isError(f finding.Finding) bool { return f.Severity == finding.Error }

func (f *finisher) restartOf(name string) plan.Restart {
	if restart, found := lists.Find(f.Restart, func(r plan.Restart) bool { return r.Service == name }); found {
		return restart
	}
	return plan.Restart{Service: name, Argv: []string{"systemctl", "restart", name}}
}

// demandProof keeps the run from passing while a service that it has restarted is not shown to work.
func (f *finisher) demandProof(whole look, restarted []string, reported finding.List) {
	for _, name := range restarted {
		s, isUsed := whole.service(name)
		switch broken := s.LinksThat(finding.Broken); {
		case !isUsed || s.State == finding.Working || reported.Proves(finding.Error):
		case len(broken) > 0:
			f.remarks.Add(finding.ServiceFailing, name, name+" does not work after its restart: "+broken[0].Detail,
				finding.NeedsPerson.Remedy(finding.Do("look for the cause").By(f.m.Nodetrust("doctor"))))
		case !reported.Has(finding.Incomplete):
			f.remarks.Add(finding.Incomplete, name,
				fmt.Sprintf("%s was restarted, but was not shown to work within %s", name, f.options.Wait),
				finding.NeedsPerson.Remedy(finding.Do("look again").By(f.m.Nodetrust("doctor"))))
		}
	}
}

// resultOf is empty for a machine that has no service to judge.
func resultOf(services []finding.Service) (result journal.Outcome) {
	for _, s := range services {
		switch s.State {
		case finding.Down:
			return journal.Down
		case finding.Unproven:
			result = journal.Unknown
		case finding.Working:
			result = cmp.Or(result, journal.Working)
		case finding.Stopped:
		}
	}
	return result
}

// record puts the outcome in the history. The services are as they are whether or not that succeeds.
func (f *finisher) record() {
	verdict := f.Diagnosis.Verdict
	if harm := f.Findings.With(finding.RepairHarmed); len(harm) > 0 {
		verdict = text.Sentence(harm[0].Message, harm[0].Subject)
	}
	run := journal.Run{
		Name: cmp.Or(f.Recorded, f.Run), Command: "repair", Restarted: f.Restarted, Outcome: f.Result, Verdict: verdict,
		IsUnattended: f.options.IsUnattended,
	}
	if f.Result == journal.Pending {
		run.Restarted, run.Verdict = nil, ""
	}
	var err error
	if f.Recorded, err = journal.Conclude(f.m, run); err != nil {
		f.Findings.Add(finding.Unrecorded, "repair",
			"history does not show how this run ended, because the journal could not be written: "+err.Error(), nil)
	}
}
