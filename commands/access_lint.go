package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/text"
)

func accessLintCommand() *cli.Command {
	return &cli.Command{
		Name:  "lint",
		Usage: "Find access rules that do not mean what they seem to",
		Description: describe(`Reads external_auth, publisher_acl and publisher_acl_blacklist as the master does.
It finds globs used as user names, function patterns that allow more than they
seem to, invalid regexes, wrong nesting, minions without cached data, rules that
are not enforced behind a syndic, and pam on a master that cannot read /etc/shadow.

Exits 0 if no rule is at fault, 1 if one is, and 3 if there is no master or
something could not be read.`,
			example{"Check this master's rules", "nodetrust access lint"},
			example{"What would they do after an upgrade?", "nodetrust access lint --salt-version 3006.0"},
			example{
				"Test new settings before they go live, warnings included",
				"nodetrust access lint --config-dir /srv/staging/salt --fail-on warning",
			},
		),
		Flags:  []cli.Flag{configDirFlag, saltVersionFlag},
		Action: action(runAccessLint),
	}
}

type accessLintResult struct {
	access.Review
	failed bool
}

func (r accessLintResult) print(p *printer) {
	if !r.failed {
		p.line("checked %s and %s; %s",
			text.Count(r.Rules, "rule"), text.Count(r.Minions, "accepted key"), r.Describe())
	}
}

func runAccessLint(c *call) (outcome, error) {
	review, findings, err := access.Lint(c.m, accessOptions(c))
	return outcome{result: accessLintResult{review, err != nil}, findings: findings}, err
}
