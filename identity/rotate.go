package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// rotateAction is the change that has the server replace a key.
const rotateAction plan.Action = "rotate"

// Rotate has the server replace the host's API key, and stores the new one for every client. Before the request it
// has proved that the stored key works, and that each store which holds it can be written. From the request on,
// the end of ctx does not stop it.
//
// token, unless nil, gives a host factory token. That is redeemed only if the host has no working key,
// as after a reply that was lost.
func Rotate(ctx context.Context, m *machine.Machine, o Options, token func() (string, error)) (Report, error) {
	s, err := openStores(m, o)
	report := Report{Place: s.place, Reply: NotAsked}
	if err := cmp.Or(err, s.checkClients()); err != nil {
		return report, err
	}
	match, _, err := s.find("rotate")
	if report.Login = match.Login; !match.Found {
		report.Findings = match.Findings
		return report, err
	}
	if !isHost(match.Login) {
		return report, finding.Refuse(finding.IdentityLogin, match.Login,
			"the login "+match.Login+" is not a host's, so its key may be in use elsewhere, and was not changed",
			finding.Manual("change a person's key with the Conjur CLI"))
	}
	s.includeStoresOf(match.Login)
	host := applicant{
		scope: s, login: match.Login, client: sync.OnceValues(s.server), withheld: "the key was not changed",
	}
	r := rotation{enrolment: &enrolment{applicant: host, report: report}, hasToken: token != nil}
	if r.token = func() (string, error) { return "", nil }; r.hasToken {
		r.token = readOnce(token)
	}
	err = r.run(ctx)
	r.report.Findings = append(r.report.Findings, s.plaintextFindings()...)
	if dead, isDead := errors.AsType[deadKeyError](err); isDead {
		return r.recover(ctx, dead)
	}
	if err == nil && r.after != nil {
		s.reportRemaining(&r.report, r.after)
	}
	return r.report, err
}

// rotation gets its key by another request than an enrolment, and shares its locks and its way of saving.
type rotation struct {
	*enrolment
	hasToken bool
}

// deadKeyError says why the host has no key that works.
type deadKeyError struct{ error }

func (r rotation) run(ctx context.Context) error {
	if !r.options.DryRun {
		defer r.unlock()
		if _, err := r.queue(ctx); err != nil {
			return fmt.Errorf("%s: %w", r.withheld, err)
		}
	}
	if err := r.proveReady(ctx); err != nil {
		return err
	}
	request := plan.Change{Action: rotateAction, Path: r.login, Detail: "at " + r.appliance.Raw}
	if r.options.DryRun {
		r.report.Changes = append(r.report.Changes, request)
		return nil
	}
	if err := r.underStoreLocks(r.checkStores); err != nil {
		return err
	}
	if r.options.BeforeRedeeming != nil {
		r.options.BeforeRedeeming()
	}
	client, _ := r.client() // It has tried the old key.
	key, err := client.Patient(min(3*r.timeout(), longestPatience)).
		RotateKey(ctx, r.accountToAsk(), r.login, r.decision.kept.Key)
	ctx = context.WithoutCancel(ctx)
	if errors.Is(err, conjur.ErrUncertain) {
		return r.findLivingKey(ctx, err)
	} else if err != nil {
		r.report.Reply = replyOf(err)
		return serverError(fmt.Errorf("%s: %w", r.withheld, err), r.login,
			finding.Manual("ask a Conjur administrator whether this host may change its own key"))
	}
	r.report.Reply, r.issued = Issued, issuedKey{Host: conjur.Host{Login: r.login, APIKey: key}, at: time.Now()}
	r.reportUnplanned(request)
	if _, err := r.save(ctx); err != nil {
		return err
	}
	return r.verifyNewKey(ctx)
}

func (r rotation) timeout() time.Duration { return cmp.Or(r.options.Timeout, defaultTimeout) }

