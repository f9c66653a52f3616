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
		Description: describe(`Exit 0: the server accepts the API key. 1: it rejects the key, or there is no key.
3: the server is unreachable or untrusted, or the URL's path is wrong, which says nothing
about the key. It changes nothing on this machine or on the server.`,
			example{"Does the key still work?", "nodetrust identity verify"},
			example{"If there are two keys, try the one in this entry",
				"nodetrust identity verify --name conjur-master:30443"},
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
