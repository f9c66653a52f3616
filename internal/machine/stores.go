package machine

import (
	"errors"
	"io/fs"
)

// Registry is HKEY_LOCAL_MACHINE in its 64-bit view. Keys and value names ignore case.
type Registry interface {
	// Values lists a key's string and DWORD values. A missing key is an IsAbsent error.
	Values(key string) ([]RegistryValue, error)
	// Set makes the key if need be. A value that exists keeps the case of its name.
	Set(key string, value RegistryValue) error
	Delete(key, name string) error
}

// RegistryAccess is how far a machine's registry can be used.
type RegistryAccess string

// The kinds of access.
const (
	// NoRegistry is a system other than Windows. A value that is not found there is absent.
	NoRegistry RegistryAccess = "none"
	// RegistryUnread is a mounted Windows disk. It has a registry, so whatever that would settle is a guess.
	RegistryUnread RegistryAccess = "unread"
	// RegistryWritable is a running Windows.
	RegistryWritable RegistryAccess = "writable"
)

// RegistryAccess says how far the registry can be used. Ask it, and do not compare Registry with nil.
func (m *Machine) RegistryAccess() RegistryAccess {
	switch {
	case m.Registry != nil:
		return RegistryWritable
	case m.IsWindows():
		return RegistryUnread
	}
	return NoRegistry
}

// RegistryValues lists a key's values. Where the registry is not read, every key is absent,
// and RegistryAccess tells whether that is known.
func (m *Machine) RegistryValues(key string) ([]RegistryValue, error) {
	if m.Registry == nil {
		return nil, fs.ErrNotExist
	}
	return m.Registry.Values(key)
}

// RegistryValue is a named value.
type RegistryValue struct {
	Name string
	// Text is the string, unexpanded, or the number in decimal.
	Text    string
	IsDWORD bool
}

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
var ErrNoVault = errors.New("this logon has no Credential Manager vault (error 1312), " +
	"as is usual over WinRM and SSH; " +
	"add --as-system to use LocalSystem's vault, which the Puppet service reads, or run it at a console")
