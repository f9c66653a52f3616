package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiMasterPubFlag = &cli.StringFlag{
		Name: "master-pub", Required: true,
		Usage: "the `FILE` with a copy of the master's master.pub",
	}
	pkiSyndicFlag = &cli.BoolFlag{
		Name:  "syndic",
		Usage: "install it as the key of the master above this syndic",
	}
)

func pkiTrustCommand() *cli.Command {
	return &cli.Command{
		Name:  "trust",
		Usage: "Install the master's key on a minion, if it has that fingerprint",
		Description: describe(`Use it where the advice would be to delete minion_master.pub, which makes the minion
trust whoever answers next. A key with another fingerprint is refused, with exit 1.`,
			example{
				"Trust the master's new key",
				"nodetrust pki trust --master-pub master.pub --fingerprint $FINGERPRINT",
			},
		),
		Flags: []cli.Flag{
			pkiMasterPubFlag, pkiFingerprintFlag, pkiSyndicFlag, configDirFlag, pkiDirFlag, checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			if err != nil {
				return outcome{}, err
			}
			in, err := (&keyReader{c: c}).read(c.text(pkiMasterPubFlag))
			if err != nil {
				return outcome{}, err
			}
			scope := c.pkiScope()
			if c.has(pkiSyndicFlag) {
				scope.Role = pki.Syndic
			}
			return repairOutcome(pki.Trust(c.m, scope, in.Key, pin, c.repairMode()))
		}),
	}
}
