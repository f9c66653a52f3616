package finding

import "slices"

// ID names a kind of finding. Scripts match on it, so an id never changes.
// docs/scripting.md says what each means, and a test holds that list against Topics.
type ID string

// Any command may report these.
const (
	Incomplete     ID = "check.incomplete"
	Refused        ID = "change.refused"
	Restart        ID = "service.restart"
	KeyDefect      ID = "key.defect"
	KeyMismatch    ID = "key.mismatch"
	NoKeyDirectory ID = "pki.none"
	KeyNote        ID = "pki.note"
	ClockSkew      ID = "clock.skew"
	ServiceStopped ID = "service.stopped"
	ServiceFailing ID = "service.failing"
	ServiceStale   ID = "service.stale"
)

// FleetClone is found only by comparing the reports of several machines.
const FleetClone ID = "fleet.clone"

// Salt's keys.
const (
	SaltConfigInvalid        ID = "salt.config.invalid"
	SaltSplit                ID = "salt.pki.split"
	SaltPairMismatch         ID = "salt.pair.mismatch"
	SaltPairIncomplete       ID = "salt.pair.incomplete"
	SaltPairIgnored          ID = "salt.pair.ignored"
	SaltKeyUnreadable        ID = "salt.key.unreadable"
	SaltKeyText              ID = "salt.key.text"
	SaltKeyShared            ID = "salt.key.shared"
	SaltDeniedSameKey        ID = "salt.denied.same-key"
	SaltDeniedOtherKey       ID = "salt.denied.other-key"
	SaltStateConflict        ID = "salt.state.conflict"
	SaltIDInvalid            ID = "salt.id.invalid"
	SaltIDRenamed            ID = "salt.id.renamed"
	SaltMasterKeyInvalid     ID = "salt.master-key.invalid"
	SaltMasterFingerMismatch ID = "salt.master-finger.mismatch"
	SaltMasterUnreachable    ID = "salt.master.unreachable"
	SaltMasterPublish        ID = "salt.master.publish"
	SaltMasterKeyChanged     ID = "salt.master-key.changed"
	SaltMasterKeySignature   ID = "salt.master-key.signature"
	SaltSignInPending        ID = "salt.signin.pending"
	SaltSignInRefused        ID = "salt.signin.refused"
	SaltSignInFull           ID = "salt.signin.full"
	SaltClusterPeer          ID = "salt.cluster.peer"
	SaltClusterSecret        ID = "salt.cluster.secret"
	SaltMachineIDShared      ID = "salt.machine-id.shared"
	SaltAlgorithmFIPS        ID = "salt.algorithm.fips"
	SaltMasterKeyLost        ID = "salt.master-key.lost"
	SaltMinionsLost          ID = "salt.minions.lost"
	SaltPairLost             ID = "salt.pair.lost"
)

// Puppet's keys and certificates.
const (
	PuppetConfigInvalid     ID = "puppet.config.invalid"
	PuppetKeyMissing        ID = "puppet.key.missing"
	PuppetKeyUnreadable     ID = "puppet.key.unreadable"
	PuppetKeyMismatch       ID = "puppet.key.mismatch"
	PuppetCertMissing       ID = "puppet.cert.missing"
	PuppetCertTaken         ID = "puppet.cert.taken"
	PuppetCertExpired       ID = "puppet.cert.expired"
	PuppetCertExpiring      ID = "puppet.cert.expiring"
	PuppetCertNotYetValid   ID = "puppet.cert.not-yet-valid"
	PuppetCertRevoked       ID = "puppet.cert.revoked"
	PuppetCertUntrusted     ID = "puppet.cert.untrusted"
	PuppetCertName          ID = "puppet.cert.name"
	PuppetCRLMissing        ID = "puppet.crl.missing"
	PuppetCRLExpired        ID = "puppet.crl.expired"
	PuppetCRLExpiring       ID = "puppet.crl.expiring"
	PuppetCRLNotYetValid    ID = "puppet.crl.not-yet-valid"
	PuppetCRLUntrusted      ID = "puppet.crl.untrusted"
	PuppetRequestStale      ID = "puppet.csr.stale"
	PuppetCASerial          ID = "puppet.ca.serial"
	PuppetCAIncomplete      ID = "puppet.ca.incomplete"
	PuppetCertStale         ID = "puppet.cert.stale"
	PuppetServerUnreachable ID = "puppet.server.unreachable"
	PuppetServerName        ID = "puppet.server.name"
	PuppetServerUntrusted   ID = "puppet.server.untrusted"
	PuppetRequestPending    ID = "puppet.csr.pending"
	PuppetCertRefused       ID = "puppet.cert.refused"
	PuppetCRLStale          ID = "puppet.crl.stale"
	PuppetCertRenewed       ID = "puppet.cert.renewed"
	PuppetCADeadNodes       ID = "puppet.ca.dead-nodes"
	PuppetCAFingerprint     ID = "puppet.ca.fingerprint"
	PuppetSSLDirMoved       ID = "puppet.ssldir.moved"
)

