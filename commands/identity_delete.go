package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityDeleteCommand() *cli.Command {
	return &cli.Command{
		Name:  "delete",
		Usage: "Remove this appliance's identity under any name",
		Description: describe(`It removes the identity and its backups, and leaves other entries as they are.
It exits 0 even if there was none. The server is not told, so the API key stays valid
until it is rotated.`,
			example{"Before taking an image", "nodetrust identity delete"},
			example{"Remove one old entry", "nodetrust identity delete --name conjur.example.com"},
		),
		Flags: identityFlags(identityNameFlag, checkFlag, forceFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			return identityOutcome(identity.Delete(c.m, o))
		}),
	}
}
