package pki

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// The files in which a minion and a syndic keep their master's key.
const (
	masterKeyName = "minion_master.pub"
	syndicKeyName = "syndic_master.pub"
)

// trustOf returns a role's file for its master's key, and the setting that pins it.
func trustOf(role Role) (name, setting string) {
	if role == Syndic {
		return syndicKeyName, "syndic_finger"
	}
	return masterKeyName, "master_finger"
}

const trustAdvice = "copy the public key that nodetrust pki locate --role master names on the master, then run: nodetrust pki trust --master-pub FILE --fingerprint FINGERPRINT"

func (a *auditor) cachedMasterKey(s site) {
	name, _ := trustOf(s.Role)
	f := readKeyFile(a.m, a.m.Join(s.Path, name))
	if a.unread(f) {
		return
	}
	a.listSaltKey(s, name, trusted, f)
	own := a.ownSalt()
	if own.Source == saltversion.Assumed {
		own = a.salt
	}
	if why := unusableMasterKey(f, own.Version); why != nil {
		fix := trustAdvice
		if f.key != nil && f.key.Kind == keys.Public && len(f.key.Defects) > 0 {
			fix = a.normalizeCommand(f)
		}
		a.Findings.Error(masterKeyInvalid, f.path, fmt.Sprintf("%s fails every sign-in with \"Invalid master key\": %v", f.path, why), fix)
	}
	if pinned, err := a.pinOf(s); err != nil {
		a.Findings.CouldNotCheck(s.Path, err)
	} else if mismatch, ok := pinMismatch(s, pinned, f, own.Version); ok {
		if pinned.Settings.Get(pinSetting(s)).Text == fingerprintOrNothing(s, f) {
			mismatch.Fix = a.normalizeCommand(f)
		}
		a.Findings = append(a.Findings, mismatch)
	}
}

func pinSetting(s site) string {
	_, setting := trustOf(s.Role)
	return setting
}

func fingerprintOrNothing(s site, f keyFile) string {
	if f.key == nil {
		return ""
	}
	return fingerprintIn(s, f.key)
}

// pinOf returns the settings that hold a site's pin. Salt documents a syndic's in the master's.
func (a *auditor) pinOf(s site) (*saltconf.Config, error) {
	if s.Role != Syndic || s.named || s.salt.Settings.Get(pinSetting(s)).IsTrue() {
		return s.salt, nil
	}
	masters, err := saltconf.Active(a.m, saltconf.Master, a.options.ConfigDir)
	if len(masters) == 0 {
		return s.salt, err
	}
	return masters[0], nil
}

// unusableMasterKey returns why a minion would refuse its master over this file, or nil.
// The minion compares the two texts without their line ends, and then loads its own.
func unusableMasterKey(f keyFile, minion keys.SaltVersion) error {
	if err := f.unloadable(keys.Public, minion); err != nil || f.key == nil {
		return err
	}
	if f.key.Kind != keys.Public {
		return errors.New("it is " + f.key.Kind.Describe())
	}
	if f.key.Has(keys.BOM, keys.Indented, keys.TrailingSpaces, keys.TextAround, keys.OneLine, keys.OpenSSH, keys.WrongLabel) {
		return errors.New("it has " + f.key.DescribeDefects())
	}
	return nil
}

// pinMismatch holds master_finger against the master's key as Salt does: as exact text.
func pinMismatch(s site, settings *saltconf.Config, f keyFile, minion keys.SaltVersion) (finding.Finding, bool) {
	setting := settings.Settings.Get(pinSetting(s))
	written, actual := setting.String(), keys.SaltFileFingerprint(f.data, minion, s.hash())
	pin, err := keys.ParsePin(written)
	fix := "read the fingerprint on the master with nodetrust pki locate --role master, and set " + pinSetting(s) + " to it"
	var why string
	switch {
	case !setting.IsTrue(), written == actual && !pin.IsOfNothing():
		return finding.Finding{}, false
	case err != nil:
		why = err.Error()
	case pin.IsOfNothing():
		why = "it is the hash of empty input, which names no key"
	case f.key != nil:
		why = pinVariant(s, written, pin, f, minion)
		if _, isVariant := pin.Variant(f.key); isVariant || pin.Matches(f.key) {
			fix = fmt.Sprintf("set %s to %s, the same key's fingerprint as this minion computes it", pinSetting(s), actual)
		}
	case !pin.Fits(s.hash()):
		why = "it was not made with the minion's hash_type, " + s.hash().String()
	case written != strings.ToLower(written) || !strings.Contains(written, ":"):
		why = "Salt compares it as text, in lower case with colons"
	default:
		return finding.Finding{}, false // with no key to hold it against, only its form can be wrong
	}
	return finding.Finding{
		ID: masterFingerMismatch, Severity: finding.Error, Subject: setting.Origin.String(), Fix: fix,
		Message: fmt.Sprintf("%s does not match %s, so the %s exits 42: %s", pinSetting(s), f.path, s.Role, why),
	}, true
}

func pinVariant(s site, written string, pin keys.Pin, f keyFile, minion keys.SaltVersion) string {
	hash, matches := pin.Match(f.key)
	switch actual := keys.SaltFileFingerprint(f.data, minion, s.hash()); {
	case !matches:
		return pin.Mismatch(f.key)
	case hash != s.hash():
		return fmt.Sprintf("it is the right key's under %s, and the minion's hash_type is %s", hash, s.hash())
	case strings.ToLower(written) == actual:
		return "it is the right one in upper case, and Salt compares it as text"
	case len(f.key.Defects) > 0:
		return fmt.Sprintf("it is the right key's, but the file has %s, and Salt %s computes %s for that", f.key.DescribeDefects(), minion, actual)
	}
	return "it is the right key's, but not as Salt spells it"
}
