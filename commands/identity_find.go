package commands

import (
	"github.com/nodetrust/nodetrust/identity"
)

var identityFieldFlag = flag{name: "field", choices: []string{"login", "key"}, usage: "print that value alone"}

func identityFindCommand() *command {
	return &command{
		name: "identity find", summary: "Find this appliance's identity under any spelling",
		about: `Looks under every spelling of the appliance's name and in every encoding, and never
returns another appliance's entry or a netrc's default. Exit 0 is found, 1 is absent,
and 3 means that the store could not be read, which is not the same as absent.
Only --field key prints the key.`,
		examples: []example{
			{"Is there an identity?", "nodetrust identity find"},
			{"Hand the key to another program", "nodetrust identity find --url https://conjur.example.com:8443 --field key"},
		},
		flags: identityFlags(identityFieldFlag, identityNameFlag),
		run:   identityRun(identityFind),
	}
}

func identityFind(c *call, o identity.Options) (outcome, error) {
	if err := c.exclusive(identityFieldFlag, jsonFlag); err != nil && c.text(identityFieldFlag) == "key" {
		return outcome{}, err
	}
	match, err := identity.Find(c.m, o)
	found := outcome{
		result:   identityFindResult{Found: match.Found, Login: match.Login, Name: match.Name, Place: match.Place},
		findings: match.Findings, answer: answerOf(match.Found), bare: c.has(identityFieldFlag), value: match.Login,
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
