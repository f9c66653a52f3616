package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/repair"
)

func undoCommand() *cli.Command {
	return &cli.Command{
		Name:      "undo",
		Usage:     "Undo a repair",
		ArgsUsage: "[RUN]",
		Description: describe(`It restores the file contents, owners, modes, ACLs, registry values and Credential
Manager entries that a run of "nodetrust repair" changed, even if that run was killed
halfway. Without RUN it undoes the last run that is not undone yet.
If any of them has changed since the repair, it changes nothing. With --force it goes
ahead, and keeps that later change in a backup. A file that was replaced since is never
opened to other accounts: --force leaves it as it is. A denied or pending key that a Salt
master has filed since is no obstacle.`,
			example{"Undo the last repair", "nodetrust undo"},
			example{"See what undoing run 3 would change", "nodetrust undo 3 --check"},
		),
		Flags:  []cli.Flag{forceFlag, checkFlag, asSystemFlag},
		Action: action(runUndo),
	}
}

type undoResult struct {
	// Run is empty if there is none to take back.
	Run     journal.RunName `json:"run"`
	Changes []plan.Change   `json:"changes"`
	Restart []string        `json:"restart"`
}

func runUndo(c *call) (outcome, error) {
	options := repair.UndoOptions{DryRun: c.dryRun(), Force: c.has(forceFlag)}
	if len(c.args) > 0 {
		if options.Run = journal.RunName(c.args[0]); options.Run == "" {
			return outcome{}, c.usageError("RUN is empty. Leave it out to undo the last repair")
		}
	}
	done, err := repair.Undo(c.m, options)
	result := undoResult{Run: done.Run, Changes: done.Changes, Restart: done.Services()}
	return outcome{result: result, findings: done.Findings, changes: len(done.Changes)}, err
}

const onlyRepairIsRecorded = "Only repair and the renewal of hosts' certificates are recorded. Other commands, such " +
	"as pki reconcile, cannot be undone, but they keep each key that they replace in a directory named " +
	"nodetrust-backup."

func (r undoResult) print(p *printer) {
	if r.Run == "" && p.ok {
		p.prose("", "There is no repair to undo. "+onlyRepairIsRecorded)
		return
	}
	p.changes(r.Changes)
	if p.ok && !p.dryRun {
		p.line("Run %s has been undone.", r.Run)
	}
}
