package commands

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func ownershipCommands() []*cli.Command {
	return []*cli.Command{ownershipCheckCommand(), ownershipFixCommand(), ownershipConflictsCommand()}
}

// The flags that give check and fix their rules.
var (
	ownershipPolicyFlag     = &cli.StringSliceFlag{Name: "policy", Usage: "a policy `FILE`"}
	ownershipOwnerFlag      = &cli.StringSliceFlag{Name: "owner", Usage: "a `USER` that may own each PATH"}
	ownershipGroupFlag      = &cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that each PATH may belong to"}
	ownershipModeFlag       = &cli.StringSliceFlag{Name: "mode", Usage: "an `OCTAL` mode that each PATH may have"}
	ownershipMaxModeFlag    = &cli.StringFlag{Name: "max-mode", Usage: "the mode may allow no more than `OCTAL`"}
	ownershipReadableByFlag = &cli.StringSliceFlag{
		Name:  "readable-by",
		Usage: "a `USER` that must be able to read each PATH",
	}
	ownershipWritableByFlag = &cli.StringSliceFlag{
		Name:  "writable-by",
		Usage: "a `USER` that must be able to write to each PATH",
	}
	ownershipPrivateFlag = &cli.BoolFlag{Name: "private", Usage: "each PATH must not be open to every account"}
	ownershipRecurseFlag = &cli.BoolFlag{
		Name:  "recurse",
		Usage: "include everything below each PATH, without following links",
	}
	ownershipProfileFlag = anyOf(&cli.StringSliceFlag{
		Name: "profile", DefaultText: "with no other rule, those that fit the machine",
		Usage: "a built-in `PROFILE`",
	}, ownership.Profiles()...)
)

func ownershipRuleFlags() []cli.Flag {
	return []cli.Flag{
		ownershipProfileFlag, ownershipPolicyFlag, ownershipOwnerFlag, ownershipGroupFlag, ownershipModeFlag,
		ownershipMaxModeFlag, ownershipReadableByFlag, ownershipWritableByFlag, ownershipPrivateFlag,
		ownershipRecurseFlag,
	}
}

func (c *call) ownershipRequest() (ownership.Request, error) {
	request := ownership.Request{Paths: c.args, Rule: ownership.Rule{
		Owners: c.list(ownershipOwnerFlag), Groups: c.list(ownershipGroupFlag),
		Modes: c.list(ownershipModeFlag), MaxMode: c.text(ownershipMaxModeFlag),
		ReadableBy: c.list(ownershipReadableByFlag), WritableBy: c.list(ownershipWritableByFlag),
		Private: c.has(ownershipPrivateFlag), Recurse: c.has(ownershipRecurseFlag),
	}}
	request.Profiles = lists.Convert[ownership.Profile](c.list(ownershipProfileFlag))
	for _, path := range expandFiles(c.list(ownershipPolicyFlag)) {
		data, err := c.readInput(path, limit.Settings)
		if err != nil {
			return request, err
		}
		info, err := os.Stat(path)
		request.Policies = append(request.Policies, ownership.Policy{
			Name: inputName(path), Data: data, IsStream: err != nil || !info.Mode().IsRegular(),
		})
	}
	return request, nil
}

// withNextStep adds the next step to the error for a machine that has nothing to examine,
// unless a finding says that nothing here can be examined.
func withNextStep(err error, findings finding.List, next string) error {
	if errors.Is(err, finding.ErrNotApplicable) && len(findings) == 0 {
		return fmt.Errorf("%w. %s", err, text.Capitalised(next))
	}
	return err
}

const adviceToGiveARule = "name a PATH with a rule, or give --policy"
