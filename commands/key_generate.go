package commands

import (
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
)

var (
	keyDirFlag  = &cli.StringFlag{Name: "dir", Required: true, Usage: "write the key pair into `DIR`"}
	keyNameFlag = &cli.StringFlag{
		Name: "name", Value: "minion",
		Usage: "the files are `NAME`.pem and NAME.pub",
	}
	keyBitsFlag = &cli.StringFlag{Name: "bits", DefaultText: "2048", Usage: "make an RSA key of `N` bits"}
)

func keyGenerateCommand() *cli.Command {
	return &cli.Command{
		Name:  "generate",
		Usage: "Generate an RSA key pair in Salt's format",
		Description: describe(`Writes NAME.pem (mode 0400) and NAME.pub, and prints the fingerprint. It never
overwrites a file. If a valid key pair is already there, it is left alone, with
exit 0. If anything else has those names, the command refuses, with exit 1.`,
			example{
				"Generate a key pair to preseed: accept it on the master, and install it on the minion",
				"nodetrust key generate --dir keys --name web1",
			},
		),
		Flags: []cli.Flag{keyDirFlag, keyNameFlag, keyBitsFlag, checkFlag},
		Action: action(func(c *call) (outcome, error) {
			bits, err := strconv.Atoi(c.text(keyBitsFlag))
			if c.has(keyBitsFlag) && (err != nil || bits <= 0) {
				return outcome{}, c.usageError("--bits takes a number, such as 4096")
			}
			return repairOutcome(salt.Generate(c.m, c.text(keyDirFlag), c.text(keyNameFlag), bits, c.mode()))
		}),
	}
}
