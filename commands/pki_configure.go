package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiMasterFlag = &cli.StringSliceFlag{
		Name: "master", Required: true,
		Usage: "the `HOST` name or address of the Salt master; may repeat",
	}
	pkiConfigureIDFlag = &cli.StringFlag{Name: "id", Usage: "also set this minion `ID`"}
)

func pkiConfigureCommand() *cli.Command {
	return &cli.Command{
		Name:  "configure",
		Usage: "Tell a minion its master, and the fingerprint of that master's key",
		Description: describe(`Writes master and master_finger to minion.d/nodetrust.conf, so that the minion trusts
no other key, even the first time that it authenticates. A cached master key with a
different fingerprint is moved to a backup. This works before Salt is installed, and
contacts no server.`,
			example{
				"With the fingerprint of master.pub, from salt-key -F on the master",
				"nodetrust pki configure --master salt.example.com --fingerprint $FINGERPRINT",
			},
		),
		Flags: []cli.Flag{pkiMasterFlag, pkiFingerprintFlag, pkiConfigureIDFlag, configDirFlag, checkFlag},
		Action: action(func(c *call) (outcome, error) {
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			if err != nil {
				return outcome{}, err
			}
			want := pki.MinionSettings{
				Masters: c.list(pkiMasterFlag), MasterFinger: pin, ID: c.text(pkiConfigureIDFlag),
			}
			return repairOutcome(pki.Configure(c.m, c.pkiScope(), want, c.repairMode()))
		}),
	}
}
