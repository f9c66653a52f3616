package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityMigrateCommand() *cli.Command {
	return &cli.Command{
		Name:  "migrate",
		Usage: "Copy a misnamed or wrongly encoded identity to where the clients find it",
		Description: describe(`It writes the identity under the right name, reads it back, and only then removes the
old entries that a client could read in its place. It never contacts the server.
If there are two different identities, it names their entries and exits 1. Choose the
one to keep with --name, or add --force to keep the one that identity find returns.
The other goes to a private backup.`,
			example{"Fix what conjur-puppet 2.0.3 stored as host:port", "nodetrust identity migrate"},
			example{"If there are two keys, keep the one in this entry",
				"nodetrust identity migrate --name conjur-master:30443"},
		),
		Flags: identityFlags(identityNameFlag, checkFlag, forceFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			return identityOutcome(identity.Migrate(c.m, o))
		}),
	}
}
