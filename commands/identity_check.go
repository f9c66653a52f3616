package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityCheckCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "Show which identity each Conjur client would find",
		Description: describe(`It reads the configuration and the stored identity just as conjur-puppet, conjur-api-go
(and so the Conjur CLI and summon) and Ansible do, including their bugs. It does not
contact the server. Exit 0 means that the clients find the identity.
Without --client it lists every client. A problem that affects only Ansible, or a
client that has no configuration, is then shown but does not count as an error.`,
			example{"Check every client", "nodetrust identity check"},
			example{"Will this release find what it stored?", "nodetrust identity check --client conjur-puppet@2.0.3"},
			example{
				"Check a file, whatever the configuration says",
				"nodetrust identity check --url https://conjur.example.com --netrc conjur.identity",
			},
		),
		Flags: identityFlags(),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			verdict, err := identity.Check(c.m, o)
			return outcome{result: identityCheckResult{verdict}, findings: verdict.Findings}, err
		}),
	}
}

type identityCheckResult struct{ identity.Verdict }

func (r identityCheckResult) print(p *printer) {
	var rows [][]string
	for _, a := range r.Clients {
		where := "in " + identity.Place{Store: a.Store, Path: a.Path, OSAccount: r.OSAccount}.String()
		if a.Login != "" {
			where = a.Login + ", under " + a.Name + " " + where
		}
		rows = append(rows, []string{a.Client, string(a.Outcome), where})
	}
	p.table(rows)
}
