package identity

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// ServiceName stands for Conjur's clients among doctor's services.
const ServiceName = "conjur"

// proofOf gives the links that the probes have tried. One client that fails breaks a link for all.
func proofOf(probes []*probe) finding.Service {
	proof := finding.Service{Name: ServiceName}
	links := []finding.LinkName{finding.ReachableLink, finding.TrustedLink, finding.AcceptedLink, finding.ServedLink}
	for _, p := range probes {
		failed, status, detail := p.firstFailedLink()
		for _, link := range links {
			if link == failed {
				if known := proof.Link(link).Status; known != finding.Broken && status != finding.NotAsked {
					proof.Set(link, status, detail)
				}
				break
			}
			if proof.Link(link).Status == finding.NotAsked {
				proof.Set(link, finding.Proven, "")
			}
		}
	}
	return proof
}

// firstFailedLink returns the link at which the probe ended, which is empty if the key was accepted.
func (p *probe) firstFailedLink() (finding.LinkName, finding.LinkStatus, string) {
	links := map[finding.ID]finding.LinkName{
		finding.IdentityTLS: finding.TrustedLink, finding.ClockSkew: finding.TrustedLink,
		finding.IdentityRejected: finding.AcceptedLink,
	}
	if p.reply == Accepted {
		return "", finding.Proven, ""
	}
	for _, f := range p.findings {
		if f.Severity == finding.Error {
			return cmp.Or(links[f.ID], finding.ReachableLink), finding.Broken, f.Message
		}
	}
	if unchecked := p.findings.With(finding.Incomplete); len(unchecked) > 0 {
		return finding.ReachableLink, finding.Undecided, unchecked[0].Message
	}
	return finding.AcceptedLink, finding.NotAsked, "" // The client has no key to try.
}
