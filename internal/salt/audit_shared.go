package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/internal/text"
)

// checkSharedKeys finds one key under several ids, as a renamed minion and the clones of an image have.
func (a *storeAuditor) checkSharedKeys() {
	accepted, pending := a.held[keydir.Accepted], a.held[keydir.Pending]
	firstID := make(map[keyDigest]string, len(accepted)+len(pending))
	laterIDs := map[string][]string{}
	for _, held := range []heldKeys{accepted, pending} {
		for _, key := range held {
			if first, seen := firstID[key.digest]; !seen {
				firstID[key.digest] = key.ID
			} else if first != key.ID && key.digest != (keyDigest{}) {
				laterIDs[first] = append(laterIDs[first], key.ID)
			}
		}
	}
	for first, later := range laterIDs {
		if len(later) == 1 && accepted.has(first) && !accepted.has(later[0]) {
			a.reportRename(first, later[0])
		} else {
			a.reportSharedKey(slices.Compact(slices.Sorted(slices.Values(append(later, first)))))
		}
	}
}

func (a *storeAuditor) reportRename(oldID, newID string) {
	a.Findings.Warn(finding.SaltIDRenamed, newID,
		fmt.Sprintf("the pending id %s has the key that is accepted as %s. "+
			"Most likely the minion was renamed; it could also be a clone of that minion", newID, oldID),
		finding.NeedsDecision.Remedy(finding.Do("ping the old id").By(a.pingCommand(oldID))).Then(
			finding.Do("if it answers, the new id is a clone and needs a key of its own"),
			finding.Do("if it does not, keep the key: either put the old id back in minion_id, "+
				"or accept the new id with salt-key"),
		))
}

func (a *storeAuditor) reportSharedKey(ids []string) {
	preview := shell.POSIX.Call("nodetrust", "pki", "reset").Flag("tool", string(finding.Salt)).Switch("check", true)
	a.Findings.Warn(finding.SaltKeyShared, ids[0],
		fmt.Sprintf("%d ids have one key: %s. Either they are clones of one image, and each can pass for the others, "+
			"or a minion was renamed and its old id was left behind", len(ids), text.Join(ids)),
		finding.NeedsDecision.Remedy(finding.Do("ping each id, since one that stays silent is only left over").
			By(a.pingCommand(ids[0]))).Then(
			finding.Do("ids that answer are clones, and all but one need a new key. On a clone, "+
				"this shows what would go").
				By(preview)))
}

// pingCommand asks whether the minion that is accepted under an id still answers.
func (a *storeAuditor) pingCommand(id string) shell.Call {
	return a.m.Shell().Call("salt").Args(glob.Literal(id), "test.ping")
}
