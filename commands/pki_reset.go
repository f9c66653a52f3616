package commands

import (
	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/pki"
)

var pkiYesFlag = flag{name: "yes", usage: "confirm that the keys are to be destroyed"}

func pkiResetCommand() *command {
	tool := pkiToolFlag.asRequired()
	tool.usage = "whose keys to remove"
	return &command{
		name: "pki reset", summary: "Remove an agent's keys before the machine is imaged",
		about: `Removes the Salt minion's or Puppet agent's own keys, their backups and the cached
id, so that each clone makes its own. It keeps no copy. What the agent knows of its
server stays, and the key of a master, a Puppet server or a CA is never removed.
It warns of a Conjur identity that remains.`,
		examples: []example{
			{"See what would go", "nodetrust pki reset --tool salt --check"},
			{"The last step of an image build, with the service stopped", "nodetrust pki reset --tool salt --yes"},
		},
		flags: []flag{tool, pkiYesFlag, configDirFlag, forceFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			if !c.has(pkiYesFlag) && !c.dryRun() {
				return outcome{}, c.usageError("pki reset destroys keys and keeps no backup: add --yes, or --check to see which")
			}
			o, err := repaired(pki.Reset(c.m, c.pkiScope(), c.repairMode()))
			o.findings = append(o.findings, identity.Remaining(c.m)...)
			return o, err
		},
	}
}
