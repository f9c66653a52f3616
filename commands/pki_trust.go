package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/keys"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiMasterPubFlag = &cli.StringFlag{
		Name: "master-pub", DefaultText: "authenticate to the master and fetch its key",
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
		Usage: "Trust a Salt master's key or a Puppet CA, if it has that fingerprint",
		Description: describe(`Use this instead of deleting minion_master.pub, which makes the minion trust whoever
answers next. A key with a different fingerprint is refused, with exit 1.
With --tool puppet it installs the CA bundle and CRLs on an agent, in place of
"puppet ssl clean --localca", and moves a certificate from another CA to a backup.`,
			example{
				"Fetch the master's new key from the master",
				"nodetrust pki trust --fingerprint $FINGERPRINT",
			},
			example{
				"Trust a copy of it, without the network",
				"nodetrust pki trust --master-pub master.pub --fingerprint $FINGERPRINT",
			},
			example{
				"Trust a Puppet CA that was rebuilt",
				"nodetrust pki trust --tool puppet --fingerprint $FINGERPRINT",
			},
		),
		Flags: []cli.Flag{
			pkiMasterPubFlag, pkiFingerprintFlag, pkiSyndicFlag, configDirFlag, pkiDirFlag, serverTimeoutFlag,
			pkiTrustToolFlag, pkiCAFileFlag, pkiSSLDirFlag, pkiCertnameFlag, checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			if err != nil {
				return outcome{}, err
			}
			if isPuppet, err := c.trustsPuppet(); err != nil {
				return outcome{}, err
			} else if isPuppet {
				return trustPuppetCA(c, pin)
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
		return salt.TrustBySignIn(c.ctx, c.m.WithSettingsCache(), scope, pin, timeout, c.mode())
	}
	in, err := (&keyReader{c: c}).read(c.text(pkiMasterPubFlag))
	if err != nil {
		return pki.Repair{}, err
	}
	return salt.Trust(c.m.WithSettingsCache(), scope, in.Key, pin, c.mode())
}
