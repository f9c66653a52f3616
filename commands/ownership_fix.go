package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki/ownership"
)

func ownershipFixCommand() *cli.Command {
	return &cli.Command{
		Name:  "fix",
		Usage: "Make the smallest change that satisfies the rules",
		Description: describe(`It takes the same rules as ownership check, and prints each change with the old value.
It never opens a private key to every account, and it keeps named ACL entries working.
It skips a link that another account may have planted, an immutable file, and a file
with several hard links, and repairs the rest.
If the cached Puppet catalog would undo a change, it changes nothing without --force.
Exit 0: everything now follows the rules. 1: something was refused or is missing.
2: a user is unknown or a policy is invalid, and nothing was changed.
3: permission was denied.`,
			example{"See what the profiles would change", "nodetrust ownership fix --check"},
			example{
				"Let the server read its eyaml key again",
				"nodetrust ownership fix --readable-by pe-puppet /etc/puppetlabs/puppet/keys/private_key.pkcs7.pem",
			},
			example{
				"Test whether a Puppet exec of the same command needs to run",
				"nodetrust ownership fix --policy /etc/nodetrust/site.yaml --check",
			},
			example{
				"Close a key on Windows to all but SYSTEM, Administrators and named accounts",
				`nodetrust ownership fix --private C:\salt\conf\pki\minion\minion.pem`,
			},
		),
		ArgsUsage: "[PATH...]",
		Flags:     append(ownershipRuleFlags(), checkFlag, forceFlag),
		Action: action(func(c *call) (outcome, error) {
			request, err := c.ownershipRequest()
			if err != nil {
				return outcome{}, err
			}
			done, err := ownership.Apply(c.m, request, c.mode())
			o := changeOutcome(done.Changes, done.Findings)
			o.restarts = done.Restarts
			return o, withNextStep(err, done.Findings, adviceToGiveARule)
		}),
	}
}
