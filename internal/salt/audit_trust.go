package salt

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// masterTrust is where a daemon keeps its master's key, and the setting that pins it.
type masterTrust struct{ fileName, pinSetting string }

var (
	minionTrust = masterTrust{"minion_master.pub", "master_finger"}
	syndicTrust = masterTrust{"syndic_master.pub", "syndic_finger"}
)

func trustOf(role keydir.Role) masterTrust {
	if role == keydir.Syndic {
		return syndicTrust
	}
	return minionTrust
}

// cachedMasterKey reads the daemon's copy of its master's key.
func (d daemon) cachedMasterKey(m *machine.Machine) keydir.File {
	return keydir.Read(m, m.Join(d.Path, trustOf(d.Role).fileName))
}

// readMastersFingerprint is the step that shows the key which a master, or its cluster, presents.
func (d daemon) readMastersFingerprint() finding.Step {
	return finding.Do("read the fingerprint of the master's key").By(locateElsewhere(keydir.Master)).On(d.masterName())
}

func (a *auditor) checkCachedMasterKey() {
	d, trust := a.daemon, trustOf(a.daemon.Role)
	f := d.cachedMasterKey(a.m)
	if a.IsUnread(f) {
		return
	}
	a.list(trust.fileName, keydir.Trusted, f)
	a.record(finding.CachedMasterKey, d.masterName(), f)
	version := a.ownVersion.Version
	if a.ownVersion.Source == saltversion.Assumed {
		version = a.masterVersion.Version
	}
	if why := masterKeyError(f, version); why != nil {
		remedy := a.trustRemedy()
		if f.Key != nil && f.Key.Kind == keys.Public && len(f.Key.Defects) > 0 {
			remedy = a.normalizeRemedy(f)
		}
		a.Findings.Add(finding.SaltMasterKeyInvalid, f.Path,
			describeUnusableMasterKey(f.Path, why), remedy)
	} else {
		a.checkUntrimmedCopy(f)
	}
	pinned, err := a.settingsWithPin()
	if err != nil {
		a.Findings.CouldNotCheck(d.Path, err)
	} else if mismatch, ok := d.pinMismatch(pinned, f, version); ok {
		if f.Key != nil && pinned.Settings.Get(trust.pinSetting).Text == d.fingerprint(f.Key) {
			mismatch = mismatch.WithRemedy(a.normalizeRemedy(f))
		} else if correct := d.pinRemedy(a.m, a.inquiry, pinned, f, version); correct != nil && a.canRepair() {
			mismatch = mismatch.WithRemedy(correct)
		} else if f.Key != nil && !d.isPinnedIn(pinned, f.Key) && a.canRepair() {
			mismatch = mismatch.WithRemedy(d.confirmPinRemedy(a.m, d.masterName()))
		}
		a.Findings = append(a.Findings, mismatch)
	}
}

func describeUnusableMasterKey(path string, why error) string {
	return fmt.Sprintf("the cached master key %s cannot be used (%v). Every attempt to authenticate fails with "+
		"\"Invalid master key\"", path, why)
}

// checkUntrimmedCopy is for the releases that save a master's key as it is sent, and then trim only their copy.
func (a *auditor) checkUntrimmedCopy(f keydir.File) {
	d, version := a.daemon, a.ownVersion
	if version.Source != saltversion.Installed || !signInBehaviourOf(version.Version).comparesUntrimmed ||
		d.verifiesSignature() || keys.SaltSentText(f.Data, version.Version) == string(f.Data) {
		return
	}
	a.Findings.AddAs(finding.Warning, finding.SaltKeyText, f.Path,
		fmt.Sprintf("the cached master key %s has a final newline or CRLF line ends. "+
			"If the master sent it that way, Salt %s fails every later attempt to authenticate with \"Invalid master "+
			"key\", and deleting the file helps only once",
			f.Path, version),
		finding.NeedsPerson.Remedy(
			finding.Do("check how the master sends its key").By(a.m.Nodetrust("doctor").Switch("sign-in", true)),
			finding.Do("if the master sends it with a final newline or CRLF, rewrite master.pub with "+
				"`nodetrust key normalize`, and restart salt-master").On(d.masterName())))
}

// trustRemedy installs the master's real key.
func (a *auditor) trustRemedy() *finding.Remedy {
	trust := a.pkiCommand("trust").Flag("master-pub", filePlaceholder).
		Flag("fingerprint", finding.FingerprintPlaceholder).Switch("syndic", a.daemon.Role == keydir.Syndic)
	return finding.NeedsFingerprint.Remedy(
		a.daemon.readMastersFingerprint(),
		finding.Do("get a copy of the public key file that the master listed"),
		finding.Do("install that copy, giving its path and the fingerprint").By(trust))
}

