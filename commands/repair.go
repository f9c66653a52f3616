package commands

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/text"
)

var (
	restartFlag = &cli.BoolFlag{
		Name:  "restart",
		Usage: "restart the services whose files were changed, have died or are not current, and wait until they work",
	}
	unattendedFlag = &cli.BoolFlag{
		Name:  "unattended",
		Usage: "for a timer: like --restart, but never a new identity or what was undone, and not again and again",
	}
	restartWaitFlag = &cli.DurationFlag{
		Name: "wait", Value: 90 * time.Second,
		Usage: "with --restart, give the services this `DURATION` to show that they work",
	}
)

func repairCommand() *cli.Command {
	return &cli.Command{
		Name:  "repair",
		Usage: "Fix every problem whose fix is certain",
		Description: describe(`It runs doctor's checks, applies each fix that needs nothing from you, and checks
again until nothing more changes. It trusts a new key or CA only if you give its
fingerprint, or another machine's report that has it. It never enrols, revokes or
deletes. On a terminal it asks you when a fix needs a decision.
"nodetrust undo" reverses its changes, and it does that itself if a service that worked
before them is down afterwards.
It exits 0 if no error remains, and otherwise as doctor does.`,
			example{"See what would change", "nodetrust repair --check"},
			example{"Fix what can be fixed, and restart the services", "nodetrust repair --restart"},
			example{
				"On a minion whose master has a new key",
				"nodetrust repair --restart --fingerprint $READ_ON_MASTER",
			},
			example{
				"On the master, after web2 was rebuilt",
				"ssh web2 nodetrust doctor --json | nodetrust repair --peer -",
			},
		),
		Flags: []cli.Flag{
			offlineFlag, liveFlag, signInFlag, serverTimeoutFlag, proofFlag, peerFlag, doctorOnlyFlag, doctorSkipFlag,
			restartFlag, unattendedFlag, restartWaitFlag, saltVersionFlag, expiresInFlag, checkFlag, asSystemFlag,
		},
		Action: action(runRepair),
	}
}

type repairResult struct {
	// Run is what undo takes, and is empty if nothing was changed.
	Run      journal.RunName `json:"run"`
	Changes  []plan.Change   `json:"changes"`
	Repaired []journal.Fault `json:"repaired"`
	// Restart are the services that need a restart, and Restarted those that --restart has dealt with.
	Restart   []string `json:"restart"`
	Restarted []string `json:"restarted"`
	// Outcome is as history has it, and is empty if nothing was done.
	Outcome journal.Outcome `json:"outcome"`
	// Status, Verdict and Services are doctor's, after the changes.
	Status   doctor.Status     `json:"status"`
	Verdict  string            `json:"verdict"`
	Services []finding.Service `json:"services"`

	findings     finding.List
	wouldRestart []string
	undoCommand  string
	// isAfterRestart means that the verdict is of the services as they have been restarted.
	isAfterRestart bool
	// isSilent keeps a timer's run that has nothing to tell out of the log.
	isSilent bool
}

func runRepair(c *call) (outcome, error) {
	for _, flag := range []cli.Flag{restartFlag, unattendedFlag} {
		if c.has(flag) && c.m.IsMounted() {
			return outcome{}, c.usageError("--%s is for the running system, so it cannot be used with --root",
				flagName(flag))
		}
	}
	checks, err := c.doctorOptions()
	if err != nil {
		return outcome{}, err
	}
	options := repair.Options{
		Options: checks, DryRun: c.dryRun(), Journal: c.journal, Operator: c.operator(),
		Restart: c.has(restartFlag), Wait: c.duration(restartWaitFlag),
	}
	var done repair.Outcome
	if c.has(unattendedFlag) {
		done, err = repair.Unattended(c.ctx, c.m, options, repair.Settling)
	} else {
		done, err = repair.Run(c.ctx, c.m, options)
	}
	result := repairResult{
		Run: done.Run, Changes: done.Changes, Repaired: done.Repaired, Restart: done.Services(), Outcome: done.Result,
		Status: done.Diagnosis.Status, Verdict: done.Diagnosis.Verdict, Services: done.Diagnosis.Services,
		undoCommand: c.m.Nodetrust("undo", string(done.Run)).String(), findings: done.Findings.Sorted(),
		isAfterRestart: done.IsAfterRestart, isSilent: done.IsIdle && !c.streams.outIsTerminal,
	}
	changes := len(done.Changes)
	if c.dryRun() {
		result.wouldRestart, changes = done.Restarted, changes+len(done.Restarted)
	} else {
		result.Restarted = done.Restarted
	}
	return outcome{result: result, findings: done.Findings, changes: changes}, err
}

