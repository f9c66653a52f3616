package machine

import "errors"

// Vault is the caller's Windows Credential Manager. Targets ignore case.
type Vault interface {
	// List returns every entry, in an order that Windows does not promise.
	// An empty vault (error 1168) is an empty list.
	List() ([]Credential, error)
	// Write stores a generic credential that lasts on this machine.
	Write(Credential) error
	// Delete removes a generic credential.
	Delete(target string) error
}

// Credential is an entry of the vault.
type Credential struct {
	Target string
	User   string
	// NullUser tells a NULL user name from an empty one.
	NullUser bool
	// Foreign marks an entry that is not generic, such as a domain password.
	Foreign bool
	// EndsAtLogoff marks session persistence: the account's other logons do not see the entry.
	EndsAtLogoff bool
	Blob         []byte
}

// ErrNoVault is Windows error 1312. It does not mean that the vault is empty.
var ErrNoVault = errors.New("this logon has no Credential Manager vault (error 1312), as is usual over WinRM and " +
	"SSH. Add --as-system to use LocalSystem's vault, which the Puppet service reads, or run it at a console")
