package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
)

var accessPillarFlag = &cli.BoolFlag{
	Name:  "pillar",
	Usage: "include each minion's pillar, which contains secrets",
}

func accessExportCommand() *cli.Command {
	return &cli.Command{
		Name:  "export",
		Usage: "Write a syndic's inventory, for access check on the master above",
		Description: describe(`Prints this master's Salt version, minion ids, grains and nodegroups as JSON.
Copy it to the master of masters, and give it to access check --syndic-export.
It is never imported into Salt.

Targets and rules that use pillar can be checked only if you add --pillar. Grains
can hold secrets too, so the file that --out writes is readable only by its owner.

Exits 0 if the inventory is complete, 1 if a cache file is corrupt, and 3 if data
could not be read. The inventory is still written, with those minions marked.`,
			example{"On the syndic", "nodetrust access export --out syndic1.json"},
			example{"With the pillar", "nodetrust access export --pillar --out syndic1.json"},
		),
		Flags:  []cli.Flag{accessPillarFlag, configDirFlag, saltVersionFlag},
		Action: action(runAccessExport),
	}
}

func runAccessExport(c *call) (outcome, error) {
	inventory, findings, err := access.Export(c.m, accessOptions(c), c.has(accessPillarFlag))
	o := outcome{findings: findings, valueOnly: true, secret: true}
	if err != nil {
		o.answer = undecided
		return o, err
	}
	o.largeResult = inventory.WriteJSON
	return o, nil
}
