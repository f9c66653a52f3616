package puppet

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// standing is how a CA's record treats the key in an agent's report.
type standing struct {
	nodeRecord
	agent inquiry.Claim
	// ca names the CA in a sentence, and onCA places a step on it.
	ca   string
	onCA func(finding.Step) finding.Step
}

// CompareReports returns what keeps an agent out, by its own report and its CA's.
// isListed means that the CA's has its record of every node.
func CompareReports(agent inquiry.Claim, ca inquiry.Peer, isListed bool) (findings finding.List) {
	s := standing{
		nodeRecord: recordOf(ca, agent.ID), agent: agent, ca: "the CA on " + ca.Host,
		onCA: func(step finding.Step) finding.Step { return step.On(ca.Host) },
	}
	s.isComplete = isListed
	s.report(&findings)
	return findings
}

// OtherCA is the finding for an agent that does not trust the CA with that name and fingerprint.
func OtherCA(agent inquiry.Claim, ca, fingerprint string) finding.Finding {
	trust := nodetrustElsewhere("repair").Switch("live", true).Flag("fingerprint", fingerprint)
	return finding.New(finding.Error, finding.PuppetServerUntrusted, agent.ID,
		fmt.Sprintf("by %s, %s trusts another CA than %s, such as an earlier one", agent.Peer, agent.ID, ca),
		finding.NeedsDecision.Remedy(
			finding.Do("if it is to use this CA, trust this one").By(trust).On(agent.Peer.Host)))
}

func (s standing) report(findings *finding.List) {
	id, key, peer := s.agent.ID, s.agent.Fingerprint, s.agent.Peer
	onCA := func(need finding.Need, text, action string) *finding.Remedy {
		return need.Remedy(s.onCA(finding.Do(text).By(caCommand(action, id))))
	}
	onAgent := func(text, action string) finding.Step {
		return finding.Do(text).By(shell.POSIX.Call("puppet", "ssl", action)).On(peer.Host)
	}
	thenRun := finding.Do("run the agent, and then sign its request on the CA").On(peer.Host)
	reportTaken := func(what string) {
		findings.Error(finding.PuppetCertTaken, id,
			fmt.Sprintf("%s holds %s for %s with another key than the one in %s. "+
				"Either that host was rebuilt, or two hosts have the same name", s.ca, what, id, peer),
			onCA(finding.NeedsPerson, "clean the name from the CA", "clean").Then(thenRun).
				WithCaveat("Make sure that the report is current and that no other host uses this name, "+
					"since cleaning it locks that host out."))
	}
	switch {
	case s.signed.exists() && s.signed.key != key:
		reportTaken("a certificate")
	case s.signed.exists() && s.isRevoked:
		findings.Error(finding.PuppetCertRevoked, id,
			fmt.Sprintf("%s has revoked the certificate of %s, and by %s, that host still has the same key",
				s.ca, id, peer),
			onCA(finding.NeedsDecision, "if it is to come back, clean the name from the CA", "clean").
				Then(onAgent("remove its key and certificate", "clean"), thenRun).WithCaveat(mayBeMeant))
	case s.signed.exists():
	case s.request.exists() && s.request.key != key:
		reportTaken("a waiting request")
	case s.request.exists():
		findings.Error(finding.PuppetRequestPending, id,
			fmt.Sprintf("the request of %s waits to be signed. It has the fingerprint %s, and the same key as in %s",
				id, s.request.fingerprint, peer), onCA(finding.NeedsPerson, "sign it", "sign"))
	case !s.isComplete:
	case len(fingerprintsIn(peer, finding.AgentCertificate, id)) > 0:
		findings.Warn(finding.PuppetCertMissing, id,
			fmt.Sprintf("by %s, %s has a certificate, but %s keeps none under that name. "+
				"If it was cleaned, it is revoked too", peer, id, s.ca),
			finding.NeedsPerson.Remedy(finding.Do("find out whether the server takes it").
				By(nodetrustElsewhere("doctor").Switch("live", true)).On(peer.Host)))
	case len(fingerprintsIn(peer, finding.AgentRequest, id)) > 0:
		findings.Error(finding.PuppetRequestPending, id,
			fmt.Sprintf("by %s, %s waits for a certificate, but %s has no request from it", peer, id, s.ca),
			finding.NeedsPerson.Remedy(onAgent("send the request again", "submit_request")))
	}
}
