package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiResetToolFlag = oneOf(&cli.StringFlag{
		Name: "tool", Required: true,
		Usage: "the `TOOL` whose keys to remove",
	}, pki.Salt, pki.Puppet)
	pkiYesFlag = &cli.BoolFlag{Name: "yes", Usage: "confirm that the keys are to be destroyed"}
)

func pkiResetCommand() *cli.Command {
	return &cli.Command{
		Name:  "reset",
		Usage: "Remove an agent's keys before the machine is imaged",
		Description: describe(`Removes the Salt minion's or Puppet agent's own keys, their backups and the cached
minion id, so that each clone generates its own. No copy is kept. The cached master
key and the CA certificate stay, and the key of a master, a Puppet server or a CA is
never removed. It warns if a Conjur identity remains on the machine.
On a syndic, and while the minion or agent is running, it needs --force.`,
			example{"See what would be removed", "nodetrust pki reset --tool salt --check"},
			example{
				"The last step of an image build, with the service stopped",
				"nodetrust pki reset --tool salt --yes",
			},
		),
		Flags: []cli.Flag{pkiResetToolFlag, pkiYesFlag, configDirFlag, forceFlag, checkFlag},
		Action: action(func(c *call) (outcome, error) {
			if !c.has(pkiYesFlag) && !c.dryRun() {
				return outcome{}, c.usageError(
					"pki reset destroys keys and keeps no backup. Add --yes to confirm, or --check to see what it " +
						"would remove")
			}
			o, err := repairOutcome(pki.Reset(c.m, c.pkiScope(), c.mode()))
			o.findings = append(o.findings, identity.Remaining(c.m)...)
			return o, err
		}),
	}
}
