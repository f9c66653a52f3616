package commands

import "github.com/nodetrust/nodetrust/pki"

var (
	pkiKeyFileFlag = flag{name: "key-file", value: "FILE", required: true, usage: "the minion's RSA private key, in any form; - is standard input"}
	pkiSeedIDFlag  = flag{name: "id", value: "ID", usage: "also cache this minion id"}
)

func pkiSeedCommand() *command {
	return &command{
		name: "pki seed", summary: "Install a minion's key where the service will read it",
		about: `Derives the public half, and writes both as Salt loads them, with the right owner
and mode. It works before Salt is installed. Another pair that is already there
is replaced only with --force, and then goes to a backup.`,
		examples: []example{
			{"Seed a key that the master has accepted beforehand", "nodetrust pki seed --key-file web1.pem --id web1"},
			{"From PowerShell, without a file", "$pem | nodetrust pki seed --key-file - --id $env:COMPUTERNAME"},
		},
		flags: []flag{pkiKeyFileFlag, passphraseFlag, pkiSeedIDFlag, configDirFlag, pkiDirFlag, forceFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			in, err := (&keyReader{c: c}).read(c.text(pkiKeyFileFlag))
			if err != nil {
				return outcome{}, err
			}
			return repaired(pki.Seed(c.m, c.pkiScope(), in.Key, c.text(pkiSeedIDFlag), c.repairMode()))
		},
	}
}
