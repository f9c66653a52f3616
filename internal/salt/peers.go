package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// masterRecords is how a master's records treat the key that a minion sends.
type masterRecords struct {
	id string
	// master is empty if that is this machine.
	master string
	// source names the report that one side is known from.
	source inquiry.Peer
	// fingerprint is the minion's, and holds says for each state that has a key whether it is that one.
	fingerprint string
	holds       map[keydir.State]bool
}

// recordsIn reads a master's records of one id. isOwn tells the minion's key from any other.
func recordsIn(master inquiry.Peer, id string, isOwn func(finding.Evidence) bool) masterRecords {
	s := masterRecords{id: id, master: master.Host, source: master, holds: map[keydir.State]bool{}}
	for state, kind := range recordKinds {
		for _, record := range master.Of(kind) {
			if record.ID == id {
				s.holds[state] = isOwn(record)
			}
		}
	}
	return s
}

// CompareReports returns what keeps a minion out, by its own report and its master's.
func CompareReports(minion finding.Uplink, master inquiry.Peer) (findings finding.List) {
	s := recordsIn(master, minion.ID, func(record finding.Evidence) bool { return record.Fingerprint == minion.Key })
	s.fingerprint = minion.Key
	s.report(&findings)
	return findings
}

// report adds what keeps the minion out, in the order in which a master looks.
func (s masterRecords) report(findings *finding.List) {
	isAccepted, hasAccepted := s.holds[keydir.Accepted]
	isPending, hasPending := s.holds[keydir.Pending]
	_, hasRejected := s.holds[keydir.Rejected]
	saltKey := func(text, action string) finding.Step {
		return finding.Do(text).By(shell.POSIX.Call("salt-key").Flag(action, glob.Literal(s.id))).On(s.master)
	}
	by := ". This is based on " + s.source.String()
	switch {
	case hasRejected:
		lift := saltKey("if that was a mistake, delete the key, so that the minion can send it again", "delete")
		if hasAccepted { // salt-key would delete the accepted key too.
			lift = finding.Do("if that was a mistake, see how to remove only the rejected key").
				By(shell.POSIX.Call("nodetrust", "pki", "audit")).On(s.master)
		}
		findings.Add(finding.SaltSignInRefused, s.id,
			"someone has rejected the minion id "+s.id+" on the master, so the minion cannot authenticate"+by,
			finding.NeedsDecision.Remedy(lift))
	case hasAccepted && !isAccepted:
		repair := shell.POSIX.Call("nodetrust", "repair").Switch("live", true).Flag("fingerprint", s.fingerprint)
		findings.Add(finding.SaltDeniedOtherKey, s.id,
			fmt.Sprintf("the minion %s has the key %s, but the master has accepted a different key. "+
				"Either the minion was rebuilt, or another machine uses the same minion id%s", s.id, s.fingerprint, by),
			finding.NeedsPerson.Remedy(
				finding.Do("if the minion was rebuilt, start it, so that it sends its key to the master"),
				finding.Do("accept the minion's new key").By(repair).On(s.master)))
	case !hasAccepted && isPending:
		findings.Add(finding.SaltSignInPending, s.id,
			"the key of "+s.id+" is pending on the master, so the minion gets no jobs until someone accepts it"+by,
			finding.NeedsPerson.Remedy(saltKey("accept the key", "accept")))
	case !hasAccepted && hasPending:
		findings.Add(finding.SaltSignInRefused, s.id,
			"a different key is pending under the minion id "+s.id+", so the master denies the minion's own key"+by,
			finding.NeedsDecision.Remedy(saltKey("unless another machine should have this minion id, delete the "+
				"pending key",
				"delete")))
	}
}

// compareWithMinions holds this master's records against the reports of its minions.
func (a *storeAuditor) compareWithMinions(ownKey *keys.Key) {
	for _, claim := range a.inquiry.Claims(finding.MinionKey) {
		if checkFileName("id", claim.ID) != nil {
			continue // no file can bear that name, so the master has no record of it
		}
		s := masterRecords{
			id: claim.ID, source: claim.Peer, fingerprint: claim.Fingerprint, holds: map[keydir.State]bool{},
		}
		for _, state := range keystore.States {
			if a.held[state].has(claim.ID) {
				s.holds[state] = isEvidenceOf(claim.Evidence, a.store.Read(state, claim.ID).Key)
			}
		}
		switch isAccepted := s.holds[keydir.Accepted]; {
		case len(s.holds) == 0:
			a.Findings.Add(finding.KeyNote, claim.ID,
				"this master has no key for "+claim.ID+", the minion in "+claim.Peer.String(), nil)
			continue
		case isAccepted && claim.Text != "" && !a.held[keydir.Denied].has(claim.ID):
			a.Findings.Add(finding.KeyNote, claim.ID, "the master has accepted the key in "+claim.Peer.String()+
				", but the minion's public key file is not in Salt's standard format. "+
				"For details, run `nodetrust doctor` on that minion", nil)
		case s.holds[keydir.Denied] && a.held[keydir.Accepted].has(claim.ID):
			// explainDenial has said it, with the remedy that this report proves.
		default:
			s.report(&a.Findings)
		}
		a.compareCachedKey(claim, ownKey)
	}
}

// compareWithMasters holds this minion's keys against the reports of its masters.
func (a *auditor) compareWithMasters(own keydir.File, hostsMaster bool) {
	d := a.daemon
	var masters []inquiry.Claim
	for _, claim := range a.inquiry.Claims(finding.MasterKey) {
		s := recordsIn(claim.Peer, d.ID, func(record finding.Evidence) bool { return isEvidenceOf(record, own.Key) })
		// On a master, another master's report may well be that of a syndic below it.
		if hostsMaster && len(s.holds) == 0 && !inquiry.IsSameHost(d.masterName(), claim.Peer.Host) {
			continue
		}
		masters = append(masters, claim)
		// A sign-in is newer than any report, and with two keys here the question is which one to send.
		if own.Key != nil && a.inquiry.Asked != inquiry.SignIn && !a.Findings.Has(finding.SaltSplit) {
			s.fingerprint = d.fingerprint(own.Key)
			s.report(&a.Findings)
		}
	}
	if len(masters) > 0 && !a.inquiry.IsLive() {
		a.compareMasterKey(masters)
	}
}
