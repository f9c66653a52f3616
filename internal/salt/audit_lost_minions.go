package salt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
)

var cacheLayouts = []miniondata.Layout{miniondata.Classic, miniondata.Split}

// cachedMinions returns the minions that the master has served, and has not rejected since.
func (a *storeAuditor) cachedMinions(layout miniondata.Layout) []string {
	cacheDir := a.daemon.config.CacheDir
	if cacheDir == "" {
		return nil
	}
	ids, _ := layout.IDs(a.m, cacheDir) // readHosts reports a cache that cannot be read.
	return slices.DeleteFunc(ids, func(id string) bool {
		return strings.HasSuffix(id, "_master") || a.held[keydir.Rejected].has(id)
	})
}

// cacheLayout is the one that the master last wrote. An upgrade to 3008 leaves the other behind, and never prunes it.
func (a *storeAuditor) cacheLayout() miniondata.Layout {
	if a.ownVersion.AtLeast(3008, 0) && a.m.Exists(miniondata.Split.Dir(a.m, a.daemon.config.CacheDir)) {
		return miniondata.Split
	}
	return miniondata.Classic
}

// seenSince counts the accepted minions that have sent their grains, or returned a job, after a time.
// Either takes a minion that trusts the master. It stops looking once it has found most of them.
func (a *storeAuditor) seenSince(after time.Time) (count int, areMost bool) {
	accepted, cacheDir, seen := a.held[keydir.Accepted], a.daemon.config.CacheDir, map[string]bool{}
	for _, layout := range cacheLayouts {
		for _, id := range a.cachedMinions(layout) {
			if accepted.has(id) && layout.Written(a.m, cacheDir, id).After(after) {
				seen[id] = true
			}
		}
	}
	hasMost := func() bool { return 2*len(seen) > len(accepted) }
	if hasMost() {
		return len(seen), true
	}
	for id := range miniondata.Returns(a.m, cacheDir, after) {
		if accepted.has(id) {
			seen[id] = true
		}
		if hasMost() {
			break
		}
	}
	return len(seen), hasMost()
}

// checkLostMinions finds a master that has data of its minions, and no accepted key for most of them.
// When salt-key deletes a key, it deletes that data too.
func (a *storeAuditor) checkLostMinions() {
	config, dir := a.daemon.config, a.store.Dir(keydir.Accepted)
	if a.m.HasEntries(dir) && a.Findings.Has(finding.Incomplete) ||
		config.Flag("preserve_minion_cache", false) || !a.daemon.isConfigured(a.m) {
		return
	}
	layout := a.cacheLayout()
	cached, cache := a.cachedMinions(layout), layout.Dir(a.m, config.CacheDir)
	accepted := a.held[keydir.Accepted]
	lost := slices.DeleteFunc(slices.Clone(cached), accepted.has)
	if 2*len(lost) <= len(cached) { // A few keys are also removed by hand.
		return
	}
	severity, message := finding.Error, fmt.Sprintf("there is no accepted key in %s, though %s shows that this "+
		"master has served %s. No minion gets a job", dir, cache, text.Count(len(cached), "minion"))
	if len(accepted) > 0 {
		severity, message = finding.Warning, fmt.Sprintf("there is no key in %s for %d of the %d minions that %s "+
			"shows this master to have served. They get no jobs", dir, len(lost), len(cached), cache)
	}
	if a.reportAsSymptom(finding.SaltMinionsLost, dir, message) {
		return
	}
	a.Findings.AddAs(severity, finding.SaltMinionsLost, dir, message, finding.NeedsDecision.Remedy(
		finding.Do("restore that directory from a backup, and the master's key pair too if it was lost with it"),
		finding.Do("if you have no backup, list the keys that the minions send again, and accept each with salt-key "+
			"once you have compared its fingerprint").By(a.pkiCommand("audit").Switch("list", true)),
		finding.Do("if the keys were removed on purpose, move "+cache+" away too")))
}
