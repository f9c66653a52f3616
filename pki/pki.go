// Package pki locates, audits and repairs the key directories of Salt and Puppet.
//
// Locate and Audit only read. Each repair works out what must change from what is on the
// disk, so a second run changes nothing and a run after a crash finishes the job. No
// repair loses a key: what it replaces goes to a private backup first. Only Reset, whose
// job that is, destroys one.
package pki

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// Tool is whose keys are meant.
type Tool string

// The tools.
const (
	Salt   Tool = "salt"
	Puppet Tool = "puppet"
)

// Role is the part that a machine plays.
type Role string

// The roles: Salt's three, then Puppet's two.
const (
	Minion Role = "minion"
	Master Role = "master"
	Syndic Role = "syndic"
	Agent  Role = "agent"
	CA     Role = "ca"
)

var roles = []Role{Minion, Master, Syndic, Agent, CA}

func (r Role) tool() Tool {
	if r == Agent || r == CA {
		return Puppet
	}
	return Salt
}

// Scope says which directories are meant. The zero Scope is all that the machine has,
// and naming a directory limits it to that one.
type Scope struct {
	Tool Tool
	Role Role
	// ConfigDir holds the settings of Salt or Puppet.
	ConfigDir             string
	PKIDir, SSLDir, CADir string
	Certname              string
}

// Repair is what a repair did or, in a dry run, would do.
type Repair struct {
	Changes  []plan.Change
	Findings finding.List
	// Dir is the key directory, and Fingerprint is Salt's for the key that it now holds.
	Dir, Fingerprint string
	// SaltVersion is the version that a master's text was judged by, and why. Only ReconcileMaster has one.
	SaltVersion, SaltVersionSource string
}

const (
	pkiSplit             finding.ID = "salt.pki.split"
	pairMismatch         finding.ID = "salt.pair.mismatch"
	pairIncomplete       finding.ID = "salt.pair.incomplete"
	keyUnreadable        finding.ID = "salt.key.unreadable"
	keyText              finding.ID = "salt.key.text"
	keyShared            finding.ID = "salt.key.shared"
	deniedSameKey        finding.ID = "salt.denied.same-key"
	deniedOtherKey       finding.ID = "salt.denied.other-key"
	stateConflict        finding.ID = "salt.state.conflict"
	idInvalid            finding.ID = "salt.id.invalid"
	idRenamed            finding.ID = "salt.id.renamed"
	masterKeyInvalid     finding.ID = "salt.master-key.invalid"
	masterFingerMismatch finding.ID = "salt.master-finger.mismatch"

	puppetKeyMissing    finding.ID = "puppet.key.missing"
	puppetKeyUnreadable finding.ID = "puppet.key.unreadable"
	puppetKeyMismatch   finding.ID = "puppet.key.mismatch"
	certMissing         finding.ID = "puppet.cert.missing"
	certExpired         finding.ID = "puppet.cert.expired"
	certExpiring        finding.ID = "puppet.cert.expiring"
	certNotYetValid     finding.ID = "puppet.cert.not-yet-valid"
	certRevoked         finding.ID = "puppet.cert.revoked"
	certUntrusted       finding.ID = "puppet.cert.untrusted"
	certName            finding.ID = "puppet.cert.name"
	certTaken           finding.ID = "puppet.cert.taken"
	crlMissing          finding.ID = "puppet.crl.missing"
	crlExpired          finding.ID = "puppet.crl.expired"
	crlExpiring         finding.ID = "puppet.crl.expiring"
	crlNotYetValid      finding.ID = "puppet.crl.not-yet-valid"
	crlUntrusted        finding.ID = "puppet.crl.untrusted"
	csrStale            finding.ID = "puppet.csr.stale"
	caSerial            finding.ID = "puppet.ca.serial"

	pkiNone     finding.ID = "pki.none"
	pkiNote     finding.ID = "pki.note"
	keyDefect   finding.ID = "key.defect"
	keyMismatch finding.ID = "key.mismatch"
)
