package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/text"
)

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:  "history",
		Usage: "List the changes that nodetrust has made on this machine",
		Description: describe(`Lists each run of a command that changed something, oldest first, with the number
that "nodetrust undo" takes. The JSON has every change. An ordinary user has a
history of their own.`,
			example{"What was changed here?", "nodetrust history"},
		),
		Action: action(runHistory),
	}
}

const ownJournal = "This is your own history. Root, or an elevated administrator, has a separate one."

type historyResult struct {
	Runs []historyRun `json:"runs"`

	isUsersOwn bool
}

type historyRun struct {
	Run      journal.RunName `json:"run"`
	Time     time.Time       `json:"time"`
	Status   journal.Status  `json:"status"`
	Command  string          `json:"command"`
	Account  string          `json:"account"`
	Repaired []journal.Fault `json:"repaired"`
	// Changes of an interrupted run are those that it set out to make.
	Changes []plan.Change `json:"changes"`
}

func runHistory(c *call) (outcome, error) {
	records, findings, err := repair.History(c.m)
	result := historyResult{isUsersOwn: journal.IsUsersOwn(c.m)}
	for _, record := range records {
		result.Runs = append(result.Runs, historyRun{
			Run: record.Name, Time: record.Time, Status: record.Status, Command: record.Command,
			Account:  record.Account,
			Repaired: record.Repaired, Changes: plan.Changes(record.Steps),
		})
	}
	return outcome{result: result, findings: findings}, err
}

func (r historyResult) print(p *printer) {
	rows := [][]string{{"RUN", "TIME", "COMMAND", "STATUS", "CHANGES", "REPAIRED"}}
	for _, run := range r.Runs {
		changes, repaired := "-", "-"
		if run.Status != journal.Irreversible {
			changes = text.Count(len(run.Changes), "change")
		}
		if len(run.Repaired) > 0 {
			repaired = describeFaults(run.Repaired)
		}
		rows = append(rows, []string{
			string(run.Run), run.Time.Format(time.RFC3339), run.Command, string(run.Status), changes, repaired,
		})
	}
	if len(r.Runs) > 0 {
		p.table(rows)
	} else if p.ok {
		p.line("No repair has changed anything, and no other command has.")
	}
	if r.isUsersOwn {
		p.line(ownJournal)
	}
}
