package commands

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki"
)

func keyNormalizeCommand() *cli.Command {
	return &cli.Command{
		Name:  "normalize",
		Usage: "Rewrite key files in the text that every Salt accepts",
		Description: describe(`Rewrites each file as PEM with LF line ends, 64 columns and no final newline. The
key does not change: a private key stays private, and an encrypted one encrypted.
The old text goes to a backup. Before Salt 3006.8 a pair that works with CRLF on
both sides stops working when one side alone is changed.`,
			example{
				"Mend a minion that is denied over its line ends",
				"nodetrust key normalize /etc/salt/pki/minion/minion.pub",
			},
			example{
				"See which accepted keys would change",
				"nodetrust key normalize --check /etc/salt/pki/master/minions/*",
			},
		),
		ArgsUsage: "FILE...",
		Flags:     []cli.Flag{checkFlag},
		Action: action(func(c *call) (outcome, error) {
			if slices.Contains(c.args, "-") {
				return outcome{}, c.usageError(
					"key normalize rewrites files in place, so it cannot take standard input")
			}
			// The arguments are the caller's files, also with --root.
			own := machine.Running()
			own.Progress = c.m.Progress
			repair, err := pki.Normalize(own, expandFiles(c.args), c.repairMode())
			return changeOutcome(repair.Changes, repair.Findings), err
		}),
	}
}
