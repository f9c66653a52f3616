package commands

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt"
)

func keyNormalizeCommand() *cli.Command {
	return &cli.Command{
		Name:  "normalize",
		Usage: "Rewrite key files in the format that every Salt version accepts",
		Description: describe(`Rewrites each file as PEM with LF line ends, 64 columns and no final newline. The
key does not change: a private key stays private, and an encrypted one encrypted.
The old file is kept as a backup. Take care with masters older than Salt 3006.8:
if both the master's and the minion's copy have CRLF line ends, the minion is
denied when only one of them is changed.`,
			example{
				"Fix a minion that is denied because of its key's line ends",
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
			own.Progress, c.journal = c.m.Progress, journal.Open(own, c.name(), c.journal.Policy)
			repair, err := salt.Normalize(own, expandFiles(c.args), c.mode())
			return changeOutcome(repair.Changes, repair.Findings), err
		}),
	}
}
