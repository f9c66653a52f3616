package commands

import (
	"errors"
	"fmt"
	"os"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func ownershipCommands() []*command {
	return []*command{ownershipCheckCommand(), ownershipFixCommand(), ownershipConflictsCommand()}
}

// The flags that give check and fix their rules.
var (
	ownershipPolicyFlag     = flag{name: "policy", value: "FILE", repeats: true, usage: "a policy file"}
	ownershipOwnerFlag      = flag{name: "owner", value: "USER", repeats: true, usage: "the owner of each PATH; repeat it to allow several"}
	ownershipGroupFlag      = flag{name: "group", value: "GROUP", repeats: true, usage: "the group; repeat it to allow several"}
	ownershipModeFlag       = flag{name: "mode", value: "OCTAL", repeats: true, usage: "the mode; repeat it to allow several"}
	ownershipMaxModeFlag    = flag{name: "max-mode", value: "OCTAL", usage: "the most that the mode may allow"}
	ownershipReadableByFlag = flag{name: "readable-by", value: "USER", repeats: true, usage: "an account that must really be able to read it"}
	ownershipPrivateFlag    = flag{name: "private", usage: "accounts in general must have no access"}
	ownershipRecurseFlag    = flag{name: "recurse", usage: "also the files and directories below each PATH; links there are not followed"}
)

func ownershipProfileFlag() flag {
	return flag{name: "profile", choices: choices(ownership.Profiles()...), repeats: true, usage: "a built-in policy (default, with no other rule: those that fit the machine)"}
}

func ownershipRuleFlags() []flag {
	return []flag{
		ownershipProfileFlag(), ownershipPolicyFlag, ownershipOwnerFlag, ownershipGroupFlag, ownershipModeFlag,
		ownershipMaxModeFlag, ownershipReadableByFlag, ownershipPrivateFlag, ownershipRecurseFlag,
	}
}

func (c *call) ownershipRequest() (ownership.Request, error) {
	request := ownership.Request{Paths: c.args, Rule: ownership.Rule{
		Owners: c.list(ownershipOwnerFlag), Groups: c.list(ownershipGroupFlag),
		Modes: c.list(ownershipModeFlag), MaxMode: c.text(ownershipMaxModeFlag),
		ReadableBy: c.list(ownershipReadableByFlag), Private: c.has(ownershipPrivateFlag), Recurse: c.has(ownershipRecurseFlag),
	}}
	for _, name := range c.list(ownershipProfileFlag()) {
		request.Profiles = append(request.Profiles, ownership.Profile(name))
	}
	for _, path := range expandFiles(c.list(ownershipPolicyFlag)) {
		data, err := c.readInput(path, limit.Settings)
		if err != nil {
			return request, err
		}
		info, err := os.Stat(path)
		request.Policies = append(request.Policies, ownership.Policy{Name: inputName(path), Data: data, IsStream: err != nil || !info.Mode().IsRegular()})
	}
	return request, nil
}

// ownershipError adds the next step to the error for a machine that has nothing to examine,
// unless a finding says that nothing here can be examined.
func ownershipError(err error, findings finding.List, next string) error {
	if errors.Is(err, ownership.ErrNotApplicable) && len(findings) == 0 {
		return fmt.Errorf("%w; %s", err, next)
	}
	return err
}

const ownershipGiveARule = "name a PATH with a rule, or give --policy"
