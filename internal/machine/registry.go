package machine

import (
	"io/fs"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// Registry is HKEY_LOCAL_MACHINE in its 64-bit view. Keys and value names ignore case.
type Registry interface {
	// Values lists a key's string and DWORD values. A missing key is an IsAbsent error.
	Values(key string) ([]RegistryValue, error)
	// Strings reads a value that is a list of strings.
	Strings(key, name string) ([]string, error)
	// Set makes the key if need be. A value that exists keeps the case of its name.
	Set(key string, value RegistryValue) error
	Delete(key, name string) error
}

// RegistryValue is a named value.
type RegistryValue struct {
	Name string
	// Text is the string, unexpanded, or the number in decimal.
	Text    string
	IsDWORD bool
}

const (
	controlKey  = currentControlSet + `\Control`
	servicesKey = currentControlSet + `\Services`
)

// RegistryAccess is how far a machine's registry can be used.
type RegistryAccess string

// The kinds of access.
const (
	// NoRegistry is a system other than Windows. A value that is not found there is absent.
	NoRegistry RegistryAccess = "none"
	// RegistryUnread is a copy of a Windows disk without its hive files. Whatever they would settle is a guess.
	RegistryUnread RegistryAccess = "unread"
	// RegistryReadOnly is a mounted Windows disk with hive files. Reading them may fail with a HiveError.
	RegistryReadOnly RegistryAccess = "read-only"
	// RegistryWritable is a running Windows.
	RegistryWritable RegistryAccess = "writable"
)

// RegistryAccess says how far the registry can be used. Ask it, and do not compare Registry with nil.
func (m *Machine) RegistryAccess() RegistryAccess {
	switch {
	case m.Registry != nil:
		return RegistryWritable
	case m.hives != nil:
		return RegistryReadOnly
	case m.IsWindows():
		return RegistryUnread
	}
	return NoRegistry
}

// RegistryValues lists a key's values. Where there is no registry to read, every key is absent,
// and RegistryAccess tells whether that is known.
func (m *Machine) RegistryValues(key string) ([]RegistryValue, error) {
	switch {
	case m.Registry != nil:
		return m.Registry.Values(key)
	case m.hives != nil:
		return m.hives.Values(key)
	}
	return nil, fs.ErrNotExist
}

// RegistryText reads one value, and reports whether it is there. Without a registry it is not.
func (m *Machine) RegistryText(key, name string) (string, bool, error) {
	values, err := m.RegistryValues(key)
	value, isThere := lists.Find(values, func(v RegistryValue) bool { return strings.EqualFold(v.Name, name) })
	return value.Text, isThere, ignoreAbsent(err)
}

// registryStrings reads a list of strings. One that is absent is empty.
func (m *Machine) registryStrings(key, name string) (list []string, err error) {
	switch {
	case m.Registry != nil:
		list, err = m.Registry.Strings(key, name)
	case m.hives != nil:
		list, err = m.hives.Strings(key, name)
	}
	return list, ignoreAbsent(err)
}

const key32 = `SOFTWARE\Wow6432Node`

// KeyFor32Bit is where a 32-bit program that opens a key below SOFTWARE is taken.
// On a 32-bit Windows, that is the key itself.
func (m *Machine) KeyFor32Bit(key string) string {
	if _, err := m.RegistryValues(key32); IsAbsent(err) {
		return key
	}
	_, rest, _ := strings.Cut(key, `\`)
	return key32 + `\` + rest
}
