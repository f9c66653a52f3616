package finding

import (
	"slices"
	"time"
)

// Tool is whose identity is meant.
type Tool string

// The tools.
const (
	Salt   Tool = "salt"
	Puppet Tool = "puppet"
	Conjur Tool = "conjur"
)

// Evidence is one party's record of a key or certificate. Two parties that must agree can be
// compared by it. It never holds a secret.
type Evidence struct {
	Tool Tool         `json:"tool"`
	Kind EvidenceKind `json:"kind"`
	// ID is the minion id, the certname, or the name of the server that the record is about.
	ID string `json:"id"`
	// Fingerprint is always a SHA-256, whatever the machine's hash_type: Salt's for a key
	// as Salt writes it, and Puppet's for a certificate or request.
	Fingerprint string `json:"fingerprint"`
	// Text is the SHA-256 of the text in which a minion sends its key, if that is not the text that Salt writes.
	Text string `json:"text,omitempty"`
	// Serial is that of an agent's certificate, in hexadecimal, and Issuer the fingerprint of the key that signed it.
	Serial string `json:"serial,omitempty"`
	Issuer string `json:"issuer,omitempty"`
	// LastSeen is the master's latest sign of life from the minion with an accepted key. Only --list adds it.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Source is the file or the server that it comes from.
	Source string `json:"source"`
}

// EvidenceKind says whose record it is, and of what.
type EvidenceKind string

// What Salt's daemons hold.
const (
	// MinionKey is the key that a minion sends.
	MinionKey EvidenceKind = "minion-key"
	// MasterKey is the key that a master, or its cluster, presents.
	MasterKey EvidenceKind = "master-key"
	// CachedMasterKey is a minion's or syndic's copy of its master's key.
	CachedMasterKey EvidenceKind = "cached-master-key"
	// A master's records of its minions' keys. Only --list adds those of the ids that are accepted and nothing else.
	AcceptedKey EvidenceKind = "accepted-key"
	PendingKey  EvidenceKind = "pending-key"
	RejectedKey EvidenceKind = "rejected-key"
	DeniedKey   EvidenceKind = "denied-key"
)

// What Puppet's agents and CAs hold.
const (
	// AgentKey is the public half of an agent's private key.
	AgentKey EvidenceKind = "agent-key"
	// AgentCertificate is an agent's own certificate, and AgentRequest its request for one.
	AgentCertificate EvidenceKind = "agent-certificate"
	AgentRequest     EvidenceKind = "agent-request"
	// TrustedCA is a certificate of an agent's CA bundle.
	TrustedCA EvidenceKind = "trusted-ca"
	// CACertificate is a certificate of a CA's own bundle.
	CACertificate EvidenceKind = "ca-certificate"
	// TrustedCAKey and CAKey are the keys of those certificates, which a renewal leaves the same.
	TrustedCAKey EvidenceKind = "trusted-ca-key"
	CAKey        EvidenceKind = "ca-key"
)

// A Puppet CA's record of each node, which only doctor --list gives.
const (
	// SignedCertificate and RevokedCertificate are what the CA has issued, and SignedKey is the key in either.
	SignedCertificate  EvidenceKind = "signed-certificate"
	RevokedCertificate EvidenceKind = "revoked-certificate"
	SignedKey          EvidenceKind = "signed-key"
	// WaitingRequest is a request that the CA has yet to sign, and RequestedKey is the key in it.
	WaitingRequest EvidenceKind = "waiting-request"
	RequestedKey   EvidenceKind = "requested-key"
)

// ConjurLogin is the login of a Conjur host. Its fingerprint is of the appliance's name, the account and the login.
const ConjurLogin EvidenceKind = "conjur-login"

// Uplink says where a Salt minion, syndic or proxy minion, or a Puppet agent, takes its key. It tells which of a
// fleet's masters or CAs the node is to be compared with.
type Uplink struct {
	Tool Tool `json:"tool"`
	// ID is the minion id or certname, and Key the fingerprint of its key, if that can be read.
	ID  string `json:"id"`
	Key string `json:"key"`
	// Servers are the names that the settings give for its masters or its CA. ThisMachine stands for its own.
	Servers []string `json:"servers"`
	// MasterKey is the fingerprint of the master's key that a Salt daemon has cached, if it has.
	MasterKey string `json:"master_key,omitempty"`
	// FollowsNewKey means that the daemon replaces that key by itself, as it does with a signed one.
	FollowsNewKey bool `json:"follows_new_key,omitempty"`
	// AnnouncedKeys are the two keys of a master that is changing from one to the other. The daemon follows either.
	AnnouncedKeys []string `json:"announced_keys,omitempty"`
}

// ThisMachine stands in an Uplink for a name or address that leads to the machine itself.
const ThisMachine = "localhost"

// IsOwnIdentity reports whether the evidence is what a machine itself presents, and not its record of another.
func (k EvidenceKind) IsOwnIdentity() bool {
	return slices.Contains([]EvidenceKind{MinionKey, MasterKey, AgentKey, AgentCertificate, AgentRequest}, k)
}
