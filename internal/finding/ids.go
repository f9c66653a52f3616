package finding

// This is the table of findings. Each id stands under its topic, with its severity and the ids that it may follow from.
// docs/scripting.md says what each means, and a test holds the two together.
var (
	unchecked      = topic("Could not be checked")
	Incomplete     = unchecked.declare("check.incomplete", Warning)
	NoKeyDirectory = unchecked.declare("pki.none", Error)

	notChanged = topic("Changes that were not made")
	Refused    = notChanged.declare("change.refused", Error)

	notRecorded = topic("Changes that cannot be undone")
	Unrecorded  = notRecorded.declare("change.unrecorded", Warning)

	repairs      = topic("Repairs that did not help")
	RepairHarmed = repairs.declare("repair.harmed", Error)
	RepairHeld   = repairs.declare("repair.held", Warning)

	services       = topic("Services")
	Restart        = services.declare("service.restart", Info)
	ServiceStopped = services.declare("service.stopped", Warning)
	ServiceFailing = services.declare("service.failing", Error,
		"salt.master.unreachable", "salt.master-key.changed", "salt.master-key.signature", "salt.master-key.invalid",
		"salt.master-finger.mismatch", "salt.signin.pending", "salt.signin.refused", "salt.signin.full",
		"salt.pki.split", "salt.key.unreadable", "salt.pair.mismatch", "salt.master-key.lost", "salt.pair.lost",
		"salt.session", "salt.master.publish", "salt.pair.incomplete", "salt.cluster.peer",
		"salt.denied.other-key", "puppet.server.unreachable", "puppet.server.name", "puppet.server.untrusted",
		"puppet.cert.revoked", "puppet.cert.taken", "puppet.cert.refused", "puppet.cert.expired",
		"puppet.cert.not-yet-valid", "puppet.cert.untrusted", "puppet.crl.expired", "puppet.crl.not-yet-valid",
		"puppet.crl.untrusted", "puppet.key.mismatch", "puppet.csr.pending", "clock.skew", "puppet.cert.renewed",
		"puppet.ssldir.moved", "puppet.ca.fingerprint", "puppet.cert.name", "puppet.request.forbidden",
		"puppet.crl.missing", "puppet.cert.missing", "puppet.key.missing", "puppet.key.unreadable",
		"puppet.config.invalid", "puppet.ca.autosign", "ownership.unreadable", "ownership.unwritable", "service.stale")
	ServiceStale = services.declare("service.stale", Warning)

	clock     = topic("The clock is wrong")
	ClockSkew = clock.declare("clock.skew", Error)

	unreachable             = topic("A server cannot be reached")
	SaltMasterUnreachable   = unreachable.declare("salt.master.unreachable", Error)
	SaltMasterPublish       = unreachable.declare("salt.master.publish", Error)
	PuppetServerUnreachable = unreachable.declare("puppet.server.unreachable", Error)
	IdentityUnreachable     = unreachable.declare("identity.unreachable", Error)

	saltSignIn        = topic("The Salt master does not let this minion in")
	SaltSignInPending = saltSignIn.declare("salt.signin.pending", Error)
	SaltSignInRefused = saltSignIn.declare("salt.signin.refused", Error, "salt.pki.split", "salt.denied.other-key")
	SaltSignInFull    = saltSignIn.declare("salt.signin.full", Error)

	saltServing        = topic("The Salt master accepts a minion, but does not serve it")
	SaltSession        = saltServing.declare("salt.session", Error)
	SaltResultsDropped = saltServing.declare("salt.results.dropped", Error)

	puppetTrust           = topic("The Puppet agent does not trust its server")
	PuppetServerName      = puppetTrust.declare("puppet.server.name", Error)
	PuppetServerUntrusted = puppetTrust.declare("puppet.server.untrusted", Error)
	PuppetCAFingerprint   = puppetTrust.declare("puppet.ca.fingerprint", Error)

	puppetAdmission      = topic("The Puppet server does not accept this agent")
	PuppetRequestPending = puppetAdmission.declare("puppet.csr.pending", Error, "puppet.cert.taken")
	PuppetCertRefused    = puppetAdmission.declare("puppet.cert.refused", Error,
		"puppet.server.untrusted", "clock.skew")
	PuppetAutosign         = puppetAdmission.declare("puppet.ca.autosign", Error)
	PuppetRequestForbidden = puppetAdmission.declare("puppet.request.forbidden", Error, "puppet.cert.name")

	conjurTrust = topic("The Conjur server's certificate is not trusted")
	IdentityTLS = conjurTrust.declare("identity.tls", Error)

	rotations       = topic("A key is being changed")
	RotationPending = rotations.declare("rotation.pending", Info)

	clones     = topic("Several hosts share one identity")
	FleetClone = clones.declare("fleet.clone", Error)

	notes   = topic("Notes")
	KeyNote = notes.declare("pki.note", Info, "puppet.ca.dead-nodes")

	configuration       = topic("A service cannot load its configuration")
	SaltConfigInvalid   = configuration.declare("salt.config.invalid", Error)
	PuppetConfigInvalid = configuration.declare("puppet.config.invalid", Error)

	saltDirectories = topic("Salt has different keys in two directories")
	SaltSplit       = saltDirectories.declare("salt.pki.split", Error)

	saltLosses        = topic("Salt has lost keys that it had")
	SaltMasterKeyLost = saltLosses.declare("salt.master-key.lost", Error, "salt.pki.split")
	SaltMinionsLost   = saltLosses.declare("salt.minions.lost", Error, "salt.pki.split", "salt.master-key.lost")
	SaltPairLost      = saltLosses.declare("salt.pair.lost", Error, "salt.pki.split")

	saltFormats       = topic("One Salt key is formatted in two ways")
	SaltKeyText       = saltFormats.declare("salt.key.text", Error)
	SaltDeniedSameKey = saltFormats.declare("salt.denied.same-key", Error)

	saltRecords        = topic("The Salt master has a different key for the minion")
	SaltDeniedOtherKey = saltRecords.declare("salt.denied.other-key", Error)
	SaltStateConflict  = saltRecords.declare("salt.state.conflict", Error)

	saltTwins           = topic("Salt minions that cannot be told apart")
	SaltKeyShared       = saltTwins.declare("salt.key.shared", Warning)
	SaltIDInvalid       = saltTwins.declare("salt.id.invalid", Error)
	SaltIDRenamed       = saltTwins.declare("salt.id.renamed", Warning)
	SaltMachineIDShared = saltTwins.declare("salt.machine-id.shared", Warning)

	saltLeftovers   = topic("The Salt master still accepts minions that seem to be gone")
	SaltDeadMinions = saltLeftovers.declare("salt.minions.dead", Warning)

	saltCluster       = topic("The masters of a Salt cluster cannot work together")
	SaltClusterPeer   = saltCluster.declare("salt.cluster.peer", Error)
	SaltClusterSecret = saltCluster.declare("salt.cluster.secret", Error)

	saltFIPS          = topic("Salt uses an algorithm that FIPS forbids")
	SaltAlgorithmFIPS = saltFIPS.declare("salt.algorithm.fips", Warning)

	saltIgnored     = topic("Salt ignores a key file")
	SaltPairIgnored = saltIgnored.declare("salt.pair.ignored", Error)

	saltTrust                = topic("The Salt minion does not trust its master")
	SaltMasterKeyInvalid     = saltTrust.declare("salt.master-key.invalid", Error)
	SaltMasterFingerMismatch = saltTrust.declare("salt.master-finger.mismatch", Error)
	SaltMasterKeyChanged     = saltTrust.declare("salt.master-key.changed", Error)
	SaltMasterKeySignature   = saltTrust.declare("salt.master-key.signature", Error)

	saltDamage         = topic("A Salt key is damaged or incomplete")
	KeyDefect          = saltDamage.declare("key.defect", Warning)
	KeyMismatch        = saltDamage.declare("key.mismatch", Error)
	SaltPairMismatch   = saltDamage.declare("salt.pair.mismatch", Error)
	SaltPairIncomplete = saltDamage.declare("salt.pair.incomplete", Error)
	SaltKeyUnreadable  = saltDamage.declare("salt.key.unreadable", Error)

	puppetDates           = topic("A Puppet certificate or CRL has expired, expires soon, or is not valid yet")
	PuppetCertExpired     = puppetDates.declare("puppet.cert.expired", Error, "clock.skew", "puppet.cert.renewed")
	PuppetCertExpiring    = puppetDates.declare("puppet.cert.expiring", Warning, "puppet.cert.renewed")
	PuppetCertNotYetValid = puppetDates.declare("puppet.cert.not-yet-valid", Error, "clock.skew", "puppet.cert.renewed")
	PuppetCRLExpired      = puppetDates.declare("puppet.crl.expired", Error,
		"clock.skew", "puppet.crl.stale", "puppet.crl.not-yet-valid")
	PuppetCRLExpiring = puppetDates.declare("puppet.crl.expiring", Warning,
		"puppet.crl.stale", "puppet.crl.expired", "puppet.crl.not-yet-valid")
	PuppetCRLNotYetValid = puppetDates.declare("puppet.crl.not-yet-valid", Error,
		"clock.skew", "puppet.crl.stale", "puppet.crl.expired")
	PuppetCertRenewed = puppetDates.declare("puppet.cert.renewed", Error)
	PuppetCADeadNodes = puppetDates.declare("puppet.ca.dead-nodes", Warning)

	puppetFiles         = topic("A Puppet key, certificate or CRL is missing, revoked or does not match")
	PuppetKeyMissing    = puppetFiles.declare("puppet.key.missing", Error)
	PuppetKeyUnreadable = puppetFiles.declare("puppet.key.unreadable", Error)
	PuppetKeyMismatch   = puppetFiles.declare("puppet.key.mismatch", Error, "puppet.cert.renewed")
	PuppetCertMissing   = puppetFiles.declare("puppet.cert.missing", Error,
		"puppet.csr.stale", "puppet.cert.taken", "puppet.csr.pending", "puppet.cert.renewed", "puppet.config.invalid")
	PuppetCertTaken     = puppetFiles.declare("puppet.cert.taken", Error, "puppet.csr.pending", "puppet.cert.renewed")
	PuppetCertRevoked   = puppetFiles.declare("puppet.cert.revoked", Error, "puppet.cert.renewed")
	PuppetCertUntrusted = puppetFiles.declare("puppet.cert.untrusted", Error,
		"puppet.server.untrusted", "puppet.cert.renewed")
	PuppetCertName   = puppetFiles.declare("puppet.cert.name", Error, "puppet.cert.renewed")
	PuppetCRLMissing = puppetFiles.declare("puppet.crl.missing", Error,
		"puppet.crl.stale", "puppet.crl.expired", "puppet.crl.not-yet-valid")
	PuppetCRLUntrusted = puppetFiles.declare("puppet.crl.untrusted", Error,
		"puppet.crl.stale", "puppet.crl.expired", "puppet.crl.not-yet-valid", "puppet.cert.untrusted")
	PuppetRequestStale = puppetFiles.declare("puppet.csr.stale", Error)
	PuppetCASerial     = puppetFiles.declare("puppet.ca.serial", Error)
	PuppetCAIncomplete = puppetFiles.declare("puppet.ca.incomplete", Error)
	PuppetCertStale    = puppetFiles.declare("puppet.cert.stale", Error)
	PuppetCRLStale     = puppetFiles.declare("puppet.crl.stale", Error)
	PuppetSSLDirMoved  = puppetFiles.declare("puppet.ssldir.moved", Error)

	conjurIdentity    = topic("Conjur's clients cannot find or safely use the host's identity")
	IdentityMissing   = conjurIdentity.declare("identity.missing", Error)
	IdentityName      = conjurIdentity.declare("identity.name", Error)
	IdentityEncoding  = conjurIdentity.declare("identity.encoding", Error)
	IdentityAmbiguous = conjurIdentity.declare("identity.ambiguous", Error)
	IdentityAccount   = conjurIdentity.declare("identity.account", Error)
	IdentityConfig    = conjurIdentity.declare("identity.config", Error, "identity.tls")
	IdentityRejected  = conjurIdentity.declare("identity.rejected", Error)
	IdentityLogin     = conjurIdentity.declare("identity.login", Error)
	IdentityPlaintext = conjurIdentity.declare("identity.plaintext", Warning)
	IdentityRemains   = conjurIdentity.declare("identity.remains", Warning)
	IdentityUncertain = conjurIdentity.declare("identity.uncertain", Warning)

	reading             = topic("A service cannot read its files")
	OwnershipUnreadable = reading.declare("ownership.unreadable", Error, "ownership.unwritable")

	writing             = topic("A service cannot write its files")
	OwnershipUnwritable = writing.declare("ownership.unwritable", Error, "ownership.unreadable")

	secrets          = topic("A secret is open to every account")
	OwnershipExposed = secrets.declare("ownership.exposed", Error)

	conflicts            = topic("Puppet resources undo each other's changes")
	OwnershipConflict    = conflicts.declare("ownership.conflict", Error)
	OwnershipExecUnknown = conflicts.declare("ownership.exec.unknown", Info)

	owners           = topic("Owners or modes are not what the service expects")
	OwnershipOwner   = owners.declare("ownership.owner", Error)
	OwnershipGroup   = owners.declare("ownership.group", Error)
	OwnershipMode    = owners.declare("ownership.mode", Error)
	OwnershipMissing = owners.declare("ownership.missing", Error, "puppet.key.missing", "puppet.cert.missing")
	OwnershipSkipped = owners.declare("ownership.skipped", Info)

	syndics               = topic("Salt's access rules cannot see the minions behind a syndic")
	AccessSyndicUnknown   = syndics.declare("access.syndic.unknown", Error)
	AccessSyndicUnchecked = syndics.declare("access.syndic.unchecked", Warning)
	AccessSyndicOutside   = syndics.declare("access.syndic.outside", Error)
	AccessSyndicRefused   = syndics.declare("access.syndic.refused", Warning)

	accessRules         = topic("Salt's access rules do not mean what they seem to")
	AccessRuleInvalid   = accessRules.declare("access.rule.invalid", Error)
	AccessRuleBroad     = accessRules.declare("access.rule.broad", Warning)
	AccessCacheMissing  = accessRules.declare("access.cache.missing", Warning)
	AccessCacheCorrupt  = accessRules.declare("access.cache.corrupt", Error)
	AccessLoginPAM      = accessRules.declare("access.login.pam", Error)
	AccessLoginGroups   = accessRules.declare("access.login.groups", Info)
	AccessTargetInvalid = accessRules.declare("access.target.invalid", Error)
	AccessTargetSuspect = accessRules.declare("access.target.suspect", Warning)
	AccessAssumed       = accessRules.declare("access.assumed", Info)
)
