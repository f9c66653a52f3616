package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/rotate"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/keys"
)

var (
	followStepFlag = oneOf(&cli.StringFlag{Name: "step", Required: true, Usage: "the `STEP`"}, rotate.Steps...)
	followFromFlag = &cli.StringFlag{Name: "from", Usage: "the SHA-256 `FINGERPRINT` of the old key"}
	followToFlag   = &cli.StringSliceFlag{Name: "to", Usage: "the SHA-256 `FINGERPRINT` of the new key"}
)

func pkiFollowCommand() *cli.Command {
	return &cli.Command{
		Name:  "follow",
		Usage: "Do a minion's part of pki rotate; its master runs this through Salt",
		Description: describe(`You need it only on a syndic that runs no minion, which no job can reach. The step
announce has this machine trust both of the master's keys, and follow whichever the
master uses. The step forget has it trust only the new one.`,
			example{"Before the master's switch", "nodetrust pki follow --step announce --from $OLD --to $NEW"},
			example{"After its finish", "nodetrust pki follow --step forget --to $NEW"},
		),
		Flags:  []cli.Flag{followStepFlag, followFromFlag, followToFlag},
		Action: action(runFollow),
	}
}

type followResult struct{ rotate.Reply }

func (followResult) print(*printer) {}

func runFollow(c *call) (_ outcome, err error) {
	if c.m.IsMounted() {
		return outcome{}, c.usageError("pki follow is for the running system, so it cannot be used with --root")
	}
	request := rotate.Request{Step: rotate.Step(c.text(followStepFlag))}
	if c.has(followFromFlag) {
		if request.From, err = parseSaltFingerprint(c.text(followFromFlag)); err != nil {
			return outcome{}, err
		}
	}
	for _, given := range c.list(followToFlag) {
		to, err := parseSaltFingerprint(given)
		if err != nil {
			return outcome{}, err
		}
		request.To = append(request.To, to)
	}
	reply, err := rotate.Follow(c.ctx, c.m, request, c.tell)
	return outcome{result: followResult{reply}}, err
}

func parseSaltFingerprint(given string) (salt.Fingerprint, error) {
	pin, err := keys.ParsePin(given)
	if err != nil || !pin.Fits(keys.SHA256) || !pin.LooksLikeSalts() || pin.IsOfNothing() {
		return "", finding.Invalidf("%+q is not a fingerprint as `nodetrust pki rotate --role master` prints it", given)
	}
	return salt.Fingerprint(pin.SaltText()), nil
}
