package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

var (
	identityHostIDFlag = &cli.StringFlag{
		Name: "host-id", Required: true,
		Usage: "the host's `ID`, such as web/node-01",
	}
	identityTokenFileFlag = &cli.StringFlag{
		Name:  "token-file",
		Usage: "the `FILE` that contains the host factory token, or - for standard input",
	}
	identityTokenEnvFlag = &cli.StringFlag{
		Name:  "token-env",
		Usage: "the `NAME` of the environment variable that contains the token",
	}
	identityWaitFlag = &cli.DurationFlag{
		Name: "wait", DefaultText: "one attempt",
		Usage: "go on trying for this `DURATION` while the server is down or failing",
	}
	identityVerifyFlag = &cli.BoolFlag{
		Name:  "verify",
		Usage: "enrol again if the stored key is rejected or is another host's",
	}
)

func identityEnrollCommand() *cli.Command {
	return &cli.Command{
		Name:  "enroll",
		Usage: "Redeem a host factory token, only if there is no identity",
		Description: describe(`Redeeming a token makes the host's previous API key invalid. So if an identity is
already stored, under any form of the appliance's name, this needs no token and only
authenticates. It exits 1 if the key is rejected, is another host's, or is not found by
the clients, and prints the command that fixes that. If the server is down, it only warns.
--verify replaces a key that is rejected or is another host's, and needs the server.
--force enrols again in any case. --check redeems nothing.
It exits 1 if the token is rejected, and 3 if the server is untrusted, or is needed and
unreachable. It also exits 3 if the request was sent but no key came back. After that,
the stored key may no longer work. A signal lets it save a key that is on its way.`,
			example{
				"In userdata, on every boot",
				"nodetrust identity enroll --host-id web/node-01 --token-env CONJUR_TOKEN --verify --wait 5m",
			},
			example{"As the guard of a Puppet exec", "nodetrust identity enroll --host-id web/node-01 --check"},
		),
		Flags: identityFlags(
			identityHostIDFlag, identityTokenFileFlag, identityTokenEnvFlag, identityVerifyFlag, identityWaitFlag,
			identityTimeoutFlag, checkFlag, forceFlag,
		),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			if err := c.exclusive(identityTokenFileFlag, identityTokenEnvFlag); err != nil {
				return outcome{}, err
			}
			if o.Verify, o.Wait = c.has(identityVerifyFlag), c.duration(identityWaitFlag); o.Wait < 0 {
				return outcome{}, c.usageError("--wait takes a time such as 5m")
			}
			token := func() (string, error) {
				return c.secret("host factory token", identityTokenFileFlag, identityTokenEnvFlag)
			}
			o.BeforeRedeeming = keyShield.raise
			defer keyShield.lower()
			return identityOutcome(identity.Enroll(keyShield.ctx, c.m, o, c.text(identityHostIDFlag), token))
		}),
	}
}
