package commands

import (
	"context"

	"github.com/nodetrust/nodetrust/identity"
)

var (
	identityHostIDFlag    = flag{name: "host-id", value: "ID", required: true, usage: "the host's id, such as web/node-01"}
	identityTokenFileFlag = flag{name: "token-file", value: "FILE", usage: "the file that holds the host factory token, or - for standard input"}
	identityTokenEnvFlag  = flag{name: "token-env", value: "NAME", usage: "the environment variable that holds the token"}
)

func identityEnrollCommand() *command {
	return &command{
		name: "identity enroll", summary: "Redeem a host factory token, only if there is no identity",
		about: `Redeeming a token kills the host's previous key, so with an identity present under any
spelling this makes no request and needs no token: exit 0 if the clients find it, and
else 1, with the command that mends it. --force enrols again. --check makes no request.
A rejected token is exit 1; an untrusted or unreachable server is exit 3.`,
		examples: []example{
			{"In userdata, on every boot", "nodetrust identity enroll --host-id web/node-01 --token-env CONJUR_TOKEN"},
			{"As the guard of a Puppet exec", "nodetrust identity enroll --host-id web/node-01 --check"},
		},
		flags: identityFlags(identityHostIDFlag, identityTokenFileFlag, identityTokenEnvFlag, identityTimeoutFlag, checkFlag, forceFlag),
		run: identityRun(func(c *call, o identity.Options) (outcome, error) {
			if err := c.exclusive(identityTokenFileFlag, identityTokenEnvFlag); err != nil {
				return outcome{}, err
			}
			token := func() (string, error) {
				return c.secret("host factory token", identityTokenFileFlag, identityTokenEnvFlag)
			}
			return identityChanged(identity.Enroll(context.Background(), c.m, o, c.text(identityHostIDFlag), token))
		}),
	}
}
