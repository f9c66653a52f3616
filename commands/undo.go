package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/journal"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/repair"
)

func undoCommand() *cli.Command {
	return &cli.Command{
		Name:      "undo",
		Usage:     "Take a repair back",
		ArgsUsage: "[RUN]",
		Description: describe(`Gives back the bytes, owners, modes, ACLs, registry values and vault entries that a
run of "nodetrust repair" changed, also if that run was killed half way. Without RUN
it takes the last one that is not undone yet. If something has changed one of them
since, it changes nothing; with --force it goes ahead, and keeps that change in a
backup.`,
			example{"Take the last repair back", "nodetrust undo"},
			example{"See what taking back the third would change", "nodetrust undo 3 --check"},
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
			return outcome{}, c.usageError("RUN is empty; leave it out to take back the last repair")
		}
	}
	done, err := repair.Undo(c.m, options)
	result := undoResult{Run: done.Run, Changes: done.Changes, Restart: done.Services()}
	return outcome{result: result, findings: done.Findings, changes: len(done.Changes)}, err
}

func (r undoResult) print(p *printer) {
	if r.Run == "" && p.ok {
		p.line("There is no repair to take back.")
		return
	}
	p.changes(r.Changes)
	if p.ok && !p.dryRun {
		p.line("Run %s is taken back.", r.Run)
	}
}
