package commands

import (
	"github.com/nodetrust/nodetrust/identity"
)

func identityMigrateCommand() *command {
	return &command{
		name: "identity migrate", summary: "Copy a misnamed or wrongly encoded identity to where the clients find it",
		about: `Writes the identity under the right name, reads it back, and only then removes the old
entries that would shadow it. It never contacts the server. With two different
identities it refuses (exit 1) and names the entries: --name says which to keep, and
--force keeps the one that find returns. The other goes to a private backup.`,
		examples: []example{
			{"Mend what conjur-puppet 2.0.3 stored as host:port", "nodetrust identity migrate"},
			{"Of two keys, keep this entry's", "nodetrust identity migrate --name conjur-master:30443"},
		},
		flags: identityFlags(identityNameFlag, checkFlag, forceFlag),
		run: identityRun(func(c *call, o identity.Options) (outcome, error) {
			return identityChanged(identity.Migrate(c.m, o))
		}),
	}
}
