package puppet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
)

// agentRecord is how a CA's record treats the key in an agent's report.
type agentRecord struct {
	nodeRecord
	agent inquiry.Claim
	// ca names the CA in a sentence, and onCA places a step on it.
	ca   string
	onCA func(finding.Step) finding.Step
	// isCAsOwnName means that the CA's own machine has the certname, which must then never be cleaned.
	isCAsOwnName bool
}

// CompareReports returns what keeps an agent out, by its own report and its CA's.
// isListed means that the CA's has its record of every node.
func CompareReports(agent inquiry.Claim, ca inquiry.Peer, isListed bool) (findings finding.List) {
	s := agentRecord{
		nodeRecord: recordOf(ca, agent.ID), agent: agent, ca: "the CA on " + ca.Host,
		onCA: func(step finding.Step) finding.Step { return step.On(ca.Host) },
	}
	s.isComplete, s.isCAsOwnName = isListed, strings.EqualFold(agent.ID, ca.Host)
	s.report(&findings)
	return findings
}

// OtherCA is the finding for an agent that does not trust the CA with that name and fingerprint.
func OtherCA(agent inquiry.Claim, ca, fingerprint string) finding.Finding {
	trust := nodetrustElsewhere("repair").Switch("live", true).Flag("fingerprint", fingerprint)
	return finding.New(finding.PuppetServerUntrusted, agent.ID,
		fmt.Sprintf("according to %s, %s does not trust %s. It trusts a different CA, perhaps an earlier one",
			agent.Peer, agent.ID, ca),
		finding.NeedsDecision.Remedy(
			finding.Do("if the agent should use this CA, make it trust the CA").By(trust).On(agent.Peer.Host)))
}

func (s agentRecord) report(findings *finding.List) {
	id, state, peer := s.agent.ID, s.stateOfKey(s.agent.Fingerprint), s.agent.Peer
	onCA := func(text, action string) *finding.Remedy {
		return finding.NeedsPerson.Remedy(s.onCA(finding.Do(text).By(caCommand(action, id))))
	}
	thenRun := finding.Do("run the agent, and have the CA sign its request").On(peer.Host)
	reportTaken := func(what string) {
		findings.Add(finding.PuppetCertTaken, id,
			fmt.Sprintf("%s has %s for %s with a different key from the one in %s. Either that host was rebuilt, or "+
				"two hosts have the same certname", s.ca, what, id, peer),
			onCA("clean the certname from the CA", "clean").Then(thenRun).
				WithCaveat("Make sure that the report is current and that no other host uses this certname, since "+
					"cleaning it locks that host out."))
	}
	askOnHost := func(text string) finding.Step {
		return finding.Do(text).By(nodetrustElsewhere("doctor").Switch("live", true)).On(peer.Host)
	}
	lookOnHost := finding.NeedsPerson.Remedy(askOnHost("see what that host needs, and do not clean the certname"))
	held := fingerprintsIn(peer, finding.AgentCertificate, id)
	isOthers := state == otherKeySigned
	switch {
	case isOthers && slices.Contains(held, s.signed.fingerprint):
		// The host has that very certificate, and its own report says that the key does not match.
	case s.isCAsOwnName && (isOthers || s.isRevoked):
		findings.Add(finding.PuppetCertTaken, id,
			fmt.Sprintf("%s has no good certificate for the key of %s in %s, and that certname is the CA's own",
				s.ca, id, peer), lookOnHost)
	case isOthers && len(held) > 0: // Puppet Server 8 would revoke both certificates
		findings.Add(finding.PuppetCertTaken, id,
			fmt.Sprintf("%s has a certificate for %s with a different key from the one in %s, which has a "+
				"certificate too. Either the report is out of date, or two hosts have the same certname",
				s.ca, id, peer), lookOnHost)
	case isOthers:
		reportTaken("a certificate")
	case state == keyRevoked:
		findings.Add(finding.PuppetCertRevoked, id,
			fmt.Sprintf("%s has revoked the certificate of %s. According to %s, that host still has the same key",
				s.ca, id, peer),
			finding.NeedsDecision.Remedy(askOnHost("if the host should be let back in, get the steps for that")).
				WithCaveat(mayBeMeant))
	case state == keySigned:
	case state == otherKeyRequested:
		reportTaken("a pending request")
	case state == keyRequested:
		findings.Add(finding.PuppetRequestPending, id,
			fmt.Sprintf("the certificate request of %s is waiting to be signed. It has the fingerprint %s, and the "+
				"same key as in %s",
				id, s.request.fingerprint, peer), onCA("sign the request", "sign"))
	case !s.isComplete:
	case len(held) > 0:
		findings.AddAs(finding.Warning, finding.PuppetCertMissing, id,
			fmt.Sprintf("according to %s, %s has a certificate, but %s has none under that certname. If the "+
				"certificate was cleaned, it is also revoked", peer, id, s.ca),
			finding.NeedsPerson.Remedy(askOnHost("find out whether the server accepts the certificate")))
	case len(fingerprintsIn(peer, finding.AgentRequest, id)) > 0:
		findings.Add(finding.PuppetRequestPending, id,
			fmt.Sprintf("according to %s, %s is waiting for a certificate, but %s has no request from it", peer, id,
				s.ca),
			finding.NeedsPerson.Remedy(finding.Do("send the request again").By(sslElsewhere("submit_request")).
				On(peer.Host)))
	}
}
