package commands

import (
	"strconv"

	"github.com/nodetrust/nodetrust/pki"
)

var (
	keyDirFlag  = flag{name: "dir", value: "DIR", required: true, usage: "where the pair goes"}
	keyNameFlag = flag{name: "name", value: "NAME", fallback: "minion", usage: "the files are NAME.pem and NAME.pub"}
	keyBitsFlag = flag{name: "bits", value: "N", usage: "the size of the RSA key (default: 2048)"}
)

func keyGenerateCommand() *command {
	return &command{
		name: "key generate", summary: "Make an RSA pair as Salt makes it",
		about: `Writes NAME.pem (mode 0400) and NAME.pub, and prints the fingerprint. It never
overwrites: a sound pair that is already there is left alone, with exit 0, and
anything else under those names is refused, with exit 1.`,
		examples: []example{{"Make a pair to accept on the master and to seed on the minion", "nodetrust key generate --dir keys --name web1"}},
		flags:    []flag{keyDirFlag, keyNameFlag, keyBitsFlag, checkFlag},
		run: func(c *call) (outcome, error) {
			bits, err := strconv.Atoi(c.text(keyBitsFlag))
			if c.has(keyBitsFlag) && (err != nil || bits <= 0) {
				return outcome{}, c.usageError("--bits takes a number, such as 4096")
			}
			return repaired(pki.Generate(c.m, c.text(keyDirFlag), c.text(keyNameFlag), bits, c.repairMode()))
		},
	}
}
