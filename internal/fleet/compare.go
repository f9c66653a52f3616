package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/salt"
)

// comparison holds each node against its masters or its CA, by the rules that doctor --peer has.
type comparison struct {
	now     time.Time
	servers map[finding.Tool]*directory
	// holders are the hosts that have each key under each id.
	holders map[heldKey]*Host
	// explained are the servers' own findings that a node's report has explained.
	explained map[explanation]bool
	// unlinked counts the nodes whose server has sent no report, and unlisted those whose server's has no list.
	unlinked, unlisted int
}

type heldKey struct{ id, fingerprint string }

type explanation struct {
	server  *Host
	id      finding.ID
	subject string
}

func compareWithServers(hosts []*Host, now time.Time) *comparison {
	c := &comparison{
		now: now, servers: map[finding.Tool]*directory{}, holders: make(map[heldKey]*Host, len(hosts)),
		explained: map[explanation]bool{},
	}
	for _, h := range hosts {
		for _, s := range serversOn(h) {
			c.serversOf(s.key.Tool).add(s)
		}
	}
	for n := range nodesOn(hosts) {
		c.holders[heldKey{n.ID, n.Key}] = n.Host
		c.serversOf(n.Tool).noteAlias(n)
	}
	for n := range nodesOn(hosts) {
		c.compare(n)
	}
	for _, s := range c.serversOf(finding.Salt).all {
		for kept := range s.faults() {
			if f := kept.bare(); f.Check != ownCheck && c.explained[explanation{s.Host, f.ID, f.Subject}] {
				kept.foldUnder(f.ID)
			}
		}
	}
	return c
}

func (c *comparison) serversOf(tool finding.Tool) *directory {
	if c.servers[tool] == nil {
		c.servers[tool] = newDirectory()
	}
	return c.servers[tool]
}

func (c *comparison) compare(n node) {
	links := n.links(c.serversOf(n.Tool))
	if len(links) == 0 {
		c.unlinked++
	} else if !slices.ContainsFunc(links, func(l link) bool { return l.list != nil || n.isKnownTo(l.server) }) {
		c.unlisted++
	}
	for _, l := range links {
		l.reported[n.ID] = true
		found := c.compareTrust(n, l, links)
		// An agent that does not trust a CA never comes to ask it for anything.
		if !l.isGuess && (n.Tool == finding.Salt || len(found) == 0) {
			found = append(found, c.compareKey(n, l.server)...)
		}
		for _, f := range found {
			n.foldSymptomsOf(f)
			n.add(f)
			c.explained[explanation{l.Host, f.ID, n.ID}] = true
		}
	}
}

// hasAsked reports whether the node has itself asked its server, since that made its report.
func (n node) hasAsked(s *server, asked ...inquiry.Asked) bool {
	howFar := n.askedSalt
	if n.Tool == finding.Puppet {
		howFar = n.askedPuppet
	}
	return slices.Contains(asked, howFar) && !n.time().Before(s.time()) &&
		!n.has(finding.SaltMasterUnreachable, finding.PuppetServerUnreachable, finding.Incomplete)
}

func (c *comparison) peer(h *Host, evidence []finding.Evidence) inquiry.Peer {
	return inquiry.Peer{Host: h.Name, Age: c.now.Sub(h.time()), Evidence: evidence}
}

func (c *comparison) claim(n node) inquiry.Claim {
	return inquiry.Claim{Evidence: finding.Evidence{ID: n.ID, Fingerprint: n.Key}, Peer: c.peer(n.Host, n.evidence)}
}

// compareTrust finds a stale copy of the master's key, or an earlier CA.
func (c *comparison) compareTrust(n node, l link, all []link) (found finding.List) {
	if !n.refuses(l.server) {
		return nil
	}
	if n.hasAsked(l.server, inquiry.Live, inquiry.SignIn) &&
		(l.isGuess || !n.has(finding.SaltMasterKeyChanged, finding.PuppetServerUntrusted)) {
		return nil
	}
	// A minion that has answered through Salt trusts its master, whose key may be newer than the master's report.
	hasAnsweredSince := n.Tool == finding.Salt && n.carrier == bySalt && n.time().After(l.time())
	switch {
	case hasAnsweredSince && n.time().Sub(l.time()) > reportLifetime:
		found.Add(finding.Incomplete, n.ID,
			fmt.Sprintf("could not check: %s has cached another master key than the one in %s. The minion has "+
				"answered since, so the master may have a new key", n.ID, c.peer(l.Host, nil)),
			finding.NeedsPerson.Remedy(finding.Do("make a new report").
				By(l.shell().Call("nodetrust", "doctor", "--json", "--list")).On(l.where())))
		return found
	case l.isGuess:
		found.Add(finding.Incomplete, n.ID,
			fmt.Sprintf("could not check: %s does not trust the key of %s. Either its copy is out of date, or %s is "+
				"a different server, whose report is missing", n.ID, l.Name, strings.Join(n.Servers, " or ")),
			finding.NeedsPerson.Remedy(finding.Do("check the node against its "+
				"server").By(n.command("doctor", inquiry.Live)).On(n.where())))
		return found
	case n.Tool == finding.Puppet:
		certificate, _ := l.first(finding.CACertificate)
		digits := certificate.Fingerprint[strings.LastIndexByte(certificate.Fingerprint, ' ')+1:]
		return finding.List{puppet.OtherCA(c.claim(n), "the CA on "+l.Name, digits)}
	}
	stale := salt.StaleMasterKey(n.ID, n.where(), n.MasterKey, l.key.Fingerprint, c.peer(l.Host, nil))
	hasOtherKey := func(other link) bool { return !other.hasKeyOf(l.server) }
	if len(n.Servers) > len(all) || slices.ContainsFunc(all, hasOtherKey) {
		// To trust this master's key may be to lose the others.
		stale = stale.WithRemedy(finding.NeedsDecision.Remedy(
			finding.Do("see which of its masters differ, since they must all have the same key, or sign their keys").
				By(n.command("doctor", inquiry.Live)).On(n.where())))
	}
	if hasAnsweredSince {
		stale = stale.WithRemedy(stale.Remedy.WithCaveat("The minion has answered through Salt since the master made " +
			"its report. If the master has had a new key since then, the minion is right, so make that report again."))
	}
	return finding.List{stale}
}

