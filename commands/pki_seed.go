package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
)

var (
	pkiKeyFileFlag = &cli.StringFlag{
		Name:  "key-file",
		Usage: "the `FILE` with the minion's RSA private key, in any format; - is standard input",
	}
	pkiKeyEnvFlag = &cli.StringFlag{
		Name:  "key-env",
		Usage: "the `NAME` of the environment variable that holds that key",
	}
	pkiSeedIDFlag = &cli.StringFlag{Name: "id", Usage: "also write this minion `ID` to minion_id"}
)

func pkiSeedCommand() *cli.Command {
	return &cli.Command{
		Name:  "seed",
		Usage: "Install a minion's key where the service will read it",
		Description: describe(`Derives the public key from the private key, and writes both in Salt's format, with
the right owner and mode. This works before Salt is installed. If a different key pair
is already there, it is replaced only with --force, and is then kept as a backup.`,
			example{
				"Seed a key that the master has accepted beforehand",
				"nodetrust pki seed --key-file web1.pem --id web1",
			},
			example{"From PowerShell, without a file", "$pem | nodetrust pki seed --key-file - --id $env:COMPUTERNAME"},
		),
		Flags: []cli.Flag{
			pkiKeyFileFlag, pkiKeyEnvFlag, passphraseFlag, pkiSeedIDFlag, configDirFlag, pkiDirFlag, forceFlag,
			checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			if !c.has(pkiKeyFileFlag) && !c.has(pkiKeyEnvFlag) {
				return outcome{}, c.usageError("pki seed needs --key-file or --key-env")
			}
			data, err := c.readFileOrVariable(pkiKeyFileFlag, pkiKeyEnvFlag)
			if err != nil {
				return outcome{}, err
			}
			in, err := (&keyReader{c: c}).parse("the private key", data)
			if err != nil {
				return outcome{}, err
			}
			m := c.m.WithSettingsCache()
			return repairOutcome(salt.Seed(m, c.pkiScope(), in.Key, c.text(pkiSeedIDFlag), c.mode()))
		}),
	}
}
