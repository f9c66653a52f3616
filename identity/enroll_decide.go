package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// decision is one look at the stores, to learn what stands between the machine and its identity.
type decision struct {
	applicant
	report *Report
	// stored are the identities that it rests on.
	stored []storedIdentity
	// kept is the one that is to be copied.
	kept Identity
	// notes say why a stored identity does not count, or could not be tried.
	notes finding.List
}

// make returns finished, copying or redeeming. It fails if a token is needed and none may be redeemed.
func (d *decision) make(ctx context.Context) (phase, error) {
	c, err := d.read()
	if err != nil {
		return 0, err
	}
	var unread error
	d.stored, unread = d.storedIdentities(c)
	switch whole := where(d.ownEntries(c), entry.isWhole); {
	case d.options.Force:
	case d.options.Verify:
		if hasOne, err := d.findWorkingKey(ctx); err != nil {
			return 0, err
		} else if hasOne {
			return d.keepWorkingKey(c)
		}
		err = cmp.Or(unread, d.noteOtherLogin(c), d.proveAbsence(c))
	case len(whole) > 0:
		return d.keepPresent(ctx, c, whole)
	default:
		err = d.proveAbsence(c)
	}
	if err := cmp.Or(err, d.rehearse(c), d.checkNotFrozen()); err != nil {
		return 0, err
	}
	d.report.Login = d.login
	return redeeming, nil
}

func (d *decision) checkNotFrozen() error {
	for _, store := range where(d.stores(), func(s *scope) bool { return s.place.Store == Netrc }) {
		if err := d.m.CheckWrite(store.place.Path); err != nil {
			return d.cannotSave(err)
		}
	}
	return nil
}

func (a applicant) cannotSave(cause error) error {
	return fmt.Errorf("%s, because the key could not have been saved: %w", a.withheld, cause)
}

var errStoresChanged = errors.New("another run has changed the stored identities")

// checkCurrent is called under the stores' locks, which were not held while the decision was made.
func (d *decision) checkCurrent(c contents) error {
	if now, _ := d.storedIdentities(c); !slices.Equal(now, d.stored) {
		return errStoresChanged
	}
	return nil
}

// keepSteps gives the identity that is kept to the clients that lack it. Only one that the server
// has vouched for, under Verify, may replace another.
func (d *decision) keepSteps(c contents) (after contents, _ []step, _ error) {
	mayReplace := replacesNothing
	if d.options.Verify {
		mayReplace = d.replacesOnEnrolment(c, d.kept)
	}
	copies, err := d.copySteps(d.kept, mayReplace)
	if err != nil || d.serves(c, d.kept) {
		return c, copies, err
	}
	after, own, err := c.put(d.replacement(c, d.kept))
	return after, joinSteps(own, copies), err
}

// proveAbsence fails unless it is certain that the machine holds no key that enrolling would kill.
func (d *decision) proveAbsence(c contents) error {
	if err := c.parseError(); err != nil {
		return fmt.Errorf("%w. The file may contain an identity, so no token was redeemed", err)
	}
	for _, f := range d.accountFindings() {
		if isErrorOrUnchecked(f) {
			return finding.Refuse(finding.IdentityAccount, f.Subject,
				f.Message+". That vault may contain an identity, so no token was redeemed", f.Remedy)
		}
	}
	if keyed := where(d.ownEntries(c), entry.hasStrayKey); len(keyed) > 0 && !d.options.Verify {
		return finding.Refuse(finding.IdentityEncoding, d.place.String(),
			describe(keyed)+
				" has a key that lacks a login or cannot be decoded, so no token was redeemed",
			onDecision("keep that key if it works for this host, and enrol again if not", d.enrollAgain(d.login)))
	}
	if twins := where(d.underOtherScheme(c), func(old entry) bool { return old.Login == d.login }); len(twins) > 0 {
		return finding.Refuse(finding.IdentityName, d.place.String(),
			"this host has an identity under "+describe(twins)+", so no token was redeemed",
			onDecision("if that is the same server, migrate the entry",
				d.command("migrate").Flag("name", twins[0].selector())))
	}
	if d.options.Verify {
		return nil // The keys in the other places have been tried.
	}
	place, there, err := d.findElsewhere()
	if len(there) > 0 {
		return finding.Refuse(finding.IdentityName, d.place.String(),
			place.String()+" already has the identity "+describe(there)+", so no token was redeemed",
			d.migrateFrom(place, there))
	}
	return err
}

// rehearse saves a made-up key on paper, to learn whether the real one would reach the clients.
func (d *decision) rehearse(c contents) error {
	id := Identity{d.login, rand.Text()}
	after, _, err := c.put(d.replacement(c, id))
	_, copyErr := d.copySteps(id, d.replacesOnEnrolment(c, id))
	if err := cmp.Or(err, copyErr); err != nil || d.options.Force {
		return err
	}
	answers := d.askAll(after)
	for _, companion := range where(d.companions, func(s *scope) bool { return s.isChosen && s.planned != nil }) {
		answers = append(answers, companion.askAll(companion.planned)...)
	}
	if faults := where(answers, Answer.isFault); len(faults) > 0 {
		return finding.Refuse(faults[0].cause, d.place.String(),
			d.withheld+", because a new identity would not be found: "+explain(faults),
			finding.Decide("fix that first, or choose other clients with --client"))
	}
	return nil
}
