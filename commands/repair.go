package commands

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/text"
)

var (
	restartFlag = &cli.BoolFlag{
		Name:  "restart",
		Usage: "restart the services whose files were changed, and those that are down and need nothing else",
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
"nodetrust undo" reverses its changes.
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
			restartFlag, restartWaitFlag, saltVersionFlag, expiresInFlag, checkFlag, asSystemFlag,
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
	// Status, Verdict and Services are doctor's, after the changes.
	Status   doctor.Status     `json:"status"`
	Verdict  string            `json:"verdict"`
	Services []finding.Service `json:"services"`

	findings    finding.List
	undoCommand string
	// isAfterRestart means that the verdict is of the services as they have been restarted.
	isAfterRestart bool
}

func runRepair(c *call) (outcome, error) {
	if c.has(restartFlag) && c.m.IsMounted() {
		return outcome{}, c.usageError("--restart is for the running system, so it cannot be used with --root")
	}
	checks, err := c.doctorOptions()
	if err != nil {
		return outcome{}, err
	}
	done, err := repair.Run(c.ctx, c.m,
		repair.Options{Options: checks, DryRun: c.dryRun(), Journal: c.journal, Operator: c.operator()})
	var restarted []string
	isAwaited := false
	if err == nil && c.has(restartFlag) {
		done.AddRevivals()
	}
	if err == nil && c.has(restartFlag) && !c.dryRun() {
		restarted = repair.RestartServices(c.ctx, c.m, c.mode(), &done)
		// A restart that waits for this job to end cannot be waited for.
		isDeferred := func(f finding.Finding) bool { return slices.Contains(restarted, f.Subject) }
		isAwaited = len(restarted) > 0 && !slices.ContainsFunc(done.Findings.With(finding.Restart), isDeferred)
		if isAwaited {
			err = done.AwaitProof(c.ctx, c.m, checks, restarted, c.duration(restartWaitFlag))
		}
	}
	result := repairResult{
		Run: done.Run, Changes: done.Changes, Repaired: done.Repaired, Restart: done.Services(), Restarted: restarted,
		Status: done.Diagnosis.Status, Verdict: done.Diagnosis.Verdict, Services: done.Diagnosis.Services,
		undoCommand: c.m.Nodetrust("undo", string(done.Run)).String(), findings: done.Findings.Sorted(),
		isAfterRestart: isAwaited,
	}
	return outcome{result: result, findings: done.Findings, changes: len(done.Changes)}, err
}

func (r repairResult) print(p *printer) {
	if r.Verdict == "" {
		return
	}
	p.tookFindings = true
	switch {
	case len(r.Changes) == 0 && len(r.Restarted) > 0:
		p.line("No file was changed.")
	case len(r.Changes) == 0:
		p.line("Nothing was changed.")
	case p.dryRun:
		p.line("Would repair %s:", describeFaults(r.Repaired))
		p.changes(r.Changes)
	default:
		p.line("Repaired %s:", describeFaults(r.Repaired))
		p.changes(r.Changes)
	}
	isPlanned := map[journal.Fault]bool{}
	for _, fault := range r.Repaired {
		isPlanned[fault] = p.dryRun
	}
	remaining := slices.DeleteFunc(r.findings.Causes(), func(f finding.Finding) bool {
		return f.ID == finding.Restart || isPlanned[journal.Fault{ID: f.ID, Subject: f.Subject}]
	})
	p.section("What remains:", remaining)
	p.section("To restart:", r.findings.With(finding.Restart))
	p.line("")
	if len(r.Restarted) > 0 {
		p.line("restarted: %s", strings.Join(r.Restarted, ", "))
	}
	if r.Run != "" {
		p.line("to undo this: %s", r.undoCommand)
	}
	switch {
	case p.dryRun && len(r.Changes) > 0:
		p.prose("verdict ", "without these changes: "+r.Verdict)
	case r.isAfterRestart:
		p.prose("verdict: ", r.Verdict)
	case len(r.Restarted) > 0:
		p.prose("verdict ", "before the restart: "+r.Verdict)
	case len(r.Restart) > 0:
		p.prose("verdict: ", r.Verdict+" You may still have to restart "+text.Join(r.Restart)+".")
	default:
		p.prose("verdict: ", r.Verdict)
	}
}

// describeFaults names each id once, with its count.
func describeFaults(faults []journal.Fault) string {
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

// section prints findings under a heading, if there are any.
func (p *printer) section(heading string, findings finding.List) {
	if len(findings) > 0 {
		p.line("")
		p.line("%s", heading)
		p.findings(findings)
	}
}
