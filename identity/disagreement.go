package identity

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// heldKey is the identity that the clients of one place get.
type heldKey struct {
	*scope
	id Identity
}

// disagreement is two places that clients read, with different keys for one login. A login has
// one key, so the clients of one of them are locked out.
type disagreement [2]heldKey

// heldIdentity is the one that the scope's store has, or will have once its planned steps are carried out.
func (s *scope) heldIdentity() (Identity, bool) {
	c := s.planned
	if c == nil {
		var err error
		if c, err = s.read(); err != nil {
			return Identity{}, false // The call is not about that place, or has failed on it already.
		}
	}
	whole := where(s.ownEntries(c), func(e entry) bool { return e.isWhole() && isSurelyOwn(e) })
	if len(whole) == 0 {
		return Identity{}, false
	}
	return whole[0].Identity, true
}

// otherHeldKeys are the identities in the other places that clients read.
func (s *scope) otherHeldKeys() (held []heldKey) {
	stores := slices.Clone(s.companions)
	for _, store := range s.configuredStores() {
		if !slices.ContainsFunc(stores, func(known *scope) bool { return known.isAt(store.place) }) {
			stores = append(stores, store)
		}
	}
	for _, store := range stores {
		if id, isHeld := store.heldIdentity(); isHeld {
			held = append(held, heldKey{store, id})
		}
	}
	return held
}

func (s *scope) disagreements(id Identity) (found []disagreement) {
	for _, other := range s.otherHeldKeys() {
		if other.id.Login == id.Login && other.id.Key != id.Key {
			found = append(found, disagreement{{s, id}, other})
		}
	}
	return found
}

// otherKeyFindings names each other place that holds another identity than the scope's.
func (s *scope) otherKeyFindings(id Identity) (findings finding.List) {
	held := s.otherHeldKeys()
	for _, other := range held {
		switch {
		case other.id == id:
		case other.id.Login == id.Login:
			findings = append(findings, disagreement{{s, id}, other}.unsettled())
		case isHost(other.id.Login) && isHost(id.Login):
			findings.AddAs(finding.Warning, finding.IdentityLogin, other.place.String(),
				fmt.Sprintf("%s has the identity of %s, but %s has the identity of %s, so the clients act as "+
					"different hosts",
					other.place, other.id.Login, s.place, id.Login),
				finding.NeedsDecision.Remedy(
					finding.Do("if that is not intended, and the first of the two is the wrong identity, print the "+
						"key of the second").By(s.printKey()),
					pipeKeyInto(s.commandAt(other.place, "store"), id.Login)))
		}
	}
	for _, place := range s.otherPlaces() {
		if !slices.ContainsFunc(held, func(k heldKey) bool { return k.isAt(place) }) {
			findings = append(findings, s.unreadKeyFindings(place, id)...)
		}
	}
	return findings
}

// unreadKeyFindings warns of another key for the login in a place that no client is known to read.
func (s *scope) unreadKeyFindings(place Place, id Identity) (findings finding.List) {
	c, err := s.readAt(place)
	if err != nil {
		return nil // The call is not about that place.
	}
	copies := where(s.ownEntries(c), func(e entry) bool { return e.isWhole() && e.Login == id.Login })
	if len(copies) > 0 && copies[0].Key != id.Key {
		findings.AddAs(finding.Warning, finding.IdentityAmbiguous, place.String(),
			describeOtherKey(place, s.place, id.Login), s.copyKeyTo(place, id.Login))
	}
	return findings
}

func describeOtherKey(there, here Place, login string) string {
	return there.String() + " and " + here.String() + " have different API keys for " + login +
		". Only one of them can work"
}

func (d disagreement) unsettled() finding.Finding {
	return finding.New(finding.IdentityAmbiguous, d[1].place.String(),
		describeOtherKey(d[1].place, d[0].place, d[0].id.Login)+
			fmt.Sprintf(", so either %s or %s is locked out", d[1].readers[0], d[0].readers[0]),
		finding.InAnotherRun(d.repairCommand()))
}

func (d disagreement) repairCommand() shell.Call {
	return d[0].m.Nodetrust("repair").Switch("live", true)
}

// keyTrial puts both keys of a disagreement to the server, by the route of each place's client.
type keyTrial struct {
	disagreement
	// own[i] tries the key of place i, and other[i] the other key by the same route.
	own, other [2]*probe
}

// planKeyTrials adds the probes that are not among those already planned.
func (s *scope) planKeyTrials(clients []Client, probes []*probe, timeout time.Duration) ([]keyTrial, []*probe) {
	if len(clients) == 0 {
		return nil, probes
	}
	first, err := s.forClients(clients[0])
	if err != nil || first.appliance.Flaw != nil {
		return nil, probes
	}
	probeWith := func(store *scope, id Identity) *probe {
		p := &probe{scope: store, route: store.clientRoute(), timeout: timeout}
		p.id = id
		if i := slices.IndexFunc(probes, func(other *probe) bool { return other.route == p.route }); i >= 0 {
			return probes[i]
		}
		probes = append(probes, p)
		return p
	}
	var trials []keyTrial
	for _, d := range first.disagreements(first.clientRoute().id) {
		t := keyTrial{disagreement: d}
		for i, side := range d {
			t.own[i], t.other[i] = probeWith(side.scope, side.id), probeWith(side.scope, d[1-i].id)
		}
		trials = append(trials, t)
	}
	return trials, probes
}

// verdict is what stands for the disagreement once the server has spoken. A key is replaced only if
// the server that its own client asks has rejected it, and has accepted the other.
func (t keyTrial) verdict() (findings finding.List, isDecided bool) {
	for i, side := range t.disagreement {
		if good := t.disagreement[1-i]; t.own[i].reply == Rejected && t.other[i].reply == Accepted {
			t.own[i].findings = where(t.own[i].findings, func(f finding.Finding) bool {
				return f.ID != finding.IdentityRejected // Its remedy would kill the key that works.
			})
			findings.Add(finding.IdentityAmbiguous, side.place.String(),
				fmt.Sprintf("the server rejects the key of %s in %s, so %s is locked out. It accepts the key in %s",
					side.id.Login, side.place, side.readers[0], good.place),
				finding.ByRepair(t.repairCommand(), side.replaceOp(good)))
			return findings, true
		}
	}
	// Two dead keys are named as rejected, and two that work are for two servers.
	reply := t.own[0].reply
	return nil, reply == t.own[1].reply && (reply == Rejected || reply == Accepted)
}

// replaceOp puts a key that works in place of a dead one, unless either place has changed since the server was asked.
func (dead heldKey) replaceOp(good heldKey) plan.Op {
	return func(_ context.Context, mode plan.Mode) (plan.Done, error) {
		store := *dead.scope
		store.options = store.options.in(mode)
		changes, err := store.change(func(c contents) ([]step, error) {
			copies := where(store.ownEntries(c), func(e entry) bool { return e.Identity == dead.id })
			if now, _ := good.heldIdentity(); now != good.id || len(copies) == 0 {
				return nil, nil
			}
			_, steps, err := c.put(edit{Identity: good.id, own: copies})
			return steps, err
		})
		return plan.Done{Changes: changes}, err
	}
}
