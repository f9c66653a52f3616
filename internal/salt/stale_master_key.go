package salt

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// IsMasterKeyStale is the one rule by which a minion refuses its master for the key that it has cached, whether the
// master's key is known from this disk, from its answer or from a report. isMastersKey says whether the two are one.
func IsMasterKeyStale(minion finding.Uplink, isMastersKey bool) bool {
	return minion.MasterKey != "" && !minion.FollowsNewKey && !isMastersKey
}

// uplinkWith is what the daemon's report says of its cached master key.
func (d daemon) uplinkWith(cached keydir.File) finding.Uplink {
	return finding.Uplink{
		Tool: finding.Salt, MasterKey: evidenceFingerprint(cached.Key),
		FollowsNewKey: d.verifiesSignature() || d.config.Flag("open_mode", false),
	}
}

// compareWithLocalMaster holds the cached key against the master on this machine, if that is the daemon's only one.
func (a *auditor) compareWithLocalMaster(all []daemon) {
	d := a.daemon
	i := slices.IndexFunc(all, a.isOnlyMaster)
	if i < 0 || a.inquiry.IsLive() {
		return
	}
	shown := all[i].shownPair(a.m)
	cached, key := d.cachedMasterKey(a.m), shown.public.Key
	// The master's own audit reports a pair whose halves differ, and then either may be the right one.
	isSound := key != nil && (shown.private.Key == nil || shown.private.Holds(key))
	if !isSound || !IsMasterKeyStale(d.uplinkWith(cached), cached.Holds(key)) {
		return
	}
	a.Findings.Add(finding.SaltMasterKeyChanged, cached.Path,
		fmt.Sprintf("the master on this machine has the key %s (%s), but the master key cached in %s is %s. "+
			"Every attempt to authenticate fails with \"Invalid master key\"",
			d.fingerprint(key), shown.public.Path, cached.Path, d.fingerprint(cached.Key)),
		a.trustLocalMasterRemedy(key))
}

// isOnlyMaster reports whether master is a daemon that listens where the audited one signs in, and nowhere else.
func (a *auditor) isOnlyMaster(master daemon) bool {
	if master.Role != keydir.Master || !master.Active || master.config.Broken {
		return false
	}
	uplink, err := a.daemon.config.Uplink(a.m)
	if err != nil || len(uplink.Masters) != 1 {
		return false
	}
	target, port := uplink.Masters[0], master.config.Text("ret_port", strconv.Itoa(saltconf.DefaultRequestPort))
	if port != strconv.Itoa(target.Port) {
		return false
	}
	// Beside a master that takes one address, another may listen on the same port.
	if bound := master.config.Text("interface", "0.0.0.0"); bound != "0.0.0.0" && bound != "::" {
		return a.m.AddressOf(target.Host) == a.m.AddressOf(bound)
	}
	return a.m.IsOwnName(target.Host)
}

func (a *auditor) trustLocalMasterRemedy(key *keys.Key) *finding.Remedy {
	m, d := a.m, a.daemon
	if isProvenMasterKey(a.inquiry, key) {
		return d.provenTrustRemedy(m, a.inquiry, inquiry.Files, key)
	}
	return finding.NeedsFingerprint.Remedy(
		finding.Run(m.Nodetrust("repair").Flag("fingerprint", d.fingerprint(key)))).
		WithCaveat(restoreRatherThanTrust)
}

// compareMasterKey holds the cached key against the reports of masters.
func (a *auditor) compareMasterKey(masters []inquiry.Claim) {
	cached := a.daemon.cachedMasterKey(a.m)
	isCached := func(claim inquiry.Claim) bool { return isEvidenceOf(claim.Evidence, cached.Key) }
	if !IsMasterKeyStale(a.daemon.uplinkWith(cached), slices.ContainsFunc(masters, isCached)) {
		return
	}
	a.Findings.Add(finding.SaltMasterKeyChanged, masters[0].Peer.Host,
		fmt.Sprintf("the master has the key %s, but this minion has cached %s in %s. This is based on %s",
			masters[0].Fingerprint, a.daemon.fingerprint(cached.Key), cached.Path, masters[0].Peer),
		// This run may not sign in, so it is for the operator to start one that may.
		masters[0].Peer.Weigh(finding.NeedsPerson.Remedy(finding.Run(a.inquiry.RepairCommand(a.m, inquiry.SignIn))).
			WithCaveat("A report contains only fingerprints, so this authenticates to the master to fetch the "+
				"key itself.")))
}

// compareCachedKey checks the copy of this master's key in a minion's report. A master that signs may change its key.
func (a *storeAuditor) compareCachedKey(minion inquiry.Claim, ownKey *keys.Key) {
	cached := minion.Peer.Of(finding.CachedMasterKey)
	if ownKey == nil || len(cached) == 0 {
		return
	}
	uplink := finding.Uplink{
		MasterKey: cached[0].Fingerprint, FollowsNewKey: a.daemon.config.Flag("master_sign_pubkey", false),
	}
	isOwn := func(e finding.Evidence) bool { return isEvidenceOf(e, ownKey) }
	if IsMasterKeyStale(uplink, slices.ContainsFunc(cached, isOwn)) {
		a.Findings = append(a.Findings,
			StaleMasterKey(minion.ID, minion.ID, uplink.MasterKey, a.daemon.fingerprint(ownKey), minion.Peer))
	}
}

// StaleMasterKey is the finding for a minion that has cached another key than its master's.
// source is the report that one of the two is known from, and host is where the minion runs.
func StaleMasterKey(id, host, cached, current string, source inquiry.Peer) finding.Finding {
	repair := shell.POSIX.Call("nodetrust", "repair").Switch("restart", true).Switch("sign-in", true).
		Flag("fingerprint", current)
	return finding.New(finding.SaltMasterKeyChanged, id,
		fmt.Sprintf("the minion %s has cached the master key %s, but the master's key is %s. This is based on %s",
			id, cached, current, source),
		finding.NeedsPerson.Remedy(finding.Do("trust the master's key").By(repair).On(host)).
			WithCaveat(restoreRatherThanTrust))
}