// The Conjur identity.
const (
	IdentityMissing     ID = "identity.missing"
	IdentityName        ID = "identity.name"
	IdentityEncoding    ID = "identity.encoding"
	IdentityAmbiguous   ID = "identity.ambiguous"
	IdentityAccount     ID = "identity.account"
	IdentityConfig      ID = "identity.config"
	IdentityRejected    ID = "identity.rejected"
	IdentityLogin       ID = "identity.login"
	IdentityPlaintext   ID = "identity.plaintext"
	IdentityRemains     ID = "identity.remains"
	IdentityUnreachable ID = "identity.unreachable"
	IdentityUncertain   ID = "identity.uncertain"
	IdentityTLS         ID = "identity.tls"
)

// Owners, modes and real access.
const (
	OwnershipOwner       ID = "ownership.owner"
	OwnershipGroup       ID = "ownership.group"
	OwnershipMode        ID = "ownership.mode"
	OwnershipMissing     ID = "ownership.missing"
	OwnershipUnreadable  ID = "ownership.unreadable"
	OwnershipUnwritable  ID = "ownership.unwritable"
	OwnershipExposed     ID = "ownership.exposed"
	OwnershipConflict    ID = "ownership.conflict"
	OwnershipExecUnknown ID = "ownership.exec.unknown"
	OwnershipSkipped     ID = "ownership.skipped"
)

// Salt's access rules.
const (
	AccessRuleInvalid     ID = "access.rule.invalid"
	AccessRuleBroad       ID = "access.rule.broad"
	AccessCacheMissing    ID = "access.cache.missing"
	AccessCacheCorrupt    ID = "access.cache.corrupt"
	AccessLoginPAM        ID = "access.login.pam"
	AccessLoginGroups     ID = "access.login.groups"
	AccessSyndicUnknown   ID = "access.syndic.unknown"
	AccessSyndicUnchecked ID = "access.syndic.unchecked"
	AccessSyndicOutside   ID = "access.syndic.outside"
	AccessSyndicRefused   ID = "access.syndic.refused"
	AccessTargetInvalid   ID = "access.target.invalid"
	AccessTargetSuspect   ID = "access.target.suspect"
	AccessAssumed         ID = "access.assumed"
)

// Topic is a kind of trouble, under which doctor groups the findings.
type Topic struct {
	Heading string
	IDs     []ID
}

