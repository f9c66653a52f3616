package salt

import (
	"encoding/json"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

// rememberedKey is the key that a master is meant to have. It is kept apart from the keys, to outlast their loss.
type rememberedKey struct {
	Version     int         `json:"version"`
	Dir         string      `json:"pki_dir"`
	Fingerprint Fingerprint `json:"fingerprint"`
}

func rememberedKeyPath(m *machine.Machine) string {
	return m.Join(journal.StateDir(m), "salt-master-key.json")
}

// rememberedKey is empty if nothing can be read of this master's. That only costs a hint.
func (d daemon) rememberedKey(m *machine.Machine) Fingerprint {
	var memory rememberedKey
	data, err := m.ReadFile(rememberedKeyPath(m), limit.Key)
	if err != nil || json.Unmarshal(data, &memory) != nil || memory.Version != rotationVersion ||
		!m.SamePath(memory.Dir, d.Path) {
		return ""
	}
	return memory.Fingerprint
}

func (d daemon) rememberKey(m *machine.Machine, key *keys.Key, mode keydir.Mode) (keydir.Repair, error) {
	data, err := json.Marshal(rememberedKey{rotationVersion, d.Path, FingerprintOf(key)})
	if err != nil {
		return keydir.Repair{}, err
	}
	return edit(m, d.Path, mode, func(e editor) error {
		if err := e.MakeDir(journal.StateDir(m), keyDirMode, nil); err != nil {
			return err
		}
		content := machine.Content{Data: append(data, '\n'), Secret: true}
		return e.Write(rememberedKeyPath(m), content, "the fingerprint of the master's key")
	})
}

// RememberKey notes the key that the master has, if it remembers none or a rotation has brought this one.
// A failure is passed over, since it only costs a hint.
func (s Master) RememberKey() {
	_, stage, err := s.Rotation()
	if key := s.Key(); key != nil && err == nil && (stage != NoRotation || s.d.rememberedKey(s.m) == "") {
		_, _ = s.d.rememberKey(s.m, key, keydir.Mode{})
	}
}

// checkRememberedKey names a change of the master's key that no rotation has made, and nothing else has reported.
func (a *auditor) checkRememberedKey(key *keys.Key) {
	m, d := a.m, a.daemon
	remembered := d.rememberedKey(m)
	if key == nil || remembered == "" || remembered.IsOf(key) {
		return
	}
	change := fmt.Sprintf("this master's key was %s, and is now %s, although no rotation has changed it", remembered,
		FingerprintOf(key))
	for i, f := range a.Findings {
		if f.ID == finding.SaltMasterKeyLost && !isGiven(a.inquiry, key) {
			a.Findings[i].Message += ". As nodetrust remembers it, " + change
			return
		}
	}
	remedy := finding.NeedsDecision.Remedy(
		finding.Do("if the key was not meant to change, "+restoreMasterKey),
		finding.Do("if it was, confirm the new one").By(m.Nodetrust("repair").Flag("fingerprint", d.fingerprint(key))))
	if isGiven(a.inquiry, key) {
		remedy = finding.ByRepair(a.inquiry.RepairCommand(m, inquiry.Files),
			keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) { return d.rememberKey(m, key, mode) }))
	}
	a.Findings.AddAs(finding.Warning, finding.SaltMasterKeyLost, d.Path,
		change+". Each minion that knows only the old key refuses this master", remedy)
}
