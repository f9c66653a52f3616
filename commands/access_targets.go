package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/text"
)

func accessTargetsCommand() *cli.Command {
	return &cli.Command{
		Name:  "targets",
		Usage: "List the minions that a target matches on this master",
		Description: describe(`Matches as the master does, from its accepted keys and its minion data cache,
without asking any minion. It says which minions match only because their data
is missing, and why a malformed expression matches nobody.

Several arguments are the ids of a list, or the words of a compound expression.

Exits 0 if a minion matches, 1 if none does, and 3 if the answer depends on data
that could not be read.`,
			example{"Which minions does a glob match?", "nodetrust access targets 'web*'"},
			example{
				"A compound expression, as for salt -C",
				"nodetrust access targets --type compound 'G@os:Ubuntu and not web1'",
			},
			example{
				"A grain whose name contains a colon",
				"nodetrust access targets --type grain --delimiter '|' 'ip_interfaces|eth0:1|10.*'",
			},
		),
		ArgsUsage: "EXPR...",
		Flags:     []cli.Flag{accessTypeFlag, accessDelimiterFlag, configDirFlag, saltVersionFlag},
		Action:    action(runAccessTargets),
	}
}

type accessTargetsResult struct {
	access.Match
	failed bool
}

func (r accessTargetsResult) print(p *printer) {
	for _, id := range r.Minions {
		p.line("%s", id)
	}
	if !r.failed {
		p.line("%s matched; %s", text.Count(len(r.Minions), "minion"), r.Describe())
	}
}

func runAccessTargets(c *call) (outcome, error) {
	match, findings, err := access.Targets(c.m, accessOptions(c), accessTarget(c, c.args...))
	o := outcome{result: accessTargetsResult{match, err != nil}, findings: findings}
	if err != nil {
		o.answer = undecided
	} else if len(match.Minions) == 0 {
		o.answer = no
	}
	return o, err
}
