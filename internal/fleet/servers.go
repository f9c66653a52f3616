package fleet

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/lists"
)

// server is a Salt master or a Puppet CA whose report has come.
type server struct {
	*Host
	// key is the master's, or the one with which the CA signs.
	key finding.Evidence
	// records are what it holds under each minion id or certname.
	records map[string][]finding.Evidence
	// place is its position among its tool's servers.
	place int
	// reported are the ids of its nodes that have sent a report.
	reported map[string]bool
}

// serversOn returns the master and the CA that a host runs.
func serversOn(h *Host) (servers []*server) {
	for _, kind := range []finding.EvidenceKind{finding.MasterKey, finding.CAKey} {
		if key, ok := h.first(kind); ok {
			s := &server{Host: h, key: key, records: h.recordsOf(key.Tool), reported: map[string]bool{}}
			if h.list != nil && h.list != h {
				s.addOlderRecords(h.list)
			}
			servers = append(servers, s)
		}
	}
	return servers
}

func (h *Host) first(kind finding.EvidenceKind) (finding.Evidence, bool) {
	return lists.Find(h.evidence, func(e finding.Evidence) bool { return e.Kind == kind })
}

func (s *server) fullName() string { return cmp.Or(s.marks.FQDN, s.Name) }

func (s *server) hasKeyOf(other *server) bool { return s.key.Fingerprint == other.key.Fingerprint }

// recordsOf copies only the records of an id that do not stand together.
func (h *Host) recordsOf(tool finding.Tool) map[string][]finding.Evidence {
	records := map[string][]finding.Evidence{}
	for rest := h.ofNodes; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].ID == first.ID && rest[n].Tool == first.Tool {
			n++
		}
		switch {
		case first.Tool != tool:
		case records[first.ID] == nil:
			records[first.ID] = slices.Clip(rest[:n])
		default:
			records[first.ID] = append(records[first.ID], rest[:n]...)
		}
		rest = rest[n:]
	}
	return records
}

// addOlderRecords fills in from a list what the newer report leaves out. Even without --list, a master's gives
// every id that has a key which is not accepted, so of such an id the list is out of date.
func (s *server) addOlderRecords(list *Host) {
	isUnsettled := func(e finding.Evidence) bool { return e.Tool == finding.Salt && e.Kind != finding.AcceptedKey }
	for id, records := range list.recordsOf(s.key.Tool) {
		if s.records[id] == nil && !slices.ContainsFunc(records, isUnsettled) {
			s.records[id] = records
		}
	}
}

// node is a minion, syndic, proxy minion or agent.
type node struct {
	*Host
	finding.Uplink
	// trusted are the master's key that it has cached, or the keys of the CAs in its bundle.
	trusted []finding.Evidence
}

func nodesOn(hosts []*Host) iter.Seq[node] {
	return func(yield func(node) bool) {
		for _, h := range hosts {
			trustedCAs := inquiry.Peer{Evidence: h.evidence}.Of(finding.TrustedCAKey)
			for _, uplink := range h.uplinks {
				n := node{Host: h, Uplink: uplink}
				switch {
				case uplink.Tool == finding.Puppet:
					n.trusted = trustedCAs
				case uplink.MasterKey != "":
					n.trusted = []finding.Evidence{{Fingerprint: uplink.MasterKey}}
				}
				if !yield(n) {
					return
				}
			}
		}
	}
}

func (n node) trusts(s *server) bool {
	return slices.ContainsFunc(n.trusted, func(e finding.Evidence) bool { return e.Fingerprint == s.key.Fingerprint })
}

// isKnownTo reports whether the server has a record of the node's id, and hasKeyAt whether that has its key.
func (n node) isKnownTo(s *server) bool { return len(s.records[n.ID]) > 0 }

func (n node) hasKeyAt(s *server) bool {
	return slices.ContainsFunc(s.records[n.ID], func(e finding.Evidence) bool { return e.Fingerprint == n.Key })
}

func (n node) isAdmittedBy(s *server) bool {
	return slices.ContainsFunc(s.records[n.ID], func(e finding.Evidence) bool {
		return e.Fingerprint == n.Key && (e.Kind == finding.AcceptedKey || e.Kind == finding.SignedKey)
	})
}

// trustedSubjects are those of the CAs that an agent trusts.
func (n node) trustedSubjects() []string {
	if n.Tool != finding.Puppet {
		return nil
	}
	return lists.Map(n.trusted, func(e finding.Evidence) string { return e.ID })
}

// nameMatch is how well a name in a node's settings fits a server.
type nameMatch int

const (
	noMatch nameMatch = iota
	// possibleMatch is a name that the server has, but that another site's may have too.
	possibleMatch
	certainMatch
)

