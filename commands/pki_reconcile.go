package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiMinionIDFlag = &cli.StringFlag{Name: "id", Usage: "on a master: the `ID` of the minion whose key it is"}
	pkiKeepFlag     = oneOf(&cli.StringFlag{
		Name:  "keep",
		Usage: "if one key is both accepted and denied, the `STATE` of the copy that the minion sends now",
	}, "accepted", "denied")
)

func pkiReconcileCommand() *cli.Command {
	return &cli.Command{
		Name:  "reconcile",
		Usage: "Choose by fingerprint which key a minion uses or a master accepts",
		Description: describe(`On a minion, makes the service use the key pair that has the given fingerprint. On
a master, with --id, accepts the key that has that fingerprint, exactly as the minion
sent it. The competing keys are moved to a backup. Read the fingerprint on the other
machine. A running master first pings the minion whose accepted key would be replaced,
and keeps that key unless the minion is silent. --force skips the ping, and also lifts
the rejection of a minion id.`,
			example{
				"On a minion with two key directories: use the key that the master accepted",
				"nodetrust pki reconcile --fingerprint $ACCEPTED",
			},
			example{
				"On the master, after web1 was rebuilt",
				"nodetrust pki reconcile --id web1 --fingerprint $READ_ON_WEB1",
			},
			example{
				"On the master, after web1's line ends were fixed",
				"nodetrust pki reconcile --id web1 --fingerprint $READ_ON_WEB1 --keep accepted",
			},
		),
		Flags: []cli.Flag{
			pkiFingerprintFlag, pkiMinionIDFlag, pkiKeepFlag, saltVersionFlag, configDirFlag, pkiDirFlag, forceFlag,
			serverTimeoutFlag, checkFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			m := c.m.WithSettingsCache()
			pin, err := c.fingerprintFrom(pkiFingerprintFlag)
			switch {
			case err != nil:
				return outcome{}, err
			case c.has(pkiMinionIDFlag):
				want := salt.Acceptance{
					ID: c.text(pkiMinionIDFlag), Pin: pin, Keep: pki.State(c.text(pkiKeepFlag)),
					SaltVersion: c.text(saltVersionFlag),
				}
				if want.Timeout, err = c.serverTimeout(); err != nil {
					return outcome{}, err
				}
				return reconcileOutcome(salt.ReconcileMaster(c.ctx, m, c.pkiScope(), want, c.mode()))
			case c.has(pkiKeepFlag):
				return outcome{}, c.usageError("--keep is for a master, so it needs --id")
			}
			return reconcileOutcome(salt.ReconcileMinion(m, c.pkiScope(), pin, c.mode()))
		}),
	}
}

type pkiReconcileResult struct {
	pkiRepairResult
	// Both are empty on a minion, whose repair is the same for every version.
	SaltVersion       string `json:"salt_version"`
	SaltVersionSource string `json:"salt_version_source"`
}

func (r pkiReconcileResult) print(p *printer) {
	r.pkiRepairResult.print(p)
	printSaltVersion(p, r.SaltVersion, r.SaltVersionSource)
}

func reconcileOutcome(repair pki.Repair, err error) (outcome, error) {
	o, err := repairOutcome(repair, err)
	o.result = pkiReconcileResult{newPKIRepairResult(repair), repair.SaltVersion, repair.SaltVersionSource}
	return o, err
}
