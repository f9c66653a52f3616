package commands

import (
	"github.com/nodetrust/nodetrust/identity"
)

func identityDeleteCommand() *command {
	return &command{
		name: "identity delete", summary: "Remove this appliance's identity under every spelling",
		about: `Removes the identity and its backups, and leaves other entries as they are. It is exit 0
if there was none. The server is not told, so the key stays valid until it is rotated.`,
		examples: []example{
			{"Before taking an image", "nodetrust identity delete"},
			{"Remove one old entry", "nodetrust identity delete --name conjur.example.com"},
		},
		flags: identityFlags(identityNameFlag, checkFlag, forceFlag),
		run: identityRun(func(c *call, o identity.Options) (outcome, error) {
			return identityChanged(identity.Delete(c.m, o))
		}),
	}
}
