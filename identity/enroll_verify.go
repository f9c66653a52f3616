package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// storedIdentity is a whole entry, and where it is.
type storedIdentity struct {
	entry
	place Place
}

// storedIdentities lists the appliance's identities in every place. The error is for one that could not be read.
func (d *decision) storedIdentities(c contents) (stored []storedIdentity, unread error) {
	add := func(place Place, c contents) {
		for _, old := range d.ownEntries(c) {
			if old.Login = cmp.Or(old.Login, d.login); old.isWhole() { // A key without a login may be the host's.
				stored = append(stored, storedIdentity{old, place})
			}
		}
	}
	add(d.place, c)
	for _, place := range d.otherPlaces() {
		if other, err := d.readAt(place); err == nil {
			add(place, other)
		} else if !errors.Is(err, machine.ErrNoVault) {
			unread = cmp.Or(unread, err)
		}
	}
	return stored, unread
}

// findWorkingKey looks for a key of the host that the server accepts, wherever the machine has one, and
// sets kept if there is one. Redeeming a token would kill it.
func (d *decision) findWorkingKey(ctx context.Context) (hasOne bool, _ error) {
	client, err := d.client()
	if err := cmp.Or(d.needAccount(), err); err != nil {
		return false, err
	}
	var dead finding.List
	tried := map[Identity]bool{}
	for _, old := range d.stored {
		if old.Login != d.login || tried[old.Identity] {
			continue
		}
		tried[old.Identity] = true
		err := client.Authenticate(ctx, d.accountToAsk(), old.Login, old.Key)
		if d.report.Reply, d.report.Login = replyOf(err), d.login; err == nil {
			d.kept = old.Identity
			return true, nil
		} else if !errors.Is(err, conjur.ErrRejected) {
			return false, d.authenticationError(err, old.entry)
		}
		dead.AddAs(finding.Info, finding.IdentityRejected, d.login,
			"the server rejected the key in "+old.place.String()+", so the host needs a new one", nil)
	}
	d.notes = dead
	return false, nil
}

// noteOtherLogin names another host's identity that this host's would replace, and refuses to replace a person's.
func (d *decision) noteOtherLogin(c contents) error {
	others := where(d.ownEntries(c), func(old entry) bool { return old.isWhole() && old.Login != d.login })
	if len(others) == 0 {
		return nil
	}
	old := others[0]
	if !isOfAHost(old.Login) {
		return finding.Refuse(finding.IdentityLogin, old.Login,
			d.place.String()+" has "+old.String()+", whose login is not a host's, so it was not replaced",
			d.keepPersonsLogin())
	}
	d.notes.AddAs(finding.Info, finding.IdentityLogin, old.Login, d.place.String()+" had the identity of "+old.Login+
		", as happens with a cloned image, so "+d.login+" needs its own", nil)
	return nil
}

// keepWorkingKey decides whether the clients need a copy of a key that works.
func (d *decision) keepWorkingKey(c contents) (phase, error) {
	if !d.serves(c, d.kept) {
		if err := d.noteOtherLogin(c); err != nil {
			return 0, err
		}
	}
	whole := where(d.ownEntries(c), entry.isWhole)
	isHere := slices.ContainsFunc(whole, func(old entry) bool { return old.Identity == d.kept })
	_, steps, err := d.keepSteps(c)
	if _, isRefusal := finding.Refusal(err); isHere && (isRefusal || err == nil && len(steps) == 0) {
		d.reportPresent(c, whole) // If writing would not help, the findings say what does.
		return finished, nil
	}
	return copying, err
}
