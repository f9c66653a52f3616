package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// isPinnedIn reports whether the daemon's master_finger is of a key, which may be nil, in any spelling.
func (d daemon) isPinnedIn(settings *saltconf.Config, key *keys.Key) bool {
	pin, err := keys.ParsePin(settings.Text(trustOf(d.Role).pinSetting, ""))
	if err != nil || key == nil {
		return false
	}
	_, isVariant := pin.Variant(key)
	return isVariant || pin.Matches(key)
}

// pinRemedy corrects a master_finger that Salt does not match with the key in f. It is nil unless the value is
// proven: the setting is of that key in another spelling, or the operator has confirmed the key.
func (d daemon) pinRemedy(
	m *machine.Machine, q inquiry.Inquiry, settings *saltconf.Config, f keydir.File, minion keys.SaltVersion,
) *finding.Remedy {
	name := trustOf(d.Role).pinSetting
	setting, isRespelt := settings.Settings.Get(name), d.isPinnedIn(settings, f.Key)
	if setting.Origin == nil || masterKeyError(f, minion) != nil || !isRespelt && !isProvenMasterKey(q, f.Key) {
		return nil
	}
	path, value := setting.Origin.File, keys.SaltFileFingerprint(f.Data, minion, d.hash())
	correction := keydir.Correction{
		Setting: finding.Setting{Path: path, Name: name, Value: value}, Line: setting.Origin.Line, Old: setting.Text,
		IsRight: func(before, after []byte) bool {
			wanted, beforeErr := python.LoadYAML(path, before)
			got, afterErr := python.LoadYAML(path, after)
			i := slices.IndexFunc(wanted.Keys, python.NewStr(name).Equal)
			if beforeErr != nil || afterErr != nil || i < 0 {
				return false
			}
			wanted.Items[i] = python.NewStr(value)
			return got.Equal(wanted)
		},
	}
	remedy := correction.Remedy(m, q.RepairCommand(m, inquiry.Files), d.Path,
		func(e *keydir.Editor) { editor{e, m}.adviseRestart(d.config) })
	switch {
	case remedy == nil:
		return nil
	case isRespelt:
		return remedy.WithCaveat(
			fmt.Sprintf("The key is the right one, so this only writes its fingerprint as %s needs it.", name))
	}
	return q.Weigh(remedy, func(q inquiry.Inquiry) bool { return isProvenMasterKey(q, f.Key) })
}

// confirmPinRemedy is for a master_finger that is of another key, where either may be the right one.
func (d daemon) confirmPinRemedy(m *machine.Machine, master string) *finding.Remedy {
	return finding.NeedsFingerprint.Remedy(d.readMastersFingerprint().On(master),
		finding.Do("have "+trustOf(d.Role).pinSetting+" corrected, giving that fingerprint").
			By(m.Nodetrust("repair").Flag("fingerprint", finding.FingerprintPlaceholder)))
}
