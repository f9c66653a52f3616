package salt

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// Trust installs a master's public key on a minion, or on a syndic if that is the
// scope's Role, provided that the key has the pinned fingerprint.
func Trust(
	m *machine.Machine, scope keydir.Scope, key *keys.Key, pin keys.Pin, mode keydir.Mode,
) (keydir.Repair, error) {
	const subject = "--master-pub"
	if key.Kind != keys.Public {
		return keydir.Repair{}, finding.Invalidf(
			"%s contains %s. Give the master's public key, master.pub, which is all that a minion needs", subject,
			key.Kind.Describe())
	}
	if err := requireRSA(key, subject); err != nil {
		return keydir.Repair{}, err
	}
	if !pin.Matches(key) {
		return keydir.Repair{}, finding.Refuse(finding.SaltMasterFingerMismatch, subject,
			"the key given with --master-pub ("+key.SaltFingerprint(keys.SHA256)+") does not match: "+pin.Mismatch(key),
			finding.NeedsFingerprint.Remedy(
				finding.Do("on the master itself, read the fingerprint of its key").By(locateElsewhere(keydir.Master))))
	}
	d, err := daemonToTrust(m, scope)
	if err != nil {
		return keydir.Repair{}, err
	}
	return trustKey(m, d, key, mode)
}

func daemonToTrust(m *machine.Machine, scope keydir.Scope) (daemon, error) {
	if scope.Role == keydir.Syndic {
		return daemonToRepair(m, scope, keydir.Syndic)
	}
	return daemonToRepair(m, scope, keydir.Minion)
}

// restoreRatherThanTrust goes with all advice to trust a master's new key.
const restoreRatherThanTrust = "If the master's key was not meant to change, run `nodetrust doctor` there first. " +
	"Bringing its old key back cures every minion at once."

// isProvenMasterKey reports whether the operator has given, or the master has announced, the fingerprint of a
// master's key, which may be nil.
func isProvenMasterKey(q inquiry.Inquiry, key *keys.Key) bool {
	isOfKey := func(pin keys.Pin) bool { return pin.Matches(key) }
	return key != nil && slices.ContainsFunc(slices.Concat(q.Pins(finding.MasterKey), q.Announced), isOfKey)
}

// provenTrustRemedy caches a master's key for which isProvenMasterKey holds. needed is how the key was come by.
func (d daemon) provenTrustRemedy(
	m *machine.Machine, q inquiry.Inquiry, needed inquiry.Asked, key *keys.Key,
) *finding.Remedy {
	return q.Weigh(finding.ByRepair(q.RepairCommand(m, needed), d.trustOp(m, key)),
		func(q inquiry.Inquiry) bool { return isProvenMasterKey(q, key) })
}

// trustOp leaves out the warning about master_finger, which the repair's next look deals with.
func (d daemon) trustOp(m *machine.Machine, key *keys.Key) finding.Op {
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		repair, err := trustKey(m, d, key, mode)
		repair.Findings = slices.DeleteFunc(repair.Findings, func(f finding.Finding) bool {
			return f.ID == finding.SaltMasterFingerMismatch
		})
		return repair, err
	})
}

// trustKey caches a master's key, for which the caller has seen proof.
func trustKey(m *machine.Machine, d daemon, key *keys.Key, mode keydir.Mode) (keydir.Repair, error) {
	repair, err := edit(m, d.Path, mode, func(e editor) error { return e.trust(d, key) })
	repair.Fingerprint = d.fingerprint(key)
	return repair, err
}

func (e editor) trust(d daemon, key *keys.Key) error {
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	old := d.cachedMasterKey(e.m)
	if !isCanonical(old, key) {
		if err := e.Install(old, target.publicKey(key.PublicPEM()), d.Path, "the master's key"); err != nil {
			return err
		}
	}
	// Every version gives canonical text one fingerprint.
	installed := keydir.NewFile(old.Path, key.PublicPEM(), nil)
	if mismatch, ok := d.pinMismatch(d.config, installed, saltversion.Newest); ok {
		mismatch.Severity = finding.Warning // this command's own work is done
		e.Findings = append(e.Findings, mismatch)
	}
	e.adviseRestart(d.config)
	return nil
}
