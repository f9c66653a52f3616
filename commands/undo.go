package commands

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/timer"
)

func undoCommand() *cli.Command {
	return &cli.Command{
		Name:      "undo",
		Usage:     "Undo the changes of a repair, or of another command",
		ArgsUsage: "[RUN]",
		Description: describe(`It restores the file contents, owners, modes, ACLs, registry values and Credential
Manager entries that a run in "nodetrust history" changed, even if that run was killed
halfway. Without RUN it undoes the last run that is not undone yet. If that is pki reset,
or identity delete, enroll or rotate, which cannot be undone, it says so and stops.
If anything has changed since the run, it changes nothing. With --force it goes
ahead, and keeps that later change in a backup. A file that was replaced since is never
opened to other accounts: --force leaves it as it is. A denied or pending key that a Salt
master has filed since is no obstacle.`,
			example{"Undo the last change", "nodetrust undo"},
			example{"See what undoing run 3 would change", "nodetrust undo 3 --check"},
		),
		Flags:  []cli.Flag{forceFlag, checkFlag, asSystemFlag},
		Action: action(runUndo),
	}
}

type undoResult struct {
	// Run is empty if there is none to take back.
	Run     journal.RunName `json:"run"`
	Command string          `json:"command"`
	Time    time.Time       `json:"time,omitzero"`
	Changes []plan.Change   `json:"changes"`
	Restart []string        `json:"restart"`

	isUsersOwn bool
}

func runUndo(c *call) (outcome, error) {
	options := repair.UndoOptions{DryRun: c.dryRun(), Force: c.has(forceFlag), Journal: c.journal}
	if len(c.args) > 0 {
		if options.Run = journal.RunName(c.args[0]); options.Run == "" {
			return outcome{}, c.usageError("RUN is empty. Leave it out to undo the last run")
		}
	}
	done, err := c.undo(options)
	if err == nil && !c.dryRun() && len(done.Changes) > 0 && strings.HasPrefix(done.Undone.Command, "timer ") {
		err = timer.Sync(c.ctx, c.m)
	}
	result := undoResult{
		Run: done.Run, Command: done.Undone.Command, Time: done.Undone.Time,
		Changes: done.Changes, Restart: done.Services(), isUsersOwn: journal.IsUsersOwn(c.m),
	}
	return outcome{result: result, findings: done.Findings, changes: len(done.Changes)}, err
}

func (r undoResult) print(p *printer) {
	if r.Run == "" && p.ok {
		p.line("There is no repair to undo, and no other change.")
		if r.isUsersOwn {
			p.line(ownJournal)
		}
		return
	}
	if r.Run != "" {
		p.line("Run %s was %s, at %s.", r.Run, r.Command, r.Time.Format(time.RFC3339))
	}
	changes := r.Changes
	// A backup goes once its bytes are back in their place.
	if kept := slices.DeleteFunc(slices.Clone(changes), isBackupRemoval); len(kept) > 0 && !p.isCutShort {
		changes = kept
	}
	p.changes(changes)
	if p.ok && !p.dryRun {
		p.line("Run %s has been undone.", r.Run)
	}
}
