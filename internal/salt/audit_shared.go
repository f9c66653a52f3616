package salt

import (
	"fmt"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// eachSharedKey visits each key that the lists have had before under another id, with the first such id.
func eachSharedKey(all []heldKeys, visit func(firstID string, later heldKey)) {
	count := 0
	for _, held := range all {
		count += len(held)
	}
	firstID := make(map[keyDigest]string, count)
	for _, held := range all {
		for _, key := range held {
			if first, seen := firstID[key.digest]; !seen {
				firstID[key.digest] = key.ID
			} else if first != key.ID && key.digest != (keyDigest{}) {
				visit(first, key)
			}
		}
	}
}

// checkSharedKeys finds one key under several ids, as a renamed minion and the clones of an image have.
func (a *storeAuditor) checkSharedKeys(hosts hostsByID) {
	accepted, pending := a.held[keydir.Accepted], a.held[keydir.Pending]
	laterIDs := map[string][]string{}
	eachSharedKey([]heldKeys{accepted, pending}, func(firstID string, later heldKey) {
		laterIDs[firstID] = append(laterIDs[firstID], later.ID)
	})
	proxyKeys := sync.OnceValue(a.localProxyKeys)
	for first, later := range laterIDs {
		switch ids := slices.Compact(slices.Sorted(slices.Values(append(later, first)))); {
		case hosts.areProxies(ids) || a.holdsAnyOf(ids[0], proxyKeys()):
			// All the proxy minions of one machine have one pair.
		case len(later) == 1 && accepted.has(first) && !accepted.has(later[0]):
			a.reportRename(first, later[0])
		default:
			a.reportSharedKey(ids)
		}
	}
}

// localProxyKeys returns the keys of the proxy minions that run on the master itself.
func (a *storeAuditor) localProxyKeys() (found []*keys.Key) {
	proxies, _ := proxyDaemons(a.m, a.options.ConfigDir) // Their own audit reports what cannot be read.
	for _, proxy := range proxies {
		found = append(found, proxy.ownPair(a.m).presented())
	}
	return found
}

// holdsAnyOf reports whether one of the keys is accepted or pending under an id.
func (a *storeAuditor) holdsAnyOf(id string, wanted []*keys.Key) bool {
	return slices.ContainsFunc(wanted, func(key *keys.Key) bool {
		return a.store.Read(keydir.Accepted, id).Holds(key) || a.store.Read(keydir.Pending, id).Holds(key)
	})
}

// checkMachineIDs finds clones that have made keys of their own, but have kept the image's machine id.
func (a *storeAuditor) checkMachineIDs(hosts hostsByID) {
	sharers := map[string]heldKeys{}
	for _, key := range a.held[keydir.Accepted] {
		if host := hosts[key.ID]; host.machineID != "" && !host.isProxy {
			sharers[host.machineID] = append(sharers[host.machineID], key)
		}
	}
	for machineID, held := range sharers {
		// Ids that have one key as well are reported for that.
		if !slices.ContainsFunc(held, func(key heldKey) bool { return key.digest != held[0].digest }) {
			continue
		}
		ids := held.ids()
		a.Findings.Add(finding.SaltMachineIDShared, ids[0],
			fmt.Sprintf("the minions %s last reported the same machine_id grain, %s. "+
				"Salt tells them apart, but Uyuni and SUSE Manager treat them as one machine", text.Join(ids),
				machineID),
			finding.NeedsDecision.Remedy(
				finding.Do("if they are clones of one image, give all but one a new /etc/machine-id, "+
					"and restart their minions"),
				finding.Do("if one id is left over from a machine that was renamed, delete its key with salt-key")))
	}
}

func (a *storeAuditor) reportRename(oldID, newID string) {
	a.Findings.Add(finding.SaltIDRenamed, newID,
		fmt.Sprintf("the pending minion %s has the same key as the accepted minion %s. "+
			"Most likely the minion was renamed, but it could also be a clone", newID, oldID),
		finding.NeedsDecision.Remedy(
			finding.Do("check whether the old id still answers").By(a.daemon.pingCommand(a.m, oldID)),
			finding.Do("if it does not answer, the minion can keep its key. Either give it the old id again, in its "+
				"id setting or else in minion_id, or accept the new id with salt-key, and delete the old id "+
				"once the new one answers"),
		).Then(finding.Do("if the old id answered, this host is a clone. Give it a key of its own, and follow the "+
			"steps that this prints").By(newKeyCommand(shell.POSIX)).On(newID)))
}

func (a *storeAuditor) reportSharedKey(ids []string) {
	a.Findings.Add(finding.SaltKeyShared, ids[0],
		fmt.Sprintf("the same key is used by %d minion ids: %s. Either they are clones of one image, and each can "+
			"impersonate the others, or a minion was renamed and its old id was never deleted", len(ids),
			text.Join(ids)),
		finding.NeedsDecision.Remedy(finding.Do("ping each of the ids, starting with this one. "+
			"An id that does not answer is probably a leftover").
			By(a.daemon.pingCommand(a.m, ids[0]))).Then(
			finding.Do("if several ids answer, they are clones, so give each a new key, starting with this one").
				By(rotateMinionCommand(ids[0]))))
}
