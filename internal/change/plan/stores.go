package plan

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// SetRegistryValue plans to set a value of a key below HKLM.
func (p *Plan) SetRegistryValue(key string, value machine.RegistryValue, changes ...Change) error {
	return p.changeEntry(Transition{
		Changes: changes, Target: Target{Kind: RegistryValue, Path: key, Value: value.Name},
		After: registryState(value), data: []byte(value.Text),
	})
}

// DeleteRegistryValue plans to delete a value of a key below HKLM, if it is there.
func (p *Plan) DeleteRegistryValue(key, name string, changes ...Change) error {
	return p.changeEntry(Transition{Changes: changes, Target: Target{Kind: RegistryValue, Path: key, Value: name}})
}

// WriteCredential plans to write an entry of the caller's vault.
func (p *Plan) WriteCredential(action Action, c machine.Credential, detail string) error {
	return p.changeEntry(Transition{
		Changes: []Change{{Action: action, Path: c.Target, Detail: detail}},
		Target:  Target{Kind: VaultEntry, Path: c.Target}, After: vaultState(c), Secret: true, data: c.Blob,
	})
}

// BackUpCredential plans to write backup, which holds the secret of the entry named original.
func (p *Plan) BackUpCredential(original string, backup machine.Credential, detail string) error {
	p.backups[version{p.locate(Target{Kind: VaultEntry, Path: original}), digestOf(backup.Blob)}] = backup.Target
	return p.WriteCredential(BackUp, backup, detail)
}

// DeleteCredential plans to delete an entry of the caller's vault, if it is there.
func (p *Plan) DeleteCredential(name, detail string) error {
	return p.changeEntry(Transition{
		Changes: []Change{{Action: Remove, Path: name, Detail: detail}},
		Target:  Target{Kind: VaultEntry, Path: name}, Secret: true,
	})
}

func (p *Plan) changeEntry(s Transition) (err error) {
	if s.Before, err = p.expect(s.Target); err != nil || !s.Before.Exists && !s.After.Exists {
		return err
	}
	if s.After.Exists {
		// Windows keeps the letter case of a name that exists.
		s.After.Name = cmp.Or(s.Before.Name, s.After.Name)
	}
	p.Add(s)
	return nil
}
