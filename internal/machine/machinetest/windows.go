package machinetest

import (
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// Windows returns what passes for a running Windows: drive C: holds files, the
// registry and the *Vault are empty, and the caller is SYSTEM.
func Windows(t testing.TB, files Files) *machine.Machine {
	t.Helper()
	m := Mount(t, Disk(t, files), machine.Windows)
	m.Registry, m.Vault = Registry{}, &Vault{}
	m.Caller = func() (machine.Account, error) {
		return machine.Account{Name: `NT AUTHORITY\SYSTEM`, SID: sddl.System}, nil
	}
	return m
}

// Registry is a machine.Registry in memory, by lower-case key.
type Registry map[string][]machine.RegistryValue

// Values implements machine.Registry.
func (r Registry) Values(key string) ([]machine.RegistryValue, error) {
	values, ok := r[strings.ToLower(key)]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return slices.Clone(values), nil
}

// Strings implements machine.Registry. This registry holds no lists.
func (Registry) Strings(string, string) ([]string, error) { return nil, fs.ErrNotExist }

// Set implements machine.Registry.
func (r Registry) Set(key string, value machine.RegistryValue) error {
	key = strings.ToLower(key)
	for i, old := range r[key] {
		if strings.EqualFold(old.Name, value.Name) {
			value.Name = old.Name
			r[key][i] = value
			return nil
		}
	}
	r[key] = append(r[key], value)
	return nil
}

// Delete implements machine.Registry.
func (r Registry) Delete(key, name string) error {
	key = strings.ToLower(key)
	r[key] = slices.DeleteFunc(r[key], func(v machine.RegistryValue) bool { return strings.EqualFold(v.Name, name) })
	return nil
}

// Vault is a machine.Vault in memory. It lists entries in the order of Entries.
type Vault struct {
	mutex   sync.Mutex
	Entries []machine.Credential
	// Err fails every call, and WriteErr every change.
	Err, WriteErr error
}

// List implements machine.Vault.
func (v *Vault) List() ([]machine.Credential, error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.Err != nil {
		return nil, v.Err
	}
	return slices.Clone(v.Entries), nil
}

// Write implements machine.Vault.
func (v *Vault) Write(credential machine.Credential) error {
	return v.replace(credential.Target, credential)
}

// Delete implements machine.Vault.
func (v *Vault) Delete(target string) error { return v.replace(target) }

func (v *Vault) replace(target string, with ...machine.Credential) error {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for _, err := range []error{v.Err, v.WriteErr} {
		if err != nil {
			return err
		}
	}
	i := slices.IndexFunc(v.Entries, func(c machine.Credential) bool {
		return !c.Foreign && strings.EqualFold(c.Target, target)
	})
	if i < 0 {
		v.Entries = append(v.Entries, with...)
	} else {
		v.Entries = slices.Replace(v.Entries, i, i+1, with...)
	}
	return nil
}
