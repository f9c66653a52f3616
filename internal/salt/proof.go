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

// nonstandardTextDigest tells one text of a key from another. It is empty for the text that Salt itself writes.
func nonstandardTextDigest(sent string, key *keys.Key) string {
	if strings.TrimSuffix(sent, "\n") == strings.TrimSuffix(string(key.PublicPEM()), "\n") {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(sent)))
}

func isEvidenceOf(evidence finding.Evidence, key *keys.Key) bool {
	pin, err := keys.ParsePin(evidence.Fingerprint)
	return err == nil && key != nil && pin.Matches(key)
}

// proof is what the operator and the other machines' reports say of a key under one kind of evidence and one id.
type proof struct {
	inquiry.Inquiry
	kind finding.EvidenceKind
	id   string
}

func (a *auditor) proofAbout(kind finding.EvidenceKind, id string) proof {
	return proof{a.inquiry, kind, id}
}

// proofAboutMinion leaves out the reports of all other minions.
func (a *storeAuditor) proofAboutMinion(id string) proof {
	p := a.proofAbout(finding.MinionKey, id)
	p.Peers = a.reportsOf[id]
	return p
}

func (p proof) claims() []inquiry.Claim { return p.ClaimsAbout(p.kind, p.id) }

// isGiven reports whether the operator has typed the fingerprint of a key, which may be nil.
func isGiven(q inquiry.Inquiry, key *keys.Key) bool {
	return key != nil && slices.ContainsFunc(q.Fingerprints, func(f inquiry.Fingerprint) bool { return f.Matches(key) })
}

// whoVouchesFor says who vouches for a key, which may be nil. It is empty if nobody does.
func (p proof) whoVouchesFor(key *keys.Key) string {
	if isGiven(p.Inquiry, key) {
		return "the fingerprint that you gave"
	}
	for _, claim := range p.claims() {
		if isEvidenceOf(claim.Evidence, key) {
			return claim.Peer.String()
		}
	}
	return ""
}

// remedy is the automatic remedy for a key that has a witness, or a decision if that is a stale report.
// effect is what follows from the proof, as a clause.
func (p proof) remedy(key *keys.Key, cure *finding.Remedy, effect string) *finding.Remedy {
	remedy := cure.WithCaveat("According to " + p.whoVouchesFor(key) + ", " + effect + ".")
	return p.Weigh(remedy, func(q inquiry.Inquiry) bool { return proof{q, p.kind, p.id}.whoVouchesFor(key) != "" })
}

// chooseByProof is the remedy for an id under which a master holds two keys, if proof settles which is the minion's.
func (a *storeAuditor) chooseByProof(id string, held, sent keydir.File) (*finding.Remedy, bool) {
	proof := a.proofAboutMinion(id)
	forHeld, forSent := proof.whoVouchesFor(held.Key), proof.whoVouchesFor(sent.Key)
	isOfSent := func(claim inquiry.Claim) bool { return isEvidenceOf(claim.Evidence, sent.Key) }
	accept := func(key *keys.Key, effect string) (*finding.Remedy, bool) {
		return proof.remedy(key, finding.Automatic(a.accepting(id, key, "")), effect), true
	}
	switch {
	case a.held[keydir.Rejected].has(id) || !a.held[keydir.Accepted].has(id):
		return nil, false // to let in a minion that was never accepted is to enrol it
	case forHeld != "" && forSent != "" && !held.Holds(sent.Key):
		return finding.Decide("give one of the two machines its own minion id. The fingerprints or reports that you " +
			"gave match both keys, so two machines use this id"), true
	case forHeld != "":
		return accept(held.Key, "the minion has the accepted key, so only the other key is removed")
	case forSent != "" && !slices.ContainsFunc(proof.claims(), isOfSent) && a.isUnderSeveralIDs(sent.Key):
		// Anyone can send a public key under any id, and a fingerprint does not say which id is meant.
		return finding.NeedsDecision.Remedy(
			finding.Do("this key was sent under several minion ids. Accept it only if it belongs to this one").
				By(a.reconcileCommand(id, a.daemon.fingerprint(sent.Key), ""))), true
	case forSent != "" && a.m.IsMounted():
		return accept(sent.Key, "the minion has the new key, so this accepts it")
	case forSent != "":
		return accept(sent.Key,
			"the minion has the new key, so this accepts it, unless a minion with the accepted key answers a ping")
	}
	return nil, false
}

func (a *storeAuditor) isUnderSeveralIDs(key *keys.Key) bool {
	if a.sharedKeys == nil {
		a.sharedKeys = a.findSharedKeys()
	}
	return a.sharedKeys[digestOf(key)]
}

func (a *storeAuditor) findSharedKeys() map[keyDigest]bool {
	var all []heldKeys
	isScratch := func(key heldKey) bool { return machine.IsScratch(key.ID) }
	for _, held := range a.held {
		all = append(all, slices.DeleteFunc(slices.Clone(held), isScratch))
	}
	shared := map[keyDigest]bool{}
	eachSharedKey(all, func(_ string, later heldKey) { shared[later.digest] = true })
	return shared
}

// chooseTextByProof is the remedy for one key in two texts, if the minion's report shows which it sends now.
func (a *storeAuditor) chooseTextByProof(id string, held, sent keydir.File) (*finding.Remedy, bool) {
	proof := a.proofAboutMinion(id)
	claims := proof.claims()
	disagrees := func(claim inquiry.Claim) bool {
		return claim.Text != claims[0].Text || !isEvidenceOf(claim.Evidence, held.Key)
	}
	if len(claims) == 0 || slices.ContainsFunc(claims, disagrees) || a.held[keydir.Rejected].has(id) {
		return nil, false
	}
	keep := keydir.Accepted
	switch claims[0].Text {
	case nonstandardTextDigest(string(held.Data), held.Key):
	case nonstandardTextDigest(string(sent.Data), sent.Key):
		keep = keydir.Denied
		if checkLoads(sent, keep, id, a.masterVersion) != nil {
			return nil, false
		}
	default:
		return nil, false
	}
	remedy := finding.Automatic(a.accepting(id, held.Key, keep)).
		WithCaveat(fmt.Sprintf("According to %s, the minion sends its key formatted as in the %s key file.",
			claims[0].Peer, keep))
	hasClaim := func(q inquiry.Inquiry) bool { return len(q.ClaimsAbout(finding.MinionKey, id)) > 0 }
	return proof.Weigh(remedy, hasClaim), true
}

// settleSplits gives a minion with two keys the remedy that keeps the one which its master is proven to accept.
func (a *auditor) settleSplits(daemons []daemon) {
	proof := a.proofAbout(finding.AcceptedKey, a.daemon.ID)
	var proven *keys.Key
	var minionDirs []string
	for _, d := range daemons {
		if d.Role != keydir.Minion {
			continue
		}
		minionDirs = append(minionDirs, d.Path)
		if private := d.ownPair(a.m).private; private.IsPrivate() && proof.whoVouchesFor(private.Key) != "" {
			if proven != nil && !proven.Same(private.Key) {
				return
			}
			proven = private.Key
		}
	}
	if proven == nil {
		return
	}
	remedy := proof.remedy(proven, finding.Automatic(a.activating(proven)), "the master has accepted this key")
	for i, f := range a.Findings {
		if f.ID == finding.SaltSplit && slices.Contains(minionDirs, f.Subject) {
			a.Findings[i] = f.WithRemedy(remedy)
		}
	}
}
