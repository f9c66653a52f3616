package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// fingerprintsIn returns what a report gives under one kind, for one id or, if that is empty, for all.
func fingerprintsIn(peer inquiry.Peer, kind finding.EvidenceKind, id string) []string {
	var found []string
	for _, e := range peer.Evidence {
		if e.Kind == kind && (id == "" || e.ID == id) {
			found = append(found, e.Fingerprint)
		}
	}
	return found
}

func entryIn(peer inquiry.Peer, document, key finding.EvidenceKind, id string) (entry recordEntry) {
	documents, keys := fingerprintsIn(peer, document, id), fingerprintsIn(peer, key, id)
	if len(documents) > 0 && len(keys) > 0 {
		entry = recordEntry{documents[0], keys[0]}
	}
	return entry
}

// compareWithCAs holds an agent against the reports of CAs.
func (a *auditor) compareWithCAs() {
	if len(a.inquiry.Peers) == 0 {
		return
	}
	own := a.dir.readCredentials(a.m)
	var strangers []inquiry.Peer
	for _, peer := range a.inquiry.Peers {
		// The first key of a CA's report is the one that signs.
		caKeys := fingerprintsIn(peer, finding.CAKey, "")
		hasItsKey := func(c certificate) bool { return c.keyFingerprint() == caKeys[0] }
		switch {
		case len(caKeys) == 0:
		case slices.ContainsFunc(own.trusted.cas.items, hasItsKey):
			a.judgeRecord(own, a.recordIn(peer, own))
			return
		default:
			strangers = append(strangers, peer)
		}
	}
	if len(own.trusted.cas.items) > 0 && a.localCA == nil {
		for _, peer := range strangers {
			a.reportOtherCA(peer)
		}
	}
}

func (a *auditor) recordIn(peer inquiry.Peer, own credentials) nodeRecord {
	id := a.dir.ID
	record := nodeRecord{
		source:  "by " + peer.String() + ", the CA",
		signed:  entryIn(peer, finding.SignedCertificate, finding.SignedKey, id),
		request: entryIn(peer, finding.WaitingRequest, finding.RequestedKey, id),
	}
	if revoked := entryIn(peer, finding.RevokedCertificate, finding.SignedKey, id); revoked.exists() {
		record.signed, record.isRevoked = revoked, true
		record.revokesOwn = len(own.certs) > 0 && own.certs[0].fingerprint() == revoked.fingerprint
	}
	return record
}

// reportOtherCA is for the report of a CA that the agent does not trust. It may be some other fleet's.
func (a *auditor) reportOtherCA(peer inquiry.Peer) {
	path := a.setting("localcacert")
	isPeer := func(route puppetconf.Route) bool { return inquiry.IsSameHost(route.Host, peer.Host) }
	message := fmt.Sprintf("%s shows a CA that is not in %s", peer, path)
	command := a.inquiry.RepairCommand(a.m, inquiry.Live)
	if slices.ContainsFunc(a.dir.config.Routes(puppetconf.CA), isPeer) {
		a.Findings.Error(finding.PuppetServerUntrusted, path,
			message+", so the agent's CA was made anew, and the agent does not trust its server",
			finding.Automatic(command))
		return
	}
	a.Findings.Warn(finding.PuppetServerUntrusted, path, message+". The agent's settings name another host as its CA",
		finding.NeedsDecision.Remedy(finding.Do("if both names are one machine, trust its new CA").By(command)))
}

// compareWithAgents holds what a CA has signed, and what waits, against the reports of agents.
func (a *auditor) compareWithAgents(own chain) {
	if len(own.cas.items) == 0 {
		return
	}
	for _, claim := range a.inquiry.Claims(finding.AgentKey) {
		trusted := fingerprintsIn(claim.Peer, finding.TrustedCAKey, "")
		switch {
		case !isCertname(claim.ID):
		case len(trusted) > 0 && !slices.Contains(trusted, own.cas.items[0].keyFingerprint()):
			trust := nodetrustElsewhere("repair").Switch("live", true).
				Flag("fingerprint", own.cas.items[0].bareFingerprint())
			a.Findings.Error(finding.PuppetServerUntrusted, claim.ID,
				fmt.Sprintf("by %s, %s trusts another CA than this one", claim.Peer, claim.ID),
				finding.NeedsDecision.Remedy(
					finding.Do("if it is to use this CA, trust this one").By(trust).On(claim.Peer.Host)))
		default:
			a.compareWithAgent(own, claim)
		}
	}
}