// proveReady finds the key that works, and makes sure that a new one would reach every place that has it.
func (r rotation) proveReady(ctx context.Context) error {
	c, err := r.read()
	if err != nil {
		return err
	}
	r.decision = decision{applicant: r.applicant, report: &r.report}
	d := &r.decision
	if d.stored, err = d.storedIdentities(c); err != nil && !r.options.Force {
		return fmt.Errorf("%s, because another client's store may hold it, and cannot be read: %w", r.withheld, err)
	}
	if hasOne, err := d.findWorkingKey(ctx); err != nil {
		return err
	} else if !hasOne {
		return deadKeyError{errors.New("the server rejects the stored key of " + r.login)}
	}
	for _, held := range d.stored {
		isWritten := slices.ContainsFunc(r.stores(), func(s *scope) bool { return s.isAt(held.place) })
		if held.Identity == d.kept && !isWritten && !r.options.Force {
			return finding.Refuse(finding.Refused, held.place.String(),
				fmt.Sprintf("%s, because %s also holds it, and would not get the new one", r.withheld, held.place),
				finding.Decide("if a client reads that copy, name every client with --client. If none does, remove it"))
		}
	}
	return cmp.Or(d.rehearse(c), d.checkNotFrozen())
}

// tryUntil authenticates until isSettled takes the answer or the time is up, and returns the last answer.
func (r rotation) tryUntil(ctx context.Context, key string, patience time.Duration, isSettled func(error) bool) error {
	client, _ := r.client() // It has tried the old key.
	for end := time.Now().Add(patience); ; time.Sleep(min(watchInterval, time.Until(end))) {
		if err := client.Authenticate(ctx, r.accountToAsk(), r.login, key); isSettled(err) || time.Now().After(end) {
			return err
		}
	}
}

func (r rotation) verifyNewKey(ctx context.Context) error {
	if err := r.tryUntil(ctx, r.issued.APIKey, followerLag, func(err error) bool { return err == nil }); err != nil {
		return fmt.Errorf("a new key was issued and stored, but %w. Try it again with `%s`", err, r.command("verify"))
	}
	return nil
}

// findLivingKey is for a request that brought no key. It watches the old one, since the server may only be slow.
func (r rotation) findLivingKey(ctx context.Context, lost error) error {
	isRejected := func(err error) bool { return errors.Is(err, conjur.ErrRejected) }
	patience := min(r.timeout(), shortestWaitForRequest)
	err := r.tryUntil(ctx, r.decision.kept.Key, patience, isRejected)
	r.report.Reply = Unknown
	switch {
	case isRejected(err):
		r.reportUnplanned(plan.Change{Action: rotateAction, Path: r.login, Detail: "the new key did not arrive"})
		return deadKeyError{fmt.Errorf("%w. The old key of %s no longer works, so the server has replaced it with "+
			"one that nobody has", lost, r.login)}
	case err != nil:
		return fmt.Errorf("%w. It is not known whether the stored key still works: %w. Once the server answers, "+
			"run `%s`", lost, err, r.command("verify"))
	}
	return fmt.Errorf("%w. The old key still worked %s later, and is still stored. It stops working if the server "+
		"carries out the request after all, so run `%s` in a few minutes", lost, patience, r.command("verify"))
}

// recover gets a key from the host factory, if there is a token.
func (r rotation) recover(ctx context.Context, dead deadKeyError) (Report, error) {
	if !r.hasToken {
		r.report.Reply = Rejected
		return r.report, finding.Refuse(finding.IdentityRejected, r.login,
			dead.Error()+". Only a host factory token or a Conjur administrator can give this host a working key",
			r.replaceDeadKey(r.login))
	}
	o := r.options
	o.Verify, o.Force = true, false
	if r.report.Reply == Unknown {
		ctx = context.WithoutCancel(ctx) // It is this run that has lost the key.
	}
	report, err := Enroll(ctx, r.m, o, r.login, r.token)
	report.Changes = append(r.report.Changes, report.Changes...)
	severity := finding.Info
	if err != nil {
		severity = finding.Warning
	}
	report.Findings.AddAs(severity, finding.IdentityRejected, r.login,
		dead.Error()+". The host therefore needs a key from its host factory", nil)
	return report, err
}
