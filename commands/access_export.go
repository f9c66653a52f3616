package commands

import (
	"strings"

	"github.com/nodetrust/nodetrust/identity/access"
)

var accessPillarFlag = flag{name: "pillar", usage: "include each minion's pillar, which holds secrets"}

func accessExportCommand() *command {
	return &command{
		name: "access export", summary: "Write a syndic's inventory, for access check on the master above",
		about: `Prints this master's Salt version, minion ids, grains and nodegroups as JSON.
Copy it to the master of masters, and give it to access check --syndic-export.
It is never imported into Salt.

A pillar target or rule can be followed only with --pillar. The file of --out is
then private.

Exit 0 if the inventory is whole, 1 if a cache file is corrupt, and 3 if data
could not be read. The inventory marks those minions, and is written all the same.`,
		examples: []example{
			{"On the syndic", "nodetrust access export --out syndic1.json"},
			{"With the pillar, in a file that only its owner can read", "nodetrust access export --pillar --out syndic1.json"},
		},
		flags: []flag{accessPillarFlag, configDirFlag, saltVersionFlag},
		run:   runAccessExport,
	}
}

// accessExportResult marshals as the inventory itself. As text it is a bare value.
type accessExportResult struct{ *access.Inventory }

func (accessExportResult) print(*printer) {}

func runAccessExport(c *call) (outcome, error) {
	inventory, findings, err := access.Export(c.m, accessOptions(c), c.has(accessPillarFlag))
	o := outcome{findings: findings, bare: true, secret: c.has(accessPillarFlag)}
	if err != nil {
		o.answer = undecided
		return o, err
	}
	if o.result = (accessExportResult{inventory}); !c.has(jsonFlag) {
		var data []byte
		data, err = encodeJSON(inventory)
		o.value = strings.TrimSuffix(string(data), "\n")
	}
	return o, err
}
