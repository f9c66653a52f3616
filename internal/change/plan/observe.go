package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Observe returns the present state of a target. It does not follow a link that stands at the target's path.
func Observe(m *machine.Machine, target Target) (State, error) {
	var state State
	err := checkReachable(m, target)
	switch {
	case err != nil:
	case target.Kind == RegistryValue:
		var values []machine.RegistryValue
		values, err = m.Registry.Values(target.Path)
		isNamed := func(value machine.RegistryValue) bool { return strings.EqualFold(value.Name, target.Value) }
		if value, ok := lists.Find(values, isNamed); ok {
			state = registryState(value)
		}
	case target.Kind == VaultEntry:
		var credentials []machine.Credential
		credentials, err = m.Vault.List()
		if credential, ok := machine.FindCredential(credentials, target.Path); ok {
			state = vaultState(credential)
		}
	default:
		state, err = observePath(m, target)
	}
	if machine.IsAbsent(err) {
		return State{}, nil
	}
	return state, err
}

// checkReachable fails for a kind of target that this machine does not have.
func checkReachable(m *machine.Machine, target Target) error {
	switch kind := target.Kind; {
	case kind == File, kind == Directory, kind == Permissions && m.HasModes(), kind == DACL && m.Security != nil,
		kind == RegistryValue && m.Registry != nil, kind == VaultEntry && m.Vault != nil:
		return nil
	}
	return fmt.Errorf("%s: a target of the kind %q cannot be read or changed here", target.Path, target.Kind)
}

func observePath(m *machine.Machine, target Target) (State, error) {
	info, err := m.Lstat(target.Path)
	if err != nil {
		return State{}, err
	}
	state := State{Exists: true, Type: info.Kind}
	if info.Kind == machine.Link {
		link, err := m.ReadLink(target.Path)
		state.Link = machine.ExactName(link)
		return state, err
	}
	state.Access, err = observeAccess(m, target.Path, info)
	if target.isAccess() {
		return State{Exists: true, Access: state.Access}, err
	}
	if err == nil && info.Kind == machine.File {
		state.Attributes = m.Attributes(target.Path)
		var data []byte
		if data, err = m.ReadFile(target.Path, limit.Changed); err == nil {
			state.Digest = digestOf(data)
		}
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, limit.ErrExceeded) {
		err = nil // such a file can still be removed
	}
	return state, err
}

func observeAccess(m *machine.Machine, path string, info machine.Info) (Access, error) {
	switch {
	case m.HasModes():
		p, err := permission.Of(m, machine.Place{Path: path, Info: info})
		return permissionsState(p).Access, err
	case m.IsWindows() && m.Security != nil:
		descriptor, err := m.Security.Descriptor(m.CallerPath(path))
		return Access{Descriptor: descriptor.String()}, err
	}
	return Access{}, nil
}

func registryState(value machine.RegistryValue) State {
	entry := Entry{Name: value.Name, IsDWORD: value.IsDWORD, Text: value.Text}
	return State{Exists: true, Digest: digestOf([]byte(value.Text)), Entry: entry}
}

func vaultState(c machine.Credential) State {
	entry := Entry{Name: c.Target, User: c.User, NullUser: c.NullUser}
	return State{Exists: true, Digest: digestOf(c.Blob), Entry: entry}
}
