package commands

import (
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

var (
	ownershipCatalogFlag = &cli.StringFlag{Name: "catalog", Usage: "a `FILE` with a catalog in JSON"}
	ownershipReportFlag  = &cli.StringSliceFlag{Name: "report", Usage: "a `FILE` with a run's report"}
	ownershipLogFlag     = &cli.StringSliceFlag{
		Name:  "log",
		Usage: "a `FILE` of console output, syslog, Puppet's log or JSON lines; the oldest first",
	}
)

func ownershipConflictsCommand() *cli.Command {
	return &cli.Command{
		Name:  "conflicts",
		Usage: "Find Puppet resources that keep undoing each other's owner, group or mode",
		Description: describe(`It predicts conflicts over an owner, group or mode from a catalog, and finds them in
reports and logs. A change made outside Puppet can be seen only in two or more runs.
If you give no file, it reads this agent's cached catalog and reports.
It never runs or prints the command of an Exec.
Exit 0: there is no conflict. 1: there is a conflict. 2: a file does not parse.
3: there is nothing to read, or an Exec sets an owner or mode that cannot be worked out.`,
			example{"Find out why this node changes a file on every run", "nodetrust ownership conflicts"},
			example{"Test a catalog before it ships", "nodetrust ownership conflicts --catalog web1.json"},
			example{
				"Look for changes that are made outside Puppet",
				"journalctl -t puppet-agent | nodetrust ownership conflicts --log -",
			},
			example{
				"Use a catalog with two stored reports",
				"nodetrust ownership conflicts --catalog web1.json --report 202601051200.yaml --report " +
					"202601051230.yaml",
			},
		),
		Flags: []cli.Flag{ownershipCatalogFlag, ownershipReportFlag, ownershipLogFlag},
		Action: action(func(c *call) (outcome, error) {
			evidence := ownership.Evidence{
				Reports: c.ownershipInputs(ownershipReportFlag), Logs: c.ownershipInputs(ownershipLogFlag),
			}
			catalogs := c.ownershipInputs(ownershipCatalogFlag)
			if len(catalogs) > 1 || c.timesGiven(ownershipCatalogFlag) > 1 {
				return outcome{},
					c.usageError("--catalog takes one file, since conflicts are found for one node at a time")
			}
			if len(catalogs) == 1 {
				evidence.Catalog = &catalogs[0]
			}
			diagnosis, findings, err := ownership.Conflicts(c.m, evidence)
			if err != nil {
				return outcome{findings: findings}, withNextStep(err, findings, "give --catalog, --report or --log")
			}
			return outcome{result: ownershipConflictsResult{diagnosis, findings}, findings: findings}, nil
		}),
	}
}

func (c *call) ownershipInputs(f cli.Flag) []ownership.Input {
	var inputs []ownership.Input
	for _, path := range expandFiles(c.list(f)) {
		open := func() (io.ReadCloser, error) { return c.openInput(path) }
		inputs = append(inputs, ownership.Input{Name: inputName(path), Open: open})
	}
	return inputs
}

type ownershipConflictsResult struct {
	ownership.Diagnosis
	findings finding.List
}

// print shows each conflict as a block, in place of its finding.
func (r ownershipConflictsResult) print(p *printer) {
	conflicts := withOwnerAndGroupJoined(r.Conflicts)
	for _, c := range conflicts[:min(len(conflicts), mostOfOneKind)] {
		printConflict(p, c)
	}
	if more := len(conflicts) - mostOfOneKind; more > 0 {
		p.line("... and %d more of %s. Add --json to see them all.", more, finding.OwnershipConflict)
	}
	isConflict := func(f finding.Finding) bool { return f.ID == finding.OwnershipConflict }
	p.findings(slices.DeleteFunc(r.findings.Sorted(), isConflict))
	p.tookFindings = true
	if len(r.Sources) == 0 {
		return
	}
	p.line("%s; read %s", text.Count(len(conflicts), "conflict"), text.Join(r.Sources))
	if len(r.Conflicts) == 0 && r.Runs < 2 {
		p.line("A change made outside Puppet can be seen only in two or more runs. Add --log or --report.")
	}
}

// withOwnerAndGroupJoined makes one entry of the two that share a finding, and so its path and advice.
func withOwnerAndGroupJoined(conflicts []ownership.Conflict) []ownership.Conflict {
	var joined []ownership.Conflict
	for _, c := range conflicts {
		last := len(joined) - 1
		if last < 0 || joined[last].Path != c.Path || joined[last].Advice != c.Advice ||
			len(joined[last].Parties) != len(c.Parties) {
			c.Parties = slices.Clone(c.Parties)
			joined = append(joined, c)
			continue
		}
		joined[last].Attribute += " and " + c.Attribute
		for i, party := range c.Parties {
			joined[last].Parties[i].Value += ":" + party.Value
		}
	}
	return joined
}

func printConflict(p *printer, c ownership.Conflict) {
	evidence := "It is predicted, and has not been seen in a run"
	if c.Runs > 0 {
		evidence = "It was seen in " + text.Count(c.Runs, "run")
	}
	over := "its " + c.Attribute
	if len(c.Paths) > 1 {
		over = "the " + c.Attribute + " of " + text.Count(len(c.Paths), "path") + " there"
	}
	p.finding(finding.Finding{
		ID: finding.OwnershipConflict, Severity: finding.Error, Subject: c.Path,
		Message: "there is a conflict over " + over + ". " + evidence,
	})
	var rows [][]string
	for _, party := range c.Parties {
		who := "something that these files do not show"
		if party.Resource != nil {
			who = *party.Resource
		}
		if party.File != "" {
			who += fmt.Sprintf(" at %s:%d", party.File, party.Line)
		}
		rows = append(rows, []string{"", party.Value, "set by " + who})
	}
	if last := len(rows) - 1; last >= mostOfOneKind {
		// The last party is the one that reaches them all.
		shown := mostOfOneKind - 2
		rows = append(rows[:shown:shown], []string{"", "...", fmt.Sprintf("and %d more", last-shown)}, rows[last])
	}
	p.table(rows)
	if len(c.Refreshes) > 0 {
		p.line("  refreshes: %s", text.Join(c.Refreshes))
	}
	p.remedy(finding.Manual(c.Advice))
}
