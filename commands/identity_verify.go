package commands

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityVerifyCommand() *cli.Command {
	return &cli.Command{
		Name:  "verify",
		Usage: "Authenticate with the stored identity",
		Description: describe(`Exit 0 means that the server accepts the key, and 1 that it rejects it or that there is
none. An untrusted certificate or an unreachable server is exit 3, and says nothing
about the key. Nothing changes, on the machine or the server.`,
			example{"Does the key still work?", "nodetrust identity verify"},
			example{"Of two keys, try this entry's", "nodetrust identity verify --name conjur-master:30443"},
		),
		Flags: identityFlags(identityNameFlag, identityTimeoutFlag),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			v, err := identity.Verify(context.Background(), c.m, o)
			verified := outcome{result: identityVerifyResult{v}, findings: v.Findings}
			if err != nil {
				verified.answer = undecided
			}
			return verified, err
		}),
	}
}

type identityVerifyResult struct{ identity.Verification }

func (r identityVerifyResult) print(p *printer) {
	if r.Reply == identity.Accepted {
		p.line("%s accepts %s, from %s", r.URL, r.Login, r.Place)
	}
}
