package inquiry

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Peer is another machine's report from doctor --json.
type Peer struct {
	Host string
	// Age is how long ago the report was made, by this machine's clock.
	Age      time.Duration
	Evidence []finding.Evidence
}

// String names the report and its age: "the report from web2, made 3 minutes ago".
func (p Peer) String() string {
	return fmt.Sprintf("the report from %s, %s", p.Host, describeAge(p.Age))
}

// isStale reports whether the report is too old to act on. One from the future has no known age.
func (p Peer) isStale() bool { return p.Age.Abs() > time.Hour }

// Weigh returns a remedy that the inquiry proves, if isProven still holds without its stale reports.
// Otherwise it returns the decision whether to believe those.
func (q Inquiry) Weigh(remedy *finding.Remedy, isProven func(Inquiry) bool) *finding.Remedy {
	fresh := q
	fresh.Peers = slices.DeleteFunc(slices.Clone(q.Peers), Peer.isStale)
	if len(fresh.Peers) == len(q.Peers) || isProven(fresh) {
		return remedy
	}
	witness := slices.IndexFunc(q.Peers, func(peer Peer) bool {
		return peer.isStale() && isProven(Inquiry{Peers: []Peer{peer}})
	})
	if witness < 0 {
		witness = slices.IndexFunc(q.Peers, Peer.isStale)
	}
	return q.Peers[witness].Weigh(remedy)
}

// Weigh returns a remedy that rests on this report or, if the report is stale, the decision whether to believe it.
func (p Peer) Weigh(remedy *finding.Remedy) *finding.Remedy {
	if !p.isStale() {
		return remedy
	}
	report := shell.POSIX.Call("nodetrust", "doctor").Switch("json", true).Switch("list", true)
	decision := finding.NeedsDecision.Remedy(
		finding.Do("make a new report").By(report).On(p.Host),
		finding.Do("run this command again, with the new report in place of the old one"),
	).WithCaveat(fmt.Sprintf("The only proof is %s. Keys may have changed since, so nodetrust acts on a report "+
		"only within an hour of its date.", p))
	if remedy.Op == nil {
		return decision
	}
	return decision.Asking(strings.TrimSpace(remedy.Caveat+" Go by that report anyway?"), remedy.Op)
}

// RefuseIfStale is Weigh for a command that asks no questions.
func (p Peer) RefuseIfStale() error {
	if !p.isStale() {
		return nil
	}
	return finding.Refuse(finding.Refused, p.Host, "nothing was changed, because the report from "+p.Host+
		" is not fresh", p.Weigh(&finding.Remedy{}))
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
		for _, evidence := range peer.claims(kind) {
			claims = append(claims, Claim{evidence, peer})
		}
	}
	return claims
}

func (p Peer) claims(kind finding.EvidenceKind) []finding.Evidence {
	ofKind := p.Of(kind)
	hasSeveralIDs := slices.ContainsFunc(ofKind, func(e finding.Evidence) bool { return e.ID != ofKind[0].ID })
	if !kind.IsOwnIdentity() || !hasSeveralIDs {
		return ofKind
	}
	return slices.DeleteFunc(ofKind, func(e finding.Evidence) bool { return !IsSameHost(e.ID, p.Host) })
}

// PeersByID returns, for each id, the reports that have a claim of one kind about it.
// It is for a server, which would otherwise search all reports for each of its nodes.
func (q Inquiry) PeersByID(kind finding.EvidenceKind) map[string][]Peer {
	byID := map[string][]Peer{}
	for _, peer := range q.Peers {
		ids := lists.Map(peer.claims(kind), func(e finding.Evidence) string { return e.ID })
		slices.Sort(ids)
		for _, id := range slices.Compact(ids) {
			byID[id] = append(byID[id], peer)
		}
	}
	return byID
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