// isCertname reports whether a name from a report can be that of a file in the CA's directories.
func isCertname(name string) bool {
	isForbidden := func(r rune) bool { return r <= ' ' || r > '~' || r == '/' || r == '\\' }
	return name != "" && len(name) < 250 && !slices.ContainsFunc([]rune(name), isForbidden)
}

func (a *auditor) compareWithAgent(own chain, claim inquiry.Claim) {
	id, d := claim.ID, a.dir
	signed := readBundle(a.m, a.m.Join(a.setting("signeddir"), id+".pem"), parseCertificates).items
	request := entryOf(keydir.Read(a.m, a.m.Join(a.setting("csrdir"), id+".pem")))
	here := func(need finding.Need, text, action string) *finding.Remedy {
		return need.Remedy(d.onItsHost(a.m, finding.Do(text).By(caCommand(action, id))))
	}
	thenRun := finding.Do("run the agent, and then sign its request here").On(claim.Peer.Host)
	reportTaken := func(what string) {
		a.Findings.Error(finding.PuppetCertTaken, id,
			fmt.Sprintf("this CA holds %s for %s with another key than the one in %s. "+
				"Either that host was rebuilt, or two hosts have the same name", what, id, claim.Peer),
			here(finding.NeedsPerson, "clean the name from the CA", "clean").Then(thenRun).
				WithCaveat("Make sure that the report is current and that no other host uses this name, "+
					"since cleaning it locks that host out."))
	}
	switch {
	case len(signed) > 0 && signed[0].keyFingerprint() != claim.Fingerprint:
		reportTaken("a certificate")
	case len(signed) > 0 && own.isRevoked(signed[0]):
		a.Findings.Error(finding.PuppetCertRevoked, id,
			fmt.Sprintf("this CA has revoked the certificate of %s, and by %s, that host still has the same key",
				id, claim.Peer),
			here(finding.NeedsDecision, "if it is to come back, clean the name from the CA", "clean").
				Then(finding.Do("remove its key and certificate").By(puppetSSL(a.m, "clean")).On(claim.Peer.Host),
					thenRun).
				WithCaveat(mayBeMeant))
	case len(signed) > 0:
	case request.exists() && request.key != claim.Fingerprint:
		reportTaken("a waiting request")
	case request.exists():
		a.Findings.Error(finding.PuppetRequestPending, id,
			fmt.Sprintf("the request of %s waits to be signed. It has the fingerprint %s, and the same key as in %s",
				id, request.fingerprint, claim.Peer), here(finding.NeedsPerson, "sign it", "sign"))
	case len(fingerprintsIn(claim.Peer, finding.AgentCertificate, id)) > 0:
		a.Findings.Warn(finding.PuppetCertMissing, id,
			fmt.Sprintf("by %s, %s has a certificate, but this CA keeps none under that name. "+
				"If it was cleaned, it is revoked too", claim.Peer, id),
			finding.NeedsPerson.Remedy(finding.Do("find out whether the server takes it").
				By(nodetrustElsewhere("doctor").Switch("live", true)).On(claim.Peer.Host)))
	case len(fingerprintsIn(claim.Peer, finding.AgentRequest, id)) > 0:
		a.Findings.Error(finding.PuppetRequestPending, id,
			fmt.Sprintf("by %s, %s waits for a certificate, but this CA has no request from it", claim.Peer, id),
			finding.NeedsPerson.Remedy(
				finding.Do("send the request again").By(puppetSSL(a.m, "submit_request")).On(claim.Peer.Host)))
	}
}
