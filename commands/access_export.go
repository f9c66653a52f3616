package commands

import (
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
)

var accessPillarFlag = &cli.BoolFlag{
	Name:  "pillar",
	Usage: "include each minion's pillar, which holds secrets",
}

func accessExportCommand() *cli.Command {
	return &cli.Command{
		Name:  "export",
		Usage: "Write a syndic's inventory, for access check on the master above",
		Description: describe(`Prints this master's Salt version, minion ids, grains and nodegroups as JSON.
Copy it to the master of masters, and give it to access check --syndic-export.
It is never imported into Salt.

A pillar target or rule can be followed only with --pillar. The file of --out is
then private.

Exit 0 if the inventory is whole, 1 if a cache file is corrupt, and 3 if data
could not be read. The inventory marks those minions, and is written all the same.`,
			example{"On the syndic", "nodetrust access export --out syndic1.json"},
			example{
				"With the pillar, in a file that only its owner can read",
				"nodetrust access export --pillar --out syndic1.json",
			},
		),
		Flags:  []cli.Flag{accessPillarFlag, configDirFlag, saltVersionFlag},
		Action: action(runAccessExport),
	}
}

// accessExportResult marshals as the inventory itself. As text it is a bare value.
type accessExportResult struct{ *access.Inventory }

func (accessExportResult) print(*printer) {}

func runAccessExport(c *call) (outcome, error) {
	// The inventory is copied whole several times on its way out. Collecting early frees each copy before the next.
	debug.SetGCPercent(25)
	inventory, findings, err := access.Export(c.m, accessOptions(c), c.has(accessPillarFlag))
	o := outcome{findings: findings, valueOnly: true, secret: c.has(accessPillarFlag)}
	if err != nil {
		o.answer = undecided
		return o, err
	}
	if c.has(jsonFlag) {
		o.result = accessExportResult{inventory}
		return o, nil
	}
	data, err := inventory.MarshalJSON() // encodeJSON would copy it twice more
	o.value = string(escapeToASCII(data))
	return o, err
}
