package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// storedIdentity is a whole entry, and where it is.
type storedIdentity struct {
	entry
	place Place
}

// keepWorkingKey looks for a key of the host that the server accepts, wherever the machine has one, and
// sets need if there is one. Redeeming a token would kill it.
func (e *enrolment) keepWorkingKey(ctx context.Context, c contents) (hasOne bool, err error) {
	if err := cmp.Or(e.needAccount(), e.prepareClient()); err != nil {
		return false, err
	}
	stored, unread := e.storedIdentities(c)
	var dead finding.List
	tried := map[Identity]bool{}
	for _, old := range stored {
		if old.Login != e.login || tried[old.Identity] {
			continue
		}
		tried[old.Identity] = true
		err := e.authenticate(ctx, old.Identity)
		if e.report.Reply, e.report.Login = replyOf(err), e.login; err == nil {
			return true, e.keep(c, old.Identity)
		} else if !errors.Is(err, conjur.ErrRejected) {
			return false, e.authenticationError(err, old.entry)
		}
		dead.Note(finding.IdentityRejected, e.login,
			"the server rejected the key in "+old.place.String()+", so the host needs a new one")
	}
	others, err := e.otherLogins(c)
	e.replaced = slices.Concat(dead, others)
	return false, cmp.Or(unread, err)
}

// storedIdentities lists the appliance's identities in every place. The error is for one that could not be read.
func (e *enrolment) storedIdentities(c contents) (stored []storedIdentity, unread error) {
	add := func(place Place, c contents) {
		for _, old := range e.ownEntries(c) {
			if old.Login = cmp.Or(old.Login, e.login); old.isWhole() { // A key without a login may be the host's.
				stored = append(stored, storedIdentity{old, place})
			}
		}
	}
	add(e.place, c)
	for _, place := range e.otherPlaces() {
		if other, err := e.readAt(place); err == nil {
			add(place, other)
		} else if !errors.Is(err, machine.ErrNoVault) {
			unread = cmp.Or(unread, err)
		}
	}
	return stored, unread
}

// otherLogins names another host's identity that a new one would replace, and refuses to replace a person's.
func (e *enrolment) otherLogins(c contents) (findings finding.List, _ error) {
	others := where(e.ownEntries(c), func(old entry) bool { return old.isWhole() && old.Login != e.login })
	if len(others) == 0 {
		return nil, nil
	}
	if old := others[0]; !isOfAHost(old.Login) {
		return nil, finding.Refuse(finding.IdentityLogin, old.Login,
			e.place.String()+" has "+old.String()+", whose login is not a host's, so it was not replaced",
			e.keepPersonsLogin())
	}
	findings.Note(finding.IdentityLogin, others[0].Login, e.place.String()+" had the identity of "+others[0].Login+
		", as happens with a cloned image, so "+e.login+" needs its own")
	return findings, nil
}

// keep decides whether the clients need a copy of a key that works.
func (e *enrolment) keep(c contents, id Identity) error {
	e.kept, e.mayReplace = id, e.replacesFor(c, id)
	whole := where(e.ownEntries(c), entry.isWhole)
	isHere := slices.ContainsFunc(whole, func(old entry) bool { return old.Identity == id })
	if !e.serves(c, id) {
		var err error
		if e.replaced, err = e.otherLogins(c); err != nil {
			return err
		}
	}
	p := plan.New(e.m)
	err := e.planKeeping(p)
	_, isRefusal := finding.Refusal(err)
	if e.after = nil; isHere && (isRefusal || err == nil && p.IsEmpty()) {
		e.reportPresent(c, whole) // If writing would not help, the findings say what does.
		return nil
	}
	e.need = needsCopy
	return err
}

func (e *enrolment) authenticate(ctx context.Context, id Identity) error {
	return e.client.Authenticate(ctx, cmp.Or(e.accountToAsk(), e.issued.Account), id.Login, id.Key)
}
