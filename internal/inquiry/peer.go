package inquiry

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Peer is another machine's report from doctor --json.
type Peer struct {
	// File is where the report was read from, as the operator named it.
	File string
	Host string
	// Age is how long ago the report was made, by this machine's clock.
	Age      time.Duration
	Evidence []finding.Evidence
}

// String names the report and its age: "the report from web2, made 3 minutes ago".
func (p Peer) String() string {
	return fmt.Sprintf("the report from %s, %s", p.Host, describeAge(p.Age))
}

// Of returns the report's evidence of one kind.
func (p Peer) Of(kind finding.EvidenceKind) []finding.Evidence {
	var ofKind []finding.Evidence
	for _, evidence := range p.Evidence {
		if evidence.Kind == kind {
			ofKind = append(ofKind, evidence)
		}
	}
	return ofKind
}

func describeAge(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age < -time.Minute:
		return "dated " + (-age).Round(time.Second).String() + " ahead of this machine's clock"
	case age < time.Minute:
		return "made less than a minute ago"
	case age < 2*time.Hour:
		return "made " + text.Count(int(age/time.Minute), "minute") + " ago"
	case age < 2*day:
		return "made " + text.Count(int(age/time.Hour), "hour") + " ago"
	}
	return "made " + text.Count(int(age/day), "day") + " ago"
}

// Claim is one piece of a peer's evidence.
type Claim struct {
	finding.Evidence
	Peer Peer
}

// Claims returns the peers' evidence of one kind. A report speaks only for its own host: a machine
// has one identity of a kind, so where a report gives several, only one that bears its host's name counts.
func (q Inquiry) Claims(kind finding.EvidenceKind) []Claim {
	var claims []Claim
	for _, peer := range q.Peers {
		ofKind := peer.Of(kind)
		hasSeveralIDs := slices.ContainsFunc(ofKind, func(e finding.Evidence) bool { return e.ID != ofKind[0].ID })
		for _, evidence := range ofKind {
			if !kind.IsOwnIdentity() || !hasSeveralIDs || IsSameHost(evidence.ID, peer.Host) {
				claims = append(claims, Claim{evidence, peer})
			}
		}
	}
	return claims
}

// ClaimsAbout is Claims for one minion id or certname.
func (q Inquiry) ClaimsAbout(kind finding.EvidenceKind, id string) []Claim {
	return slices.DeleteFunc(q.Claims(kind), func(claim Claim) bool { return claim.ID != id })
}

// IsSameHost reports whether two host names are the same, if need be without the domain of one of them.
func IsSameHost(a, b string) bool {
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return strings.EqualFold(a, b) || strings.EqualFold(shortA, b) || strings.EqualFold(a, shortB)
}