// settingsWithPin returns the settings that hold the daemon's pin. Salt documents a syndic's in the master's.
func (a *auditor) settingsWithPin() (*saltconf.Config, error) {
	d := a.daemon
	if d.Role != keydir.Syndic || d.isNamed || d.config.Settings.Get(syndicTrust.pinSetting).IsTrue() {
		return d.config, nil
	}
	masters, err := saltconf.Active(a.m, saltconf.Master, a.options.ConfigDir)
	if len(masters) == 0 {
		return d.config, err
	}
	return masters[0], nil
}

// masterKeyError returns why a minion would refuse its master over this file, or nil.
// The minion compares the two texts without their line ends, and then loads its own.
func masterKeyError(f keydir.File, minion keys.SaltVersion) error {
	if err := loadError(f, keys.Public, minion); err != nil || f.Key == nil {
		return err
	}
	if f.Key.Kind != keys.Public {
		return errors.New("it is " + f.Key.Kind.Describe())
	}
	if f.Key.Has(keys.BOM, keys.Indented, keys.TrailingSpaces, keys.TextAround, keys.OneLine, keys.OpenSSH,
		keys.WrongLabel) {
		return errors.New("it has " + f.Key.DescribeDefects())
	}
	return nil
}

// pinMismatch holds master_finger against the master's key as Salt does: as exact text.
func (d daemon) pinMismatch(settings *saltconf.Config, f keydir.File, minion keys.SaltVersion) (finding.Finding, bool) {
	name := trustOf(d.Role).pinSetting
	setting := settings.Settings.Get(name)
	written, actual := setting.String(), keys.SaltFileFingerprint(f.Data, minion, d.hash())
	pin, err := keys.ParsePin(written)
	remedy := finding.NeedsPerson.Remedy(finding.Do("set " + name + " to that fingerprint")).
		After(d.readMastersFingerprint())
	var why string
	switch {
	case !setting.IsTrue(), written == actual && !pin.IsOfNothing():
		return finding.Finding{}, false
	case err != nil:
		why = "The value is not valid: " + err.Error()
	case pin.IsOfNothing():
		why = "The value is the hash of empty input, and not the fingerprint of any key"
	case f.Key != nil:
		why = d.explainPin(written, pin, f, minion)
		if _, isVariant := pin.Variant(f.Key); isVariant || pin.Matches(f.Key) {
			remedy = finding.Manual(fmt.Sprintf("the key is the right one, so change that line to %s: '%s'", name,
				actual))
		}
	case !pin.Fits(d.hash()):
		why = "The value was not computed with the minion's hash_type, " + d.hash().String()
	case written != strings.ToLower(written) || !strings.Contains(written, ":"):
		why = "Salt compares the value character by character, so it must be in lower case with colons"
	default:
		return finding.Finding{}, false // with no key to hold it against, only its form can be wrong
	}
	message := fmt.Sprintf("the %s setting does not match the master key in %s, so the %s exits with code 42. %s", name,
		f.Path, d.Role, why)
	return finding.New(finding.SaltMasterFingerMismatch, setting.Origin.String(), message, remedy), true
}

// explainPin says what a pin that Salt refuses was made from.
func (d daemon) explainPin(written string, pin keys.Pin, f keydir.File, minion keys.SaltVersion) string {
	hash, matches := pin.Match(f.Key)
	variant, isVariant := pin.Variant(f.Key)
	switch actual := keys.SaltFileFingerprint(f.Data, minion, d.hash()); {
	case !matches:
		return text.Capitalised(pin.Mismatch(f.Key))
	case isVariant:
		return "The fingerprint belongs to the right key, but was computed from " + variant
	case hash != d.hash():
		return fmt.Sprintf("The fingerprint belongs to the right key, but was computed with %s, and the minion's "+
			"hash_type is %s", hash, d.hash())
	case strings.ToLower(written) == actual:
		return "The fingerprint is right, but it is in upper case, and Salt needs lower case"
	case len(f.Key.Defects) > 0:
		return fmt.Sprintf("The fingerprint belongs to the right key, but the file has %s, so Salt %s computes "+
			"%s for it",
			f.Key.DescribeDefects(), minion, actual)
	}
	return "The fingerprint belongs to the right key, but is not in the form that Salt uses"
}
