package pki

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// Trust installs a master's public key on a minion, or on a syndic if that is the
// scope's Role, provided that the key has the pinned fingerprint.
func Trust(m *machine.Machine, scope Scope, key *keys.Key, pin keys.Pin, mode Mode) (Repair, error) {
	const subject = "--master-pub"
	if key.Kind != keys.Public {
		return Repair{}, finding.Invalidf("%s holds %s; a minion gets the master's public key, master.pub, and nothing else", subject, key.Kind.Describe())
	}
	if err := needRSA(key, subject); err != nil {
		return Repair{}, err
	}
	if !pin.Matches(key) {
		return Repair{}, finding.Refuse(masterFingerMismatch, subject, "the key is "+key.SaltFingerprint(keys.SHA256)+", and "+pin.Mismatch(key),
			"read the fingerprint on the master itself: nodetrust pki locate --role master")
	}
	role := Minion
	if scope.Role == Syndic {
		role = Syndic
	}
	s, err := saltTarget(m, scope, role)
	if err != nil {
		return Repair{}, err
	}
	s.Role = role
	repair, err := runRepair(m, s.Path, mode, func(r *repairer) error { return r.trust(s, key) })
	repair.Fingerprint = fingerprintIn(s, key)
	return repair, err
}

func (r *repairer) trust(s site, key *keys.Key) error {
	d, err := r.openKeyDir(s)
	if err != nil {
		return err
	}
	name, _ := trustOf(s.Role)
	old := readKeyFile(r.m, r.m.Join(s.Path, name))
	if !old.isCanonical(key) {
		if err := r.install(old, machine.Content{Data: key.PublicPEM(), Mode: publicKeyMode, Owner: d.owner}, s.Path, "the master's key"); err != nil {
			return err
		}
	}
	// Every version gives canonical text one fingerprint.
	if mismatch, ok := pinMismatch(s, s.salt, newKeyFile(old.path, key.PublicPEM(), nil), saltversion.Newest); ok {
		mismatch.Severity = finding.Warning // this command's own work is done
		r.findings = append(r.findings, mismatch)
	}
	r.restart(s.salt)
	return nil
}
