package commands

import (
	"cmp"
	"strings"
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
	// The rest is empty but for a repair on a running machine.
	Restarted  []string        `json:"restarted"`
	Outcome    journal.Outcome `json:"outcome"`
	Verdict    string          `json:"verdict"`
	Unattended bool            `json:"unattended"`
}

func runHistory(c *call) (outcome, error) {
	result := historyResult{isUsersOwn: journal.IsUsersOwn(c.m)}
	findings, err := repair.History(c.m, func(record journal.Record) {
		result.Runs = append(result.Runs, historyRun{
			Run: record.Name, Time: record.Time, Status: record.Status, Command: record.Command,
			Account:  record.Account,
			Repaired: record.Repaired, Changes: plan.Changes(record.Steps), Restarted: record.Restarted,
			Outcome: record.Outcome, Verdict: record.Verdict, Unattended: record.IsUnattended,
		})
	})
	return outcome{result: result, findings: findings}, err
}

func (r historyResult) print(p *printer) {
	rows := [][]string{{"RUN", "TIME", "COMMAND", "STATUS", "CHANGES", "OUTCOME", "REPAIRED"}}
	for _, run := range r.Runs {
		command, repaired := run.Command, "-"
		var changes []string
		if run.Unattended {
			command += " --unattended"
		}
		if count := cmp.Or(len(withoutBackups(run.Changes)), len(run.Changes)); count > 0 {
			changes = append(changes, text.Count(count, "change"))
		}
		if len(run.Restarted) > 0 {
			changes = append(changes, text.Count(len(run.Restarted), "restart"))
		}
		if len(run.Repaired) > 0 {
			repaired = repair.DescribeFaults(run.Repaired)
		}
		rows = append(rows, []string{
			string(run.Run), run.Time.Format(time.RFC3339), command, string(run.Status),
			cmp.Or(strings.Join(changes, ", "), "-"), cmp.Or(string(run.Outcome), "-"), repaired,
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
