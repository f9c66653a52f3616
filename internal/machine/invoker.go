package machine

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// LocalSystem is the account of Windows services that name no other. Its name is in the machine's language.
func (m *Machine) LocalSystem() Account {
	if m.Security == nil {
		return Account{Name: `NT AUTHORITY\SYSTEM`, SID: sddl.System}
	}
	return Account{Name: m.Security.Name(sddl.System), SID: sddl.System}
}

const asSystemFlag = "as-system"

// usesVault reports whether a subcommand may use a vault, and so takes --as-system.
func usesVault(subcommand []string) bool {
	return len(subcommand) > 0 && slices.Contains([]string{"identity", "doctor", "repair", "undo"}, subcommand[0])
}

// Invoker is the administrator who gave --as-system.
type Invoker struct {
	Account Account
	// Credentials lists the Conjur entries of the administrator's own vault, which is never written.
	Credentials func() ([]Credential, error)
}

// AsSystemFor returns the machine as a helper service sees it. The service manager has started that
// as LocalSystem. Wine keeps every process in one account, so the token is not asked.
func (m *Machine) AsSystemFor(invoker Invoker) *Machine {
	helper := *m
	helper.Invoker = &invoker
	helper.Caller = func() (Account, error) { return m.LocalSystem(), nil }
	return &helper
}

// WithoutAsSystem returns the machine for writing a command that the administrator is to run in their own account.
func (m *Machine) WithoutAsSystem() *Machine {
	own := *m
	own.Invoker = nil
	return &own
}

// AsSystem makes a command of this machine run as LocalSystem.
func (m *Machine) AsSystem(call shell.Call) shell.Call {
	return call.Switch(asSystemFlag, m.Invoker == nil)
}
