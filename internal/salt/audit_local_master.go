package salt

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// compareWithLocalMaster holds the cached key against the master on this machine, if that is the daemon's only one.
func (a *auditor) compareWithLocalMaster(all []daemon) {
	d := a.daemon
	if a.inquiry.IsLive() || d.verifiesSignature() || d.config.Flag("open_mode", false) {
		return
	}
	i := slices.IndexFunc(all, a.isOnlyMaster)
	if i < 0 {
		return
	}
	shown := all[i].shownPair(a.m)
	cached, key := d.cachedMasterKey(a.m), shown.public.Key
	// The master's own audit reports a pair whose halves differ, and then either may be the right one.
	isSound := key != nil && (shown.private.Key == nil || shown.private.Holds(key))
	if !isSound || cached.Key == nil || cached.Holds(key) {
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