// Topics is the table of all ids. Each stands under one topic.
var Topics = []Topic{
	{"Could not be checked", []ID{Incomplete, NoKeyDirectory}},
	{"Changes that were not made", []ID{Refused}},
	{"Services", []ID{Restart, ServiceStopped, ServiceFailing, ServiceStale}},
	{"The clock is wrong", []ID{ClockSkew}},
	{"A server cannot be reached", []ID{
		SaltMasterUnreachable, SaltMasterPublish, PuppetServerUnreachable, IdentityUnreachable,
	}},
	{"The Salt master does not let this minion in", []ID{SaltSignInPending, SaltSignInRefused, SaltSignInFull}},
	{"The Puppet agent does not trust its server", []ID{PuppetServerName, PuppetServerUntrusted, PuppetCAFingerprint}},
	{"The Puppet server does not accept this agent", []ID{PuppetRequestPending, PuppetCertRefused}},
	{"The Conjur server's certificate is not trusted", []ID{IdentityTLS}},
	{"Several hosts share one identity", []ID{FleetClone}},
	{"Notes", []ID{KeyNote}},
	{"A service cannot load its configuration", []ID{SaltConfigInvalid, PuppetConfigInvalid}},
	{"Salt has different keys in two directories", []ID{SaltSplit}},
	{"Salt has lost keys that it had", []ID{SaltMasterKeyLost, SaltMinionsLost, SaltPairLost}},
	{"One Salt key is formatted in two ways", []ID{SaltKeyText, SaltDeniedSameKey}},
	{"The Salt master has a different key for the minion", []ID{SaltDeniedOtherKey, SaltStateConflict}},
	{"Salt minions that cannot be told apart", []ID{SaltKeyShared, SaltIDInvalid, SaltIDRenamed, SaltMachineIDShared}},
	{"The masters of a Salt cluster cannot work together", []ID{SaltClusterPeer, SaltClusterSecret}},
	{"Salt uses an algorithm that FIPS forbids", []ID{SaltAlgorithmFIPS}},
	{"Salt ignores a key file", []ID{SaltPairIgnored}},
	{"The Salt minion does not trust its master", []ID{
		SaltMasterKeyInvalid, SaltMasterFingerMismatch, SaltMasterKeyChanged, SaltMasterKeySignature,
	}},
	{"A Salt key is damaged or incomplete", []ID{
		KeyDefect, KeyMismatch, SaltPairMismatch, SaltPairIncomplete, SaltKeyUnreadable,
	}},
	{"A Puppet certificate or CRL has expired, expires soon, or is not valid yet", []ID{
		PuppetCertExpired, PuppetCertExpiring, PuppetCertNotYetValid, PuppetCRLExpired, PuppetCRLExpiring,
		PuppetCRLNotYetValid, PuppetCertRenewed, PuppetCADeadNodes,
	}},
	{"A Puppet key, certificate or CRL is missing, revoked or does not match", []ID{
		PuppetKeyMissing, PuppetKeyUnreadable, PuppetKeyMismatch, PuppetCertMissing, PuppetCertTaken,
		PuppetCertRevoked, PuppetCertUntrusted, PuppetCertName, PuppetCRLMissing, PuppetCRLUntrusted,
		PuppetRequestStale, PuppetCASerial, PuppetCAIncomplete, PuppetCertStale, PuppetCRLStale, PuppetSSLDirMoved,
	}},
	{"Conjur's clients cannot find or safely use the host's identity", []ID{
		IdentityMissing, IdentityName, IdentityEncoding, IdentityAmbiguous, IdentityAccount, IdentityConfig,
		IdentityRejected, IdentityLogin, IdentityPlaintext, IdentityRemains, IdentityUncertain,
	}},
	{"A service cannot read its files", []ID{OwnershipUnreadable}},
	{"A service cannot write its files", []ID{OwnershipUnwritable}},
	{"A secret is open to every account", []ID{OwnershipExposed}},
	{"Puppet resources undo each other's changes", []ID{OwnershipConflict, OwnershipExecUnknown}},
	{"Owners or modes are not what the service expects", []ID{
		OwnershipOwner, OwnershipGroup, OwnershipMode, OwnershipMissing, OwnershipSkipped,
	}},
	{"Salt's access rules cannot see the minions behind a syndic", []ID{
		AccessSyndicUnknown, AccessSyndicUnchecked, AccessSyndicOutside, AccessSyndicRefused,
	}},
	{"Salt's access rules do not mean what they seem to", []ID{
		AccessRuleInvalid, AccessRuleBroad, AccessCacheMissing, AccessCacheCorrupt, AccessLoginPAM,
		AccessLoginGroups, AccessTargetInvalid, AccessTargetSuspect, AccessAssumed,
	}},
}

// Heading is that of the topic under which the id stands.
func (id ID) Heading() string {
	for _, topic := range Topics {
		if slices.Contains(topic.IDs, id) {
			return topic.Heading
		}
	}
	return "Other"
}
