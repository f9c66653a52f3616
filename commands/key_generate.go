package commands

import (
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

var (
	keyDirFlag  = &cli.StringFlag{Name: "dir", Required: true, Usage: "write the pair into `DIR`"}
	keyNameFlag = &cli.StringFlag{
		Name: "name", Value: "minion",
		Usage: "the files are `NAME`.pem and NAME.pub",
	}
	keyBitsFlag = &cli.StringFlag{Name: "bits", DefaultText: "2048", Usage: "make an RSA key of `N` bits"}
)

func keyGenerateCommand() *cli.Command {
	return &cli.Command{
		Name:  "generate",
		Usage: "Make an RSA pair as Salt makes it",
		Description: describe(`Writes NAME.pem (mode 0400) and NAME.pub, and prints the fingerprint. It never
overwrites: a sound pair that is already there is left alone, with exit 0, and
anything else under those names is refused, with exit 1.`,
			example{
				"Make a pair to accept on the master and to seed on the minion",
				"nodetrust key generate --dir keys --name web1",
			},
		),
		Flags: []cli.Flag{keyDirFlag, keyNameFlag, keyBitsFlag, checkFlag},
		Action: action(func(c *call) (outcome, error) {
			bits, err := strconv.Atoi(c.text(keyBitsFlag))
			if c.has(keyBitsFlag) && (err != nil || bits <= 0) {
				return outcome{}, c.usageError("--bits takes a number, such as 4096")
			}
			return repairOutcome(pki.Generate(c.m, c.text(keyDirFlag), c.text(keyNameFlag), bits, c.repairMode()))
		}),
	}
}
