package salt

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// recordKinds are the kinds of evidence that a master gives for the keys in each state.
var recordKinds = map[keydir.State]finding.EvidenceKind{
	keydir.Accepted: finding.AcceptedKey, keydir.Pending: finding.PendingKey,
	keydir.Rejected: finding.RejectedKey, keydir.Denied: finding.DeniedKey,
}

// oddTextDigest tells one text of a key from another. It is empty for the text that Salt itself writes.
func oddTextDigest(sent string, key *keys.Key) string {
	if strings.TrimSuffix(sent, "\n") == strings.TrimSuffix(string(key.PublicPEM()), "\n") {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(sent)))
}

func names(evidence finding.Evidence, key *keys.Key) bool {
	pin, err := keys.ParsePin(evidence.Fingerprint)
	return err == nil && key != nil && pin.Matches(key)
}

// proofOf says who vouches for a key: the operator, or one of the claims. It is empty if nobody does.
func (a *auditor) proofOf(key *keys.Key, claims []inquiry.Claim) string {
	for _, claim := range claims {
		if names(claim.Evidence, key) {
			return claim.Peer.String()
		}
	}
	isOfKey := func(given inquiry.Fingerprint) bool { return key != nil && given.Matches(key) }
	if slices.ContainsFunc(a.inquiry.Fingerprints, isOfKey) {
		return "the fingerprint that you gave"
	}
	return ""
}

// chooseByProof is the remedy for an id under which a master holds two keys, if proof settles which is the minion's.
func (a *storeAuditor) chooseByProof(id string, held, sent keydir.File) (*finding.Remedy, bool) {
	claims := a.inquiry.ClaimsAbout(finding.MinionKey, id)
	forHeld, forSent := a.proofOf(held.Key, claims), a.proofOf(sent.Key, claims)
	isOfSent := func(claim inquiry.Claim) bool { return names(claim.Evidence, sent.Key) }
	accept := func(key *keys.Key, why string) (*finding.Remedy, bool) {
		return finding.Automatic(a.reconcileCommand(id, a.daemon.fingerprint(key), "")).
			WithCaveat(why).Doing(a.acceptOp(id, key, "")), true
	}
	switch {
	case a.held[keydir.Rejected].has(id) || !a.held[keydir.Accepted].has(id):
		return nil, false // to let in a minion that was never accepted is to enrol it
	case forHeld != "" && forSent != "" && !held.Holds(sent.Key):
		return finding.Decide("give one of the two machines its own minion id. The fingerprints or reports that you " +
			"gave match both keys, so two machines use this id"), true
	case forHeld != "":
		return accept(held.Key,
			"According to "+forHeld+", the minion has the accepted key, so only the other key is removed.")
	case forSent != "" && !slices.ContainsFunc(claims, isOfSent) && a.isUnderAnotherID(sent.Key, id):
		// Anyone can send a public key under any id, and a fingerprint does not say which id is meant.
		return finding.NeedsDecision.Remedy(
			finding.Do("this key was sent under several minion ids. Accept it only if it belongs to this one").
				By(a.reconcileCommand(id, a.daemon.fingerprint(sent.Key), ""))), true
	case forSent != "":
		replace, _ := accept(sent.Key, "According to "+forSent+", the minion has the new key, so this accepts it.")
		return a.unlessItAnswers(id, replace), true
	}
	return nil, false
}

func (a *storeAuditor) isUnderAnotherID(key *keys.Key, id string) bool {
	digest := digestOf(key)
	isAnothers := func(other heldKey) bool {
		return other.digest == digest && other.ID != id && !machine.IsScratch(other.ID)
	}
	for _, held := range a.held {
		if slices.ContainsFunc(held, isAnothers) {
			return true
		}
	}
	return false
}

// chooseTextByProof is the remedy for one key in two texts, if the minion's report shows which it sends now.
func (a *storeAuditor) chooseTextByProof(id string, held, sent keydir.File) (*finding.Remedy, bool) {
	claims := a.inquiry.ClaimsAbout(finding.MinionKey, id)
	disagrees := func(claim inquiry.Claim) bool {
		return claim.Text != claims[0].Text || !names(claim.Evidence, held.Key)
	}
	if len(claims) == 0 || slices.ContainsFunc(claims, disagrees) || a.held[keydir.Rejected].has(id) {
		return nil, false
	}
	keep := keydir.Accepted
	switch claims[0].Text {
	case oddTextDigest(string(held.Data), held.Key):
	case oddTextDigest(string(sent.Data), sent.Key):
		keep = keydir.Denied
		if checkLoads(sent, keep, id, a.masterVersion) != nil {
			return nil, false
		}
	default:
		return nil, false
	}
	return finding.Automatic(a.reconcileCommand(id, a.daemon.fingerprint(held.Key), keep)).
		WithCaveat(fmt.Sprintf("According to %s, the minion sends its key formatted as in the %s key file.",
			claims[0].Peer, keep)).
		Doing(a.acceptOp(id, held.Key, keep)), true
}

// settleSplits gives a minion with two keys the remedy that keeps the one which its master is proven to accept.
func (a *auditor) settleSplits(daemons []daemon) {
	claims := a.inquiry.ClaimsAbout(finding.AcceptedKey, a.daemon.ID)
	var proven *keys.Key
	var minionDirs []string
	for _, d := range daemons {
		if d.Role != keydir.Minion {
			continue
		}
		minionDirs = append(minionDirs, d.Path)
		if private := d.ownPair(a.m).private; private.IsPrivate() && a.proofOf(private.Key, claims) != "" {
			if proven != nil && !proven.Same(private.Key) {
				return
			}
			proven = private.Key
		}
	}
	if proven == nil {
		return
	}
	remedy := finding.Automatic(a.m.Nodetrust("pki", "reconcile").Flag("fingerprint", a.daemon.fingerprint(proven))).
		WithCaveat("According to " + a.proofOf(proven, claims) + ", the master has accepted this key.").
		Doing(a.activateOp(proven))
	for i, f := range a.Findings {
		if f.ID == finding.SaltSplit && slices.Contains(minionDirs, f.Subject) {
			a.Findings[i] = f.WithRemedy(remedy)
		}
	}
}
