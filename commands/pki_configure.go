package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
)

var (
	pkiMasterFlag = &cli.StringSliceFlag{
		Name: "master", Required: true,
		Usage: "the `HOST` name or address of the Salt master",
	}
	pkiConfigureIDFlag = &cli.StringFlag{
		Name:  "id",
		Usage: "also set this minion `ID`; without it, an id from an earlier call stays",
	}
	pkiConfigureKeyFlag = &cli.StringFlag{
		Name:  "master-pub",
		Usage: "the `FILE` with a copy of the master's master.pub, with which a fingerprint in any style will do",
	}
)

func pkiConfigureCommand() *cli.Command {
	return &cli.Command{
		Name:  "configure",
		Usage: "Tell a minion its master, and the fingerprint of that master's key",
		Description: describe(`Writes master and master_finger to minion.d/nodetrust.conf, so that the minion trusts
no other key, even the first time that it authenticates. A cached master key with a
different fingerprint is moved to a backup. This works before Salt is installed, and
contacts no server. Read the fingerprint with "nodetrust pki locate" on the master:
what salt-key prints in Salt 3008 and later works only together with --master-pub.`,
			example{
				"With the fingerprint that pki locate --role master prints on the master",
				"nodetrust pki configure --master salt.example.com --fingerprint $FINGERPRINT",
			},
		),
		Flags: []cli.Flag{
			pkiMasterFlag, pkiFingerprintFlag, pkiConfigureKeyFlag, pkiConfigureIDFlag, configDirFlag, checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			if err != nil {
				return outcome{}, err
			}
			want := salt.MinionSettings{
				Masters: c.list(pkiMasterFlag), MasterFinger: pin, ID: c.text(pkiConfigureIDFlag),
			}
			if c.has(pkiConfigureKeyFlag) {
				in, err := (&keyReader{c: c}).read(c.text(pkiConfigureKeyFlag))
				if err != nil {
					return outcome{}, err
				}
				want.MasterKey = in.Key
			}
			return repairOutcome(salt.Configure(c.m.WithSettingsCache(), c.pkiScope(), want, c.mode()))
		}),
	}
}
