package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func ownershipCheckCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "Check owners, groups and modes, and whether services can use their files",
		Description: describe(`With no rule, it checks the files of Puppet, Salt and Conjur, whichever this machine has.
--readable-by and --writable-by work out what an account can really do, taking every
parent directory, link, group and ACL into account.
With a profile or a policy, a PATH limits the check to that path.
Exit 0: everything follows the rules. 1: something does not.
2: a user is unknown or a policy is invalid.
3: something could not be read, or no profile fits this machine.`,
			example{"Check everything that fits this machine", "nodetrust ownership check"},
			example{
				"Find out why the server cannot read its eyaml key",
				"nodetrust ownership check --readable-by pe-puppet /etc/puppetlabs/puppet/keys/private_key.pkcs7.pem",
			},
			example{"Check a whole tree", "nodetrust ownership check --owner salt --recurse /etc/salt/pki/master"},
			example{
				"Check a mounted disk against your own policy",
				"nodetrust ownership check --policy site.yaml --root /mnt/disk",
			},
		),
		ArgsUsage: "[PATH...]",
		Flags:     ownershipRuleFlags(),
		Action: action(func(c *call) (outcome, error) {
			request, err := c.ownershipRequest()
			if err != nil {
				return outcome{}, err
			}
			coverage, findings, err := ownership.Check(c.m, request)
			if err != nil {
				return outcome{findings: findings}, withNextStep(err, findings, adviceToGiveARule)
			}
			return outcome{result: ownershipCheckResult{coverage}, findings: findings}, nil
		}),
	}
}

type ownershipCheckResult struct{ ownership.Coverage }

func (r ownershipCheckResult) print(p *printer) {
	line := "checked " + text.Count(r.Checked, "path")
	if len(r.Profiles) > 0 {
		line += " for " + text.Join(r.Profiles)
	}
	if p.ok {
		line += ": ok"
	}
	p.line("%s", line)
}
