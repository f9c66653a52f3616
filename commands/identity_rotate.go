package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityRotateCommand() *cli.Command {
	return &cli.Command{
		Name:  "rotate",
		Usage: "Have Conjur replace this host's API key, and store the new one",
		Description: describe(`It first proves that the stored key works, and that every client's store can be written.
It then asks for a new key, saves it for every client, and authenticates with it. A signal
does not stop it once it has asked. The old key stops working, so this cannot be undone.
If the reply is lost, it finds out whether the old key still works. If that is dead, it
redeems the host factory token if you gave one, and otherwise exits 1.
It exits 3 if the server is down or read-only, or may yet carry out the request.`,
			example{"Change the key", "nodetrust identity rotate"},
			example{"With a token to fall back on", "nodetrust identity rotate --token-env CONJUR_TOKEN"},
		),
		Flags: identityFlags(identityTokenFileFlag, identityTokenEnvFlag, identityTimeoutFlag, checkFlag, forceFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			if err := c.exclusive(identityTokenFileFlag, identityTokenEnvFlag); err != nil {
				return outcome{}, err
			}
			var token func() (string, error)
			if c.has(identityTokenFileFlag) || c.has(identityTokenEnvFlag) {
				token = func() (string, error) {
					return c.secret("host factory token", identityTokenFileFlag, identityTokenEnvFlag)
				}
			}
			o.BeforeRedeeming = keyShield.raise
			defer keyShield.lower()
			return identityOutcome(identity.Rotate(keyShield.ctx, c.m, o, token))
		}),
	}
}
