package commands

import "github.com/nodetrust/nodetrust/pki"

var (
	pkiKeyFileFlag = flag{name: "key-file", value: "FILE", usage: "the minion's RSA private key, in any form; - is standard input"}
	pkiKeyEnvFlag  = flag{name: "key-env", value: "NAME", usage: "the environment variable that holds that key"}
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
		flags: []flag{pkiKeyFileFlag, pkiKeyEnvFlag, passphraseFlag, pkiSeedIDFlag, configDirFlag, pkiDirFlag, forceFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			if !c.has(pkiKeyFileFlag) && !c.has(pkiKeyEnvFlag) {
				return outcome{}, c.usageError("pki seed needs --key-file or --key-env")
			}
			data, err := c.handedIn(pkiKeyFileFlag, pkiKeyEnvFlag)
			if err != nil {
				return outcome{}, err
			}
			in, err := (&keyReader{c: c}).parse("the private key", data)
			if err != nil {
				return outcome{}, err
			}
			return repaired(pki.Seed(c.m, c.pkiScope(), in.Key, c.text(pkiSeedIDFlag), c.repairMode()))
		},
	}
}