// refuses reports whether the node trusts only other keys than the server's.
func (n node) refuses(s *server) bool {
	if n.Tool == finding.Salt {
		return salt.IsMasterKeyStale(n.Uplink, n.trusts(s) || slices.Contains(n.AnnouncedKeys, s.key.Fingerprint))
	}
	// The bundle of an agent that the CA has signed has only the root, or is damaged, which its own report says.
	return len(n.trusted) > 0 && !n.trusts(s) && (!n.isAdmittedBy(s) || !s.hasSigned(n))
}

// hasSigned reports whether the certificate that the agent holds is the one in the CA's record.
func (s *server) hasSigned(n node) bool {
	own, ok := n.first(finding.AgentCertificate)
	isOwn := func(e finding.Evidence) bool { return e.Fingerprint == own.Fingerprint }
	return ok && slices.ContainsFunc(s.records[n.ID], isOwn)
}

// compareKey finds what the server's record has against the node's own key.
func (c *comparison) compareKey(n node, s *server) (found finding.List) {
	records := c.peer(s.Host, s.records[n.ID])
	switch {
	case n.Key == "":
	case n.Tool == finding.Puppet && !n.hasAsked(s, inquiry.Live, inquiry.SignIn):
		// An agent may have been signed since the CA made its report.
		_, hasCertificate := n.first(finding.AgentCertificate)
		if !hasCertificate || !n.hasKeyAt(s) || n.isAdmittedBy(s) || !n.time().After(s.time()) {
			found = puppet.CompareReports(c.claim(n), records, s.list != nil)
		}
	case n.Tool == finding.Puppet:
	case n.has(finding.SaltSplit): // With two keys there, the question is which one to send.
	case !n.hasAsked(s, inquiry.SignIn) || n.has(finding.SaltSignInRefused, finding.SaltMasterKeyChanged):
		found = salt.CompareReports(n.Uplink, records)
	}
	for i, f := range found {
		isTaken := f.ID == finding.SaltDeniedOtherKey || f.ID == finding.PuppetCertTaken
		if rival := c.rivalOf(n, s); isTaken && rival != nil {
			f.Message = fmt.Sprintf("%s has the id %s, but under that id %s has the key of %s",
				n.Label, n.ID, s.Name, rival.Label)
			found[i] = f.WithRemedy(finding.NeedsDecision.Remedy(
				finding.Do("give this host its own id, since replacing the key would lock the other host out. If " +
					"that host no longer exists, leave its report out").On(n.where())))
		}
	}
	return found
}

// rivalOf returns another host that has the key which the server admits under the node's id.
func (c *comparison) rivalOf(n node, s *server) *Host {
	for _, record := range s.records[n.ID] {
		isAdmitted := record.Kind == finding.AcceptedKey || record.Kind == finding.SignedKey
		if holder := c.holders[heldKey{n.ID, record.Fingerprint}]; isAdmitted && holder != n.Host {
			return holder
		}
	}
	return nil
}

// foldSymptomsOf marks what the node's own report says of the same fault.
func (n node) foldSymptomsOf(cause finding.Finding) {
	_, isMaster := n.first(finding.MasterKey)
	for kept := range n.faults() {
		f := kept.bare()
		isInItsLog := f.ID == finding.ServiceFailing && f.Check == "service."+string(n.Tool)
		// A master's findings about other ids have these ids too.
		isSame := f.ID != finding.ServiceFailing && (!isMaster || f.Subject == n.ID)
		if cause.Severity == finding.Error && f.Check != ownCheck && f.CausedBy == "" && f.ID.MayFollow(cause.ID) &&
			(isInItsLog || isSame) {
			kept.foldUnder(cause.ID)
		}
	}
}
