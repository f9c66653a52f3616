package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
)

// directory finds a tool's servers by what a node knows of them, so that no node is held against them all.
// Each of its lists is in the order of the hosts.
type directory struct {
	all []*server
	// byKey goes by the fingerprint of a server's key, bySubject by a CA's, and byRecord by the ids of its nodes.
	byKey, bySubject, byRecord, byShortName map[string][]*server
	byName                                  map[hostName][]*server
	byHost                                  map[*Host][]*server
	// aliases are the keys that are trusted by the nodes which know their server under each name.
	aliases map[string]map[string]bool

	// Many nodes ask the same, and each answer may be many servers.
	answers  map[question]*group
	overlaps map[[2]*group]*group
}

// hostName is in lower case.
type hostName struct{ short, domain string }

// question holds all that the answer to one of the directory's methods depends on.
type question struct{ method, name, domain, trusted string }

// group is some servers, in the order of the hosts.
type group struct {
	servers []*server
	// samples are the first of them, and one with another key if there is one.
	samples []*server
}

func newGroup(servers []*server) *group {
	g := &group{servers: servers, samples: servers[:min(len(servers), 1)]}
	if other, isFound := lists.Find(servers, func(s *server) bool { return !s.hasKeyOf(servers[0]) }); isFound {
		g.samples = []*server{servers[0], other}
	}
	return g
}

func newDirectory() *directory {
	return &directory{
		byKey: map[string][]*server{}, bySubject: map[string][]*server{}, byRecord: map[string][]*server{},
		byShortName: map[string][]*server{}, byName: map[hostName][]*server{}, byHost: map[*Host][]*server{},
		aliases: map[string]map[string]bool{}, answers: map[question]*group{}, overlaps: map[[2]*group]*group{},
	}
}

func (d *directory) add(s *server) {
	s.place, d.all = len(d.all), append(d.all, s)
	short, domain, _ := strings.Cut(strings.ToLower(s.fullName()), ".")
	file(d.byKey, s.key.Fingerprint, s)
	file(d.bySubject, s.key.ID, s)
	file(d.byShortName, short, s)
	file(d.byName, hostName{short, domain}, s)
	file(d.byHost, s.Host, s)
	for id := range s.records {
		file(d.byRecord, id, s)
	}
}

func file[Key comparable](index map[Key][]*server, key Key, s *server) {
	index[key] = append(index[key], s)
}

// noteAlias notes the name under which a node knows the servers that it trusts.
// With several names, there is no telling which has led to the key.
func (d *directory) noteAlias(n node) {
	if len(n.Servers) != 1 {
		return
	}
	name := strings.ToLower(n.Servers[0])
	for _, trusted := range n.trusted {
		if d.byKey[trusted.Fingerprint] == nil {
			continue
		}
		if d.aliases[name] == nil {
			d.aliases[name] = map[string]bool{}
		}
		d.aliases[name][trusted.Fingerprint] = true
	}
}

// answer calls find only the first time that a question is asked.
func (d *directory) answer(q question, find func() []*server) *group {
	if d.answers[q] == nil {
		d.answers[q] = newGroup(inOrder(find()))
	}
	return d.answers[q]
}

// calledBy returns the servers that other nodes know under a name.
func (d *directory) calledBy(alias string) *group {
	return d.answer(question{method: "calledBy", name: alias}, func() (servers []*server) {
		for key := range d.aliases[strings.ToLower(alias)] {
			servers = append(servers, d.byKey[key]...)
		}
		return servers
	})
}

// trustedBy returns the servers whose keys the node trusts.
func (d *directory) trustedBy(n node) *group {
	keys := lists.Map(n.trusted, func(e finding.Evidence) string { return e.Fingerprint })
	return d.answer(question{method: "trustedBy", trusted: strings.Join(keys, "\n")}, func() []*server {
		return allUnder(d.byKey, keys...)
	})
}

// named returns the servers that are a certainMatch for a name in the node's settings.
func (d *directory) named(n node, name string) *group {
	if name == finding.ThisMachine {
		return newGroup(d.byHost[n.Host])
	}
	q := question{method: "named", name: name, domain: n.domainFor(name)}
	return d.answer(q, func() []*server {
		var candidates []*server
		short, domain, isQualified := strings.Cut(strings.ToLower(strings.TrimSuffix(name, ".")), ".")
		switch {
		case isCommonName(short) && !isQualified:
		case isCommonName(short):
			candidates = allUnder(d.byName, hostName{short, domain})
		case isQualified || q.domain != "":
			candidates = allUnder(d.byName, hostName{short, cmp.Or(domain, q.domain)}, hostName{short, ""})
		default:
			candidates = d.byShortName[short]
		}
		return filter(candidates, func(s *server) bool { return n.matchOfName(s, name) == certainMatch })
	})
}

// namesakes returns the CAs that are a possibleMatch for a name, and have the subject of one that the agent trusts.
func (d *directory) namesakes(n node, name string) *group {
	subjects := n.trustedSubjects()
	q := question{method: "namesakes", name: name, domain: n.domainFor(name), trusted: strings.Join(subjects, "\n")}
	return d.answer(q, func() []*server {
		isPossible := func(s *server) bool { return n.matchOfName(s, name) == possibleMatch }
		return filter(allUnder(d.bySubject, subjects...), isPossible)
	})
}

// choose is node.choose, without a look at each server of a large group.
func (d *directory) choose(n node, g *group) *server {
	if len(g.servers) < 2 {
		return n.choose(g.servers)
	}
	pair := [2]*group{g, d.trustedBy(n)}
	if d.overlaps[pair] == nil {
		d.overlaps[pair] = newGroup(inBoth(pair[0].servers, pair[1].servers))
	}
	if trusted := d.overlaps[pair]; len(trusted.servers) > 0 {
		g = trusted
	}
	if knowing := inBoth(g.servers, d.byRecord[n.ID]); len(knowing) > 0 {
		return n.choose(knowing)
	}
	return n.choose(g.samples)
}

func allUnder[Key comparable](index map[Key][]*server, keys ...Key) (servers []*server) {
	for _, key := range keys {
		servers = append(servers, index[key]...)
	}
	return servers
}

func byPlace(a, b *server) int { return cmp.Compare(a.place, b.place) }

// inOrder puts servers in the order of the hosts, each once.
func inOrder(servers []*server) []*server {
	slices.SortFunc(servers, byPlace)
	return slices.Compact(servers)
}

// inBoth takes two lists in the order of the hosts, and goes through the shorter.
func inBoth(a, b []*server) []*server {
	if len(a) > len(b) {
		a, b = b, a
	}
	return filter(a, func(s *server) bool {
		_, isFound := slices.BinarySearchFunc(b, s, byPlace)
		return isFound
	})
}
