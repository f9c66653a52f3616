package machine

import (
	"fmt"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

func systemStores() (Registry, Vault) { return systemRegistry{}, systemVault{} }

func callerSID() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, fmt.Errorf("finding out which account this is: %w", err)
	}
	return user.User.Sid, nil
}

func (*Machine) systemCaller() (Account, error) {
	sid, err := callerSID()
	if err != nil {
		return Account{}, err
	}
	// With no domain controller in reach an account has no name, but still its SID.
	name, _ := accountOf(sddl.SID(sid.String()))
	return Account{Name: name, SID: sddl.SID(sid.String())}, nil
}
