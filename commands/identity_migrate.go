package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityMigrateCommand() *cli.Command {
	return &cli.Command{
		Name:  "migrate",
		Usage: "Copy a misnamed or wrongly encoded identity to where the clients find it",
		Description: describe(`Writes the identity under the right name, reads it back, and only then removes the old
entries that would shadow it. It never contacts the server. With two different
identities it refuses (exit 1) and names the entries: --name says which to keep, and
--force keeps the one that find returns. The other goes to a private backup.`,
			example{"Mend what conjur-puppet 2.0.3 stored as host:port", "nodetrust identity migrate"},
			example{"Of two keys, keep this entry's", "nodetrust identity migrate --name conjur-master:30443"},
		),
		Flags: identityFlags(identityNameFlag, checkFlag, forceFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			return identityOutcome(identity.Migrate(c.m, o))
		}),
	}
}
