package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// MinionChanges are the changes of minions' keys that a master has begun, and has not seen the end of, by id.
type MinionChanges map[string]KeyChange

func (d daemon) minionChanges(m *machine.Machine) recordFile[MinionChanges] {
	return recordFile[MinionChanges]{m, d, "minions.json"}
}

// MinionChanges reads the record.
func (s Master) MinionChanges() (MinionChanges, error) { return s.d.minionChanges(s.m).read() }

// BeginChanges records changes before their minions hear of them.
func (s Master) BeginChanges(begun MinionChanges) error {
	return s.d.minionChanges(s.m).update(func(all *MinionChanges) {
		for id, change := range begun {
			if *all == nil {
				*all = MinionChanges{}
			}
			(*all)[id] = change
		}
	})
}

// EndChange forgets a change, and removes either of its keys if the master has denied it on the way.
func (s Master) EndChange(id string, change KeyChange) error {
	if _, err := edit(s.m, s.d.Path, keydir.Mode{}, func(e editor) error {
		if denied := s.store.Read(keydir.Denied, id); change.Includes(denied.Key) {
			return e.Remove(denied.Path, "a key that was denied during its rotation")
		}
		return nil
	}); err != nil {
		return err
	}
	return s.d.minionChanges(s.m).update(func(all *MinionChanges) {
		if delete(*all, id); len(*all) == 0 {
			*all = nil
		}
	})
}

// CheckReplaceable fails if the accepted key of an id cannot be replaced.
func (s Master) CheckReplaceable(id string) error {
	accepted := s.store.Read(keydir.Accepted, id)
	if info, _ := s.m.Lstat(accepted.Path); info.Kind == machine.Link {
		return fmt.Errorf("%s is a symbolic link, and other minion ids may share its target", accepted.Path)
	}
	if accepted.Key == nil {
		return fmt.Errorf("%s holds no key that can be read", accepted.Path)
	}
	return s.m.CheckWrite(accepted.Path)
}

// ReplaceAccepted accepts a minion's next key in the place of the one that has vouched for it.
func (s Master) ReplaceAccepted(id string, from Fingerprint, next *keys.Key, mode keydir.Mode) (keydir.Repair, error) {
	return edit(s.m, s.d.Path, mode, func(e editor) error {
		accepted := s.store.Read(keydir.Accepted, id)
		if !from.IsOf(accepted.Key) {
			return errors.New("its accepted key was changed by something else in the meantime")
		}
		return e.Install(accepted, machine.Content{Data: next.PublicPEM(), Mode: publicKeyMode}, s.d.Path,
			"the new key of "+id)
	})
}
