package commands

import (
	"github.com/nodetrust/nodetrust/identity"
)

var (
	identityLoginFlag   = flag{name: "login", value: "LOGIN", required: true, usage: "the login, such as host/web/node-01"}
	identityKeyFileFlag = flag{name: "key-file", value: "FILE", usage: "the file that holds the API key, or - for standard input"}
	identityKeyEnvFlag  = flag{name: "key-env", value: "NAME", usage: "the environment variable that holds the API key"}
)

func identityStoreCommand() *command {
	return &command{
		name: "identity store", summary: "Store a login and API key where the clients find them",
		about: `Writes the identity under the name, and in the encoding, that the clients read. If it
is there already nothing is written; a key that it replaces goes to a private backup.
Other entries and comments of a netrc are kept. Exit 1 means that a client will
not get it even so, or that the change was refused.`,
		examples: []example{
			{"Store a key from a pipe", "nodetrust identity store --url https://conjur.example.com --login host/web/node-01 --key-file -"},
			{"From Windows userdata, only into the vault that Puppet reads", "nodetrust identity store --login host/web/node-01 --key-env CONJUR_KEY --os-account SYSTEM"},
			{"As the guard of a Puppet exec", "nodetrust identity store --login host/web/node-01 --key-file /root/key --check"},
		},
		flags: identityFlags(identityLoginFlag, identityKeyFileFlag, identityKeyEnvFlag, checkFlag, forceFlag),
		run: identityRun(func(c *call, o identity.Options) (outcome, error) {
			key, err := c.secret("API key", identityKeyFileFlag, identityKeyEnvFlag)
			if err != nil {
				return outcome{}, err
			}
			return identityChanged(identity.Save(c.m, o, identity.Identity{Login: c.text(identityLoginFlag), Key: key}))
		}),
	}
}
