package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

var identityFieldFlag = oneOf(&cli.StringFlag{
	Name:  "field",
	Usage: "print only this `FIELD`",
}, "login", "key")

func identityFindCommand() *cli.Command {
	return &cli.Command{
		Name:  "find",
		Usage: "Find this appliance's identity under any name",
		Description: describe(`It looks under every form of the appliance's name and in every encoding, and never
returns a different appliance's entry or the default entry of a netrc file.
Exit 0: it was found. 1: there is none. 3: the store could not be read, so there may
still be one.
Only --field key prints the key.`,
			example{"Is there an identity?", "nodetrust identity find"},
			example{
				"Hand the key to another program",
				"nodetrust identity find --url https://conjur.example.com:8443 --field key",
			},
		),
		Flags:  identityFlags(identityFieldFlag, identityNameFlag),
		Action: identityAction(identityFind),
	}
}

func identityFind(c *call, o identity.Options) (outcome, error) {
	if err := c.exclusive(identityFieldFlag, jsonFlag); err != nil && c.text(identityFieldFlag) == "key" {
		return outcome{}, err
	}
	match, err := identity.Find(c.m, o)
	found := outcome{
		result:   identityFindResult{Found: match.Found, Login: match.Login, Name: match.Name, Place: match.Place},
		findings: match.Findings, answer: answerOf(match.Found),
		valueOnly: c.has(identityFieldFlag), value: match.Login,
	}
	if c.text(identityFieldFlag) == "key" {
		found.value, found.secret = match.Key, true
	}
	if err != nil {
		found.answer = undecided
	}
	return found, err
}

type identityFindResult struct {
	Found bool   `json:"found"`
	Login string `json:"login"`
	Name  string `json:"name"`
	identity.Place
}

func (r identityFindResult) print(p *printer) {
	if r.Found {
		p.line("%s, under %s in %s", r.Login, r.Name, r.Place)
	}
}
