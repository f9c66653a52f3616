package plan

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// execute brings a step's target to the state After, unless that is for setPermissions. The caller holds the lock.
func execute(m *machine.Machine, s Transition) error {
	if err := checkReachable(m, s.Target); err != nil {
		return err
	}
	if s.After.Digest != "" && s.After.Digest != digestOf(s.data) {
		return fmt.Errorf("%s: the step does not carry the bytes that it is to write", s.Target.Path)
	}
	switch kind := s.Target.Kind; {
	case s.isMoved:
		return nil
	case s.movesFrom != "":
		return moveFile(m, s)
	case kind == DACL:
		return setDescriptor(m, s)
	case !s.After.Exists && kind == RegistryValue:
		return m.Registry.Delete(s.Target.Path, s.Target.Value)
	case !s.After.Exists && kind == VaultEntry:
		return m.Vault.Delete(s.Target.Path)
	case !s.After.Exists:
		return m.Remove(s.Target.Path)
	case kind == Directory:
		return m.MakeDir(s.Target.Path, s.After.Mode, s.After.Owner)
	case s.After.Type == machine.Link:
		return m.MakeLink(s.Target.Path, string(s.After.Link))
	case kind == RegistryValue:
		value := machine.RegistryValue{Name: s.After.Name, Text: string(s.data), IsDWORD: s.After.IsDWORD}
		return m.Registry.Set(s.Target.Path, value)
	case kind == VaultEntry:
		return m.WriteCredential(machine.Credential{
			Target: s.After.Name, User: s.After.User, NullUser: s.After.NullUser, Blob: s.data,
		})
	}
	return writeFile(m, s)
}

// writeFile reads a secret back, since the file may be about to become its only copy.
func writeFile(m *machine.Machine, s Transition) error {
	path := s.Target.Path
	if err := m.Sweep(path); err != nil {
		return err
	}
	content := machine.Content{
		Data: s.data, Secret: s.Secret, Mode: s.After.Mode, Owner: s.After.Owner,
		Attributes: s.After.Attributes, SameAs: s.sameAs,
	}
	if s.Contested {
		return m.WriteContested(path, content, func(old []byte) bool { return digestOf(old) == s.Before.Digest })
	}
	err := m.WriteFile(path, content)
	if err != nil || !s.Secret {
		return err
	}
	read, err := m.ReadFile(path, limit.Changed)
	if err == nil && !bytes.Equal(read, s.data) {
		return fmt.Errorf("%s does not read back as it was written, so something else is changing it", path)
	}
	return err
}

func setPermissions(protector *machine.Protector, s Transition) error {
	to := machine.Protection{Owner: *s.After.Owner, Mode: s.After.Mode, ACL: s.After.ACL}
	if to.ACL == nil && s.Before.ACL != nil {
		to.ACL = machine.ModeOnlyACL(to.Mode)
	}
	return protector.Protect(s.Target.Path, s.examined, to)
}

// setDescriptor reads the result back, since FAT and some shares accept a DACL and keep none.
func setDescriptor(m *machine.Machine, s Transition) error {
	before, beforeErr := sddl.Parse(s.Before.Descriptor)
	after, afterErr := sddl.Parse(s.After.Descriptor)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return err
	}
	if err := m.Security.SetDescriptor(m.CallerPath(s.Target.Path), after); err != nil {
		return fmt.Errorf("could not change %w", err)
	}
	now, err := m.Security.Descriptor(m.CallerPath(s.Target.Path))
	if err == nil && !now.ShowsChange(before, after) {
		return fmt.Errorf("the file system did not keep the change: %s has the descriptor %s", s.Target.Path, now)
	}
	return err
}

// checkNotFrozen finds a step that is bound to fail, and would leave the steps before it as half a job.
func checkNotFrozen(m *machine.Machine, s Transition) error {
	switch {
	case !s.Target.isOnDisk() || s.isUnfrozen:
		return nil
	case s.Target.isAccess():
		return m.CheckAlter(s.Target.Path)
	case s.After.Exists:
		return m.CheckWrite(s.Target.Path)
	}
	return m.CheckRemove(s.Target.Path)
}
