package puppet_test

import (
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

// hears gives a site the report of another.
func (s *site) hears(other *site, host string) *site {
	diagnosis, _ := other.doctor()
	s.q.PeerFiles = []string{"report.json"}
	s.q.Peers = []inquiry.Peer{{Host: host, Age: 3 * time.Minute, Evidence: diagnosis.Evidence}}
	return s
}

func TestAnAgentAndItsCACompareReports(t *testing.T) {
	const waitingPath, age = caDir + "/requests/" + name + ".pem", "made 3 minutes ago"
	rebuild := func(agent, ca *site) { agent.unenrol(); agent.disk[keyPath] = ca.ca.Issue(name).KeyPEM() }
	await := func(ca *site) { delete(ca.disk, signedPath); ca.disk[waitingPath] = ca.ca.Request(ca.own) }
	for title, tt := range map[string]struct {
		breaks        func(agent, ca *site)
		onAgent, onCA []want
	}{
		"sound": {func(_, _ *site) {}, nil, nil},
		"the CA was renewed": {func(_, ca *site) {
			ca.disk[caBundle] = ca.ca.Redated(ca.ca.Signing, puppettest.Valid).PEM() + ca.ca.Root.PEM()
		}, nil, nil},
		"rebuilt": {rebuild,
			fault(finding.PuppetCertTaken, certPath, person, age),
			fault(finding.PuppetCertTaken, name, person, "puppetserver ca clean --certname "+name)},
		"another host has the certname too": {func(agent, ca *site) { agent.put(ca.ca.Issue(name), certPath, keyPath) },
			warning(finding.PuppetCertTaken, certPath, decision, "find the other host"),
			fault(finding.PuppetCertTaken, name, person, "do not clean the certname")},
		"rebuilt while its request waits": {func(agent, ca *site) { rebuild(agent, ca); await(ca) },
			fault(finding.PuppetCertTaken, certPath, person, "do not sign"),
			fault(finding.PuppetCertTaken, name, person, "a pending request")},
		"its request waits": {func(agent, ca *site) { agent.unenrol(); await(ca) },
			fault(finding.PuppetRequestPending, certPath, person, age),
			fault(finding.PuppetRequestPending, name, person, "puppetserver ca sign --certname "+name)},
		"the CA was made anew": {func(agent, _ *site) { agent.disk = newSite(t).disk },
			fault(finding.PuppetServerUntrusted, bundlePath, nothing, "nodetrust repair --live --peer report.json"),
			fault(finding.PuppetServerUntrusted, name, decision, "on web1, if the agent should use this CA")},
	} {
		t.Run(title, func(t *testing.T) {
			ca, agent := newCASite(t), newSite(t)
			agent.q.Asked = inquiry.Files
			for path := range agent.disk {
				agent.disk[path] = ca.disk[path]
			}
			ca.set("certname = " + svc)
			ca.remove(certPath, keyPath)
			ca.put(ca.ca.Issue(svc), svcCert, svcKey)
			tt.breaks(agent, ca)
			agent.start().hears(ca.start(), "127.0.0.1").finds(tt.onAgent...)
			ca.hears(agent, "web1").finds(tt.onCA...)
		})
	}
}

func TestAReportDoesNotGetTheCAsOwnNameCleaned(t *testing.T) {
	ca := newCASite(t)
	claim := finding.Evidence{Tool: finding.Puppet, Kind: finding.AgentKey, ID: name, Fingerprint: "aa"}
	ca.q.Peers = []inquiry.Peer{{Host: "web2", Evidence: []finding.Evidence{claim}}}
	ca.start().finds(fault(finding.PuppetCertTaken, name, person, "do not clean the certname")...)
}

func TestANameInAReportIsNoPath(t *testing.T) {
	ca := newCASite(t)
	claim := finding.Evidence{Tool: finding.Puppet, Kind: finding.AgentKey, ID: "../ca_crt", Fingerprint: "aa"}
	ca.q.Peers = []inquiry.Peer{{Host: "web2", Evidence: []finding.Evidence{claim}}}
	ca.start().finds()
}

func TestOnlyACACountsWaitingRequests(t *testing.T) {
	s := newCASite(t)
	s.disk[requestPath], s.disk[caDir+"/requests/web2.pem"] = s.ca.Request(s.own), s.ca.Request(s.ca.Issue("web2"))
	if diagnosis, _ := s.start().doctor(); diagnosis.Waiting.Requests != 1 {
		t.Errorf("the verdict is %q", diagnosis.Verdict)
	}
}
