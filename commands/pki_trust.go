package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/keys"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiMasterPubFlag = &cli.StringFlag{
		Name: "master-pub", DefaultText: "take the key from the master, by a sign-in",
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
				"Take the master's new key from the master",
				"nodetrust pki trust --fingerprint $FINGERPRINT",
			},
			example{
				"Trust a copy of it, without the network",
				"nodetrust pki trust --master-pub master.pub --fingerprint $FINGERPRINT",
			},
		),
		Flags: []cli.Flag{
			pkiMasterPubFlag, pkiFingerprintFlag, pkiSyndicFlag, configDirFlag, pkiDirFlag, serverTimeoutFlag,
			checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			if err != nil {
				return outcome{}, err
			}
			return repairOutcome(c.trustSaltMaster(pin))
		}),
	}
}

func (c *call) trustSaltMaster(pin keys.Pin) (pki.Repair, error) {
	scope := c.pkiScope()
	if c.has(pkiSyndicFlag) {
		scope.Role = pki.Syndic
	}
	if c.text(pkiMasterPubFlag) == "" {
		timeout, err := c.serverTimeout()
		if err != nil {
			return pki.Repair{}, err
		}
		return pki.TrustBySignIn(c.context.Context, c.m, scope, pin, timeout, c.repairMode())
	}
	in, err := (&keyReader{c: c}).read(c.text(pkiMasterPubFlag))
	if err != nil {
		return pki.Repair{}, err
	}
	return pki.Trust(c.m, scope, in.Key, pin, c.repairMode())
}
