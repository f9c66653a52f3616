package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityConfigureCommand() *cli.Command {
	return &cli.Command{
		Name:  "configure",
		Usage: "Write the Conjur clients' configuration",
		Description: describe(`It writes /etc/conjur.conf or, for conjur-puppet on Windows, the registry values.
With --client conjur-cli-python it writes ~/.conjurrc, which is all that client reads.
Other settings and comments are kept, and nothing is written if all is already right.
It adds netrc_path, so that every client reads the same file. If the certificate is
not already a PEM file on the machine, it is copied to the machine.`,
			example{
				"Set up a node",
				"nodetrust identity configure --url https://conjur.example.com --account acme --cert-file " +
					"/etc/conjur.pem",
			},
			example{
				"On Windows, keep conjur-api-go out of Puppet's vault",
				"nodetrust identity configure --client conjur-api-go --store netrc",
			},
		),
		Flags: identityFlags(checkFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			setup, err := identity.Configure(c.m, o)
			result := identityConfigureResult{setup}
			return outcome{result: result, findings: setup.Findings, changes: len(setup.Changes)}, err
		}),
	}
}

type identityConfigureResult struct{ identity.Setup }

func (r identityConfigureResult) print(p *printer) { p.changes(r.Changes) }
