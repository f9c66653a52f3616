package commands

import "github.com/nodetrust/nodetrust/pki"

var (
	pkiMasterPubFlag = flag{name: "master-pub", value: "FILE", required: true, usage: "a copy of the master's master.pub"}
	pkiSyndicFlag    = flag{name: "syndic", usage: "install it as the key of the master above this syndic"}
)

func pkiTrustCommand() *command {
	return &command{
		name: "pki trust", summary: "Install the master's key on a minion, if it has that fingerprint",
		about: `Use it where the advice would be to delete minion_master.pub, which makes the minion
trust whoever answers next. A key with another fingerprint is refused, with exit 1.`,
		examples: []example{{"Trust the master's new key", "nodetrust pki trust --master-pub master.pub --fingerprint $FINGERPRINT"}},
		flags:    []flag{pkiMasterPubFlag, pkiFingerprintFlag, pkiSyndicFlag, configDirFlag, pkiDirFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			pin, err := c.pin(pkiFingerprintFlag)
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
			return repaired(pki.Trust(c.m, scope, in.Key, pin, c.repairMode()))
		},
	}
}