func (r repairResult) print(p *printer) {
	if r.Verdict == "" {
		return
	}
	if p.tookFindings = true; r.isSilent {
		return
	}
	switch {
	case len(r.Changes) == 0 && len(r.Restarted) > 0:
		p.line("No file was changed.")
	case len(r.Changes) == 0:
		p.line("Nothing was changed.")
	case p.dryRun:
		p.line("Would repair %s:", repair.DescribeFaults(r.Repaired))
		p.changes(r.Changes)
	case r.Outcome == journal.TakenBack:
		p.line("Repaired %s, and took that back.", repair.DescribeFaults(r.Repaired))
	default:
		p.line("Repaired %s:", repair.DescribeFaults(r.Repaired))
		p.changes(r.Changes)
	}
	isPlanned := map[journal.Fault]bool{}
	for _, fault := range r.Repaired {
		isPlanned[fault] = p.dryRun
	}
	remaining := slices.DeleteFunc(r.findings.Causes(), func(f finding.Finding) bool {
		return f.ID == finding.Restart || isPlanned[journal.Fault{ID: f.ID, Subject: f.Subject}]
	})
	remaining, _ = worthShowing(remaining)
	p.section("What remains:", withoutPrematureFixes(remaining))
	p.section("To restart:", slices.DeleteFunc(r.findings.With(finding.Restart), func(f finding.Finding) bool {
		return isAdvisedBy(remaining, f)
	}))
	p.line("")
	switch {
	case len(r.wouldRestart) > 0:
		p.line("would restart: %s", strings.Join(r.wouldRestart, ", "))
	case r.isAfterRestart && len(r.Restarted) > 0:
		p.line("restarted: %s", strings.Join(r.Restarted, ", "))
	}
	if r.Run != "" && r.Outcome != journal.TakenBack {
		p.line("to undo this: %s", r.undoCommand)
	}
	var toRestart []string
	for _, f := range r.findings.With(finding.Restart) {
		if f.Remedy != nil && slices.Contains(r.Restart, f.Subject) && !slices.Contains(toRestart, f.Subject) {
			toRestart = append(toRestart, f.Subject)
		}
	}
	switch {
	case p.dryRun && len(r.Changes) > 0:
		p.prose("verdict ", "without these changes: "+r.Verdict)
	case r.isAfterRestart:
		p.prose("verdict: ", r.Verdict)
	case len(r.Restarted) > 0:
		p.prose("verdict ", "before the restart: "+r.Verdict)
	case len(toRestart) > 0:
		p.prose("verdict: ", r.Verdict+" You may still have to restart "+text.Join(toRestart)+".")
	default:
		p.prose("verdict: ", r.Verdict)
	}
}

// isAdvisedBy reports whether the fix of a service's own fault is the restart that a note asks for.
func isAdvisedBy(faults finding.List, restart finding.Finding) bool {
	return restart.Remedy != nil && slices.ContainsFunc(faults, func(f finding.Finding) bool {
		return f.Subject == restart.Subject && f.Remedy != nil && f.Remedy.Host == restart.Remedy.Host &&
			(slices.Equal(f.Remedy.Argv, restart.Remedy.Argv) || slices.Contains(f.Remedy.Argv, "--restart"))
	})
}

// section prints findings under a heading, if there are any.
func (p *printer) section(heading string, findings finding.List) {
	if len(findings) > 0 {
		p.line("")
		p.line("%s", heading)
		p.findings(findings)
	}
}

// runSequel finishes a repair after the job that has made it. Only the service manager's log hears of a failure.
func runSequel(told string) exitCode {
	if err := repair.RunSequel(context.Background(), machine.Running(), told); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, "nodetrust:", text.Escape(err.Error()))
		return exitUnknown
	}
	return exitYes
}
