package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

var (
	identityLoginFlag = &cli.StringFlag{
		Name: "login", Required: true,
		Usage: "the `LOGIN`, such as host/web/node-01",
	}
	identityKeyFileFlag = &cli.StringFlag{
		Name:  "key-file",
		Usage: "the `FILE` that contains the API key, or - for standard input",
	}
	identityKeyEnvFlag = &cli.StringFlag{
		Name:  "key-env",
		Usage: "the `NAME` of the environment variable that contains the API key",
	}
)

func identityStoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "store",
		Usage: "Store a login and API key where the clients find them",
		Description: describe(`It writes the identity under the name, and in the encoding, that the clients read.
If it is already there, nothing is written. A key that it replaces goes to a private
backup. The other entries and comments of a netrc file are kept.
Exit 1 means that the change was refused, or that a client will still not find it.`,
			example{
				"Store a key from a pipe",
				"nodetrust identity store --url https://conjur.example.com --login host/web/node-01 --key-file -",
			},
			example{
				"From Windows userdata, only into the vault that Puppet reads",
				"nodetrust identity store --login host/web/node-01 --key-env CONJUR_KEY --os-account SYSTEM",
			},
			example{
				"As the guard of a Puppet exec",
				"nodetrust identity store --login host/web/node-01 --key-file /root/key --check",
			},
		),
		Flags: identityFlags(identityLoginFlag, identityKeyFileFlag, identityKeyEnvFlag, checkFlag, forceFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			key, err := c.secret("API key", identityKeyFileFlag, identityKeyEnvFlag)
			if err != nil {
				return outcome{}, err
			}
			return identityOutcome(identity.Save(c.m, o, identity.Identity{Login: c.text(identityLoginFlag), Key: key}))
		}),
	}
}
