package commands

import "github.com/nodetrust/nodetrust/pki"

var (
	pkiMinionIDFlag = flag{name: "id", value: "ID", usage: "on a master: the minion whose key it is"}
	pkiKeepFlag     = flag{name: "keep", choices: []string{"accepted", "denied"}, usage: "where both files hold the key: the text that the minion sends now"}
)

func pkiReconcileCommand() *command {
	return &command{
		name: "pki reconcile", summary: "Make the key with that fingerprint the one that counts",
		about: `On a minion, makes the pair with that fingerprint the one that the service reads. On
a master, with --id, makes that key the accepted one, in the minion's own bytes.
Every other key goes to a backup. It trusts nothing but the fingerprint, so read
that on the other machine. A rejected id needs --force.`,
		examples: []example{
			{"On a minion with two key directories: use the key that the master accepted", "nodetrust pki reconcile --fingerprint $ACCEPTED"},
			{"On the master, after web1 was rebuilt", "nodetrust pki reconcile --id web1 --fingerprint $READ_ON_WEB1"},
			{"On the master, after web1's line ends were mended", "nodetrust pki reconcile --id web1 --fingerprint $READ_ON_WEB1 --keep accepted"},
		},
		flags: []flag{pkiFingerprintFlag, pkiMinionIDFlag, pkiKeepFlag, saltVersionFlag, configDirFlag, pkiDirFlag, forceFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			pin, err := c.pin(pkiFingerprintFlag)
			switch {
			case err != nil:
				return outcome{}, err
			case c.has(pkiMinionIDFlag):
				want := pki.Acceptance{ID: c.text(pkiMinionIDFlag), Pin: pin, Keep: pki.State(c.text(pkiKeepFlag)), SaltVersion: c.text(saltVersionFlag)}
				return reconciled(pki.ReconcileMaster(c.m, c.pkiScope(), want, c.repairMode()))
			case c.has(pkiKeepFlag):
				return outcome{}, c.usageError("--keep is for a master, so it needs --id")
			}
			return reconciled(pki.ReconcileMinion(c.m, c.pkiScope(), pin, c.repairMode()))
		},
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

func reconciled(repair pki.Repair, err error) (outcome, error) {
	o := changed(repair.Changes, repair.Findings)
	o.result = pkiReconcileResult{newPKIRepairResult(repair), repair.SaltVersion, repair.SaltVersionSource}
	return o, err
}
