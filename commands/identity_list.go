package commands

import (
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
)

func identityListCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "List the stored Conjur identities, without their keys",
		Description: describe(`It lists the entries that have a host's login or an appliance's name. With --url it
lists only that appliance's entries. Other programs' entries are left out.
It exits 0 even if the list is empty.`,
			example{"List this machine's identities", "nodetrust identity list"},
			example{"List the identities in a file", "nodetrust identity list --netrc /root/.netrc --json"},
		),
		Flags: identityFlags(),
		Action: identityAction(func(c *call, o identity.Options) (outcome, error) {
			listing, err := identity.List(c.m, o)
			return outcome{result: identityListResult{listing}, findings: listing.Findings}, err
		}),
	}
}

type identityListResult struct{ identity.Listing }

func (r identityListResult) print(p *printer) {
	if len(r.Entries) == 0 {
		if p.ok {
			p.line("no Conjur identity in %s", r.Place)
		}
		return
	}
	p.line("in %s:", r.Place)
	var rows [][]string
	for _, e := range r.Entries {
		form := "line " + strconv.Itoa(e.Line)
		if e.Pair {
			form = "conjur-api-go's pair, " + e.Encoding
		} else if r.Store == identity.Vault {
			form = e.Encoding
		}
		if !e.Complete {
			form += ", incomplete"
		}
		rows = append(rows, []string{e.Name, e.Login, form})
	}
	p.table(rows)
}