// matchOfName goes by the server's own names, since DNS is never asked.
func (n node) matchOfName(s *server, name string) nameMatch {
	full := s.fullName()
	_, serversDomain, _ := strings.Cut(full, ".")
	_, nodesDomain, _ := strings.Cut(n.marks.FQDN, ".")
	short, domain, isQualified := strings.Cut(strings.TrimSuffix(name, "."), ".")
	switch {
	case name == finding.ThisMachine && s.Host == n.Host:
		return certainMatch
	case name == finding.ThisMachine || !inquiry.IsSameHost(strings.TrimSuffix(name, "."), full):
		return noMatch
	case isQualified && strings.EqualFold(domain, serversDomain):
		return certainMatch
	case isCommonName(short),
		!isQualified && serversDomain != "" && nodesDomain != "" && !strings.EqualFold(serversDomain, nodesDomain):
		return possibleMatch
	}
	return certainMatch
}

// domainFor is the node's own domain, in lower case, if that has a say in which servers a name matches.
func (n node) domainFor(name string) string {
	short, _, isQualified := strings.Cut(strings.TrimSuffix(name, "."), ".")
	if isQualified || isCommonName(short) {
		return ""
	}
	_, domain, _ := strings.Cut(n.marks.FQDN, ".")
	return strings.ToLower(domain)
}

// isCommonName reports whether unrelated sites are likely to have this name or address for different servers.
func isCommonName(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || slices.Contains([]string{"", "salt", "puppet", finding.ThisMachine}, strings.ToLower(name))
}

// link is a server that a node uses. It is a guess if the node may as well use one whose report is missing.
type link struct {
	*server
	isGuess bool
}

// serverFor finds the one among a tool's servers that a name in the node's settings leads to.
// The first rule that finds a server decides.
func (n node) serverFor(name string, servers *directory) (link, bool) {
	named, trusted := servers.named(n, name), servers.trustedBy(n)
	if len(named.servers) == 0 && len(trusted.servers) == 0 && !isCommonName(name) {
		named = servers.calledBy(name)
	}
	if s := servers.choose(n, named); s != nil {
		return link{server: s}, true
	}
	if len(trusted.servers) > 0 {
		return link{server: cmp.Or(servers.choose(n, trusted), trusted.servers[0])}, true
	}
	// The name proves nothing, so the server must show that it has to do with this node.
	mayBeMeant := func(s *server) bool { return isCommonName(name) || n.matchOfName(s, name) == possibleMatch }
	knowing := servers.byRecord[n.ID]
	if s := n.choose(inOrder(append(filter(knowing, n.hasKeyAt), n.rebuiltCAs(servers)...))); s != nil {
		return link{s, len(n.trusted) > 0 && !mayBeMeant(s)}, true
	}
	if len(n.trusted) == 0 {
		s := n.choose(filter(knowing, mayBeMeant))
		return link{server: s}, s != nil
	}
	s := servers.choose(n, servers.namesakes(n, name))
	return link{server: s, isGuess: true}, s != nil
}

// rebuiltCAs are those whose earlier selves the agent trusts. Puppet puts the name of a CA's host in its subject.
func (n node) rebuiltCAs(servers *directory) (rebuilt []*server) {
	for _, subject := range n.trustedSubjects() {
		_, host, _ := strings.Cut(subject, ": ")
		rebuilt = append(rebuilt, inBoth(servers.named(n, host).servers, servers.bySubject[subject])...)
	}
	return rebuilt
}

// choose returns the one of several servers that fits the node best, or nil if they cannot be told apart.
// Servers that have one key are as good as each other.
func (n node) choose(servers []*server) *server {
	for _, holds := range []func(*server) bool{n.trusts, n.isAdmittedBy, n.hasKeyAt, n.isKnownTo} {
		if len(servers) < 2 {
			break
		}
		if better := filter(servers, holds); len(better) > 0 {
			servers = better
		}
	}
	isOther := func(s *server) bool { return !s.hasKeyOf(servers[0]) }
	if len(servers) == 0 || slices.ContainsFunc(servers, isOther) {
		return nil
	}
	return servers[0]
}

func filter[T any](items []T, holds func(T) bool) (kept []T) {
	for _, item := range items {
		if holds(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// links returns the node's servers. Where its settings name none, as with a master that a module chooses, only
// a key that it trusts can show one.
func (n node) links(servers *directory) (links []link) {
	if len(n.Servers) == 0 {
		if s := servers.choose(n, servers.trustedBy(n)); s != nil {
			return []link{{server: s}}
		}
	}
	for _, name := range n.Servers {
		l, ok := n.serverFor(name, servers)
		if ok && !slices.ContainsFunc(links, func(other link) bool { return other.server == l.server }) {
			links = append(links, l)
		}
	}
	if n.Tool == finding.Puppet && len(links) > 1 { // An agent has one CA, however many servers lead to it.
		return []link{links[max(0, slices.IndexFunc(links, func(l link) bool { return n.trusts(l.server) }))]}
	}
	return links
}
