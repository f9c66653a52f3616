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

// recordOf is what a CA's report gives under one certname.
func recordOf(ca inquiry.Peer, id string) nodeRecord {
	record := nodeRecord{
		source:  "according to " + ca.String() + ", the CA",
		signed:  entryIn(ca, finding.SignedCertificate, finding.SignedKey, id),
		request: entryIn(ca, finding.WaitingRequest, finding.RequestedKey, id),
	}
	if revoked := entryIn(ca, finding.RevokedCertificate, finding.SignedKey, id); revoked.exists() {
		record.signed, record.isRevoked = revoked, true
	}
	return record
}

func (a *auditor) recordIn(peer inquiry.Peer, own credentials) nodeRecord {
	record := recordOf(peer, a.dir.ID)
	record.revokesOwn = record.isRevoked && len(own.certs) > 0 &&
		own.certs[0].fingerprint() == record.signed.fingerprint
	return record
}

// reportOtherCA is for the report of a CA that the agent does not trust. It may be some other fleet's.
func (a *auditor) reportOtherCA(peer inquiry.Peer) {
	path := a.setting("localcacert")
	isPeer := func(route puppetconf.Route) bool { return inquiry.IsSameHost(route.Host, peer.Host) }
	message := fmt.Sprintf("%s shows a CA that is not in %s", peer, path)
	command := a.inquiry.RepairCommand(a.m, inquiry.Live)
	if slices.ContainsFunc(a.dir.config.Routes(puppetconf.CA), isPeer) {
		a.Findings.Add(finding.PuppetServerUntrusted, path,
			message+". So the agent's CA was rebuilt, and the agent does not trust its server",
			peer.Weigh(finding.InAnotherRun(command)))
		return
	}
	a.Findings.AddAs(finding.Warning, finding.PuppetServerUntrusted, path,
		message+". The agent's puppet.conf names a different host as its CA",
		finding.NeedsDecision.Remedy(finding.Do("if both names belong to the same machine, trust its new "+
			"CA").By(command)))
}

// compareWithAgents holds what a CA has signed, and what waits, against the reports of agents.
func (a *auditor) compareWithAgents(own chain) {
	if len(own.cas.items) == 0 {
		return
	}
	ownKey, ownFingerprint := own.cas.items[0].keyFingerprint(), own.cas.items[0].bareFingerprint()
	for _, claim := range a.inquiry.Claims(finding.AgentKey) {
		trusted := fingerprintsIn(claim.Peer, finding.TrustedCAKey, "")
		switch {
		case !isCertname(claim.ID):
		case len(trusted) > 0 && !slices.Contains(trusted, ownKey):
			a.Findings = append(a.Findings, OtherCA(claim, "this CA", ownFingerprint))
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
	s := agentRecord{
		agent: claim, ca: "this CA", onCA: func(step finding.Step) finding.Step { return a.dir.onItsHost(a.m, step) },
	}
	s.request, s.isComplete = entryOf(keydir.Read(a.m, a.m.Join(a.setting("csrdir"), claim.ID+".pem"))), true
	s.isCAsOwnName = claim.ID == a.dir.ID
	if signed := readBundle(a.m, a.dir.signedPath(a.m, claim.ID), parseCertificates).items; len(signed) > 0 {
		s.signed = recordEntry{signed[0].fingerprint(), signed[0].keyFingerprint()}
		s.isRevoked = own.isRevoked(signed[0])
	}
	s.report(&a.Findings)
}
