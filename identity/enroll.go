package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// enrollAction is the change that redeems a token.
const enrollAction plan.Action = "enroll"

// Enroll redeems a host factory token and saves the identity, but only if the machine has
// none or Force is set: redeeming kills the host's previous key. With Verify, a key that the server
// rejects counts as none, and so does another host's; without it, they are errors. It calls token only
// when it is about to need it, at most once, and never in a dry run.
//
// Before the request it holds the lock of each store, and has proved that they can be written
// and that the clients will read them. If saving fails even so, the error names a private
// file that holds the key. A key that is on its way when ctx ends is still saved.
func Enroll(
	ctx context.Context, m *machine.Machine, o Options, id string, token func() (string, error),
) (Report, error) {
	s, err := openStores(m, o)
	e := &enrolment{
		scope: s, login: "host/" + hostID(id), readToken: token,
		report: Report{Place: s.place, Reply: NotAsked}, deadline: time.Now().Add(o.Wait),
	}
	if err := cmp.Or(err, checkLogin(e.login, s.place.Store), s.checkClients()); err != nil {
		return e.report, err
	}
	e.includeDoomedCopies()
	err = e.persist(ctx)
	e.report.Findings = slices.Concat(e.report.Findings, e.replaced, e.notes, e.connectionFindings(err))
	if err == nil && (e.report.Reply == Issued || e.report.Reply == Accepted && o.Verify) {
		e.forgetOtherHosts()
	}
	switch {
	case err != nil:
	case e.after != nil:
		s.reportRemaining(&e.report, e.after)
	case e.need != needsNothing:
		e.report.Findings = append(e.report.Findings, s.accountFindings()...)
	}
	return e.report, err
}

// need is what stands between the machine and its identity.
type need int

const (
	needsNothing need = iota
	// needsCopy means that the key is on the machine, but not everywhere that the clients look.
	needsCopy
	needsToken
)

// enrolment is no plan.Run, because its request changes the server and not the machine,
// and the steps are known only once that is answered.
type enrolment struct {
	*scope
	login     string
	readToken func() (string, error)
	deadline  time.Time

	token  string
	client *conjur.Client
	lock   *plan.Lock

	need need
	// kept is the stored identity that needsCopy is about.
	kept Identity
	// mayReplace says which of the companions' entries give way to it.
	mayReplace replaceable
	// replaced says why a stored identity does not count.
	replaced finding.List
	// tried is the stored identity that tryPresent has dealt with.
	tried Identity
	// notes says why the server gave no verdict on a stored key.
	notes finding.List
	// issued is the host that the server sent last, unless its key has died since.
	issued conjur.Host
	doubt  doubt

	report Report
	after  contents
}

// attempt goes on from where the last one failed.
func (e *enrolment) attempt(ctx context.Context) error {
	if e.issued.APIKey != "" {
		return e.confirm(ctx)
	}
	if e.lock == nil {
		if err := e.decideAndLock(ctx); err != nil || e.lock == nil {
			return err
		}
	}
	switch e.need {
	case needsNothing:
		return nil
	case needsCopy:
		return e.apply(e.planKeeping)
	}
	if err := e.redeem(ctx); err != nil {
		return err
	}
	return e.confirm(ctx)
}

// decideAndLock decides and, if there is work to do, takes the store's lock and decides again.
func (e *enrolment) decideAndLock(ctx context.Context) error {
	lockDirs, err := e.lockDirs()
	if err != nil {
		return err
	}
	if err := e.decide(ctx); err != nil || e.need == needsNothing {
		return err
	}
	if e.options.DryRun {
		return e.planOnly(lockDirs)
	}
	if e.need == needsToken { // A prompt must not keep others waiting for the lock.
		if err := e.prepareRequest(); err != nil {
			return err
		}
	}
	e.lock, err = plan.Hold(e.m, lockDirs...)
	if e.report.Changes = append(e.report.Changes, plan.Changes(e.lock.Done)...); err != nil {
		return err
	}
	return e.decide(ctx)
}

func (e *enrolment) unlock() {
	if e.lock != nil {
		e.lock.Release()
		e.lock = nil
	}
}

// planOnly is the dry run.
func (e *enrolment) planOnly(lockDirs []string) error {
	p := plan.New(e.m)
	err := makeDirs(p, lockDirs)
	if e.need == needsToken {
		e.report.Changes = append(plan.Changes(p.Steps()), e.request())
		return err
	}
	err = cmp.Or(err, e.planKeeping(p))
	e.report.Changes = plan.Changes(p.Steps())
	return err
}

func (e *enrolment) request() plan.Change {
	return plan.Change{Action: enrollAction, Path: e.login, Detail: "at " + e.appliance.Raw}
}

// decide reads the store and sets need. It fails if a token is needed and none may be redeemed.
func (e *enrolment) decide(ctx context.Context) error {
	e.need, e.replaced, e.report.Findings = needsNothing, nil, nil
	c, err := e.read()
	if err != nil {
		return err
	}
	switch whole := where(e.ownEntries(c), entry.isWhole); {
	case e.options.Force:
	case e.options.Verify:
		if hasOne, err := e.keepWorkingKey(ctx, c); hasOne || err != nil {
			return err
		}
	case len(whole) > 0:
		return e.keepPresent(ctx, c, whole)
	}
	if !e.options.Force {
		if err := e.proveAbsence(c); err != nil {
			return err
		}
	}
	if err := e.rehearse(c); err != nil {
		return err
	}
	for _, store := range where(e.stores(), func(s *scope) bool { return s.place.Store == Netrc }) {
		if err := e.m.CheckWrite(store.place.Path); err != nil {
			return cannotSave(err)
		}
	}
	e.need, e.report.Login = needsToken, e.login
	return nil
}

func cannotSave(cause error) error {
	return fmt.Errorf("no token was redeemed, because the key could not have been saved: %w", cause)
}

// keepPresent sets need if this host's identity is in order, and another client's store has none.
func (e *enrolment) keepPresent(ctx context.Context, c contents, whole []entry) error {
	id := whole[0].Identity
	if id.Login == e.login {
		if err := e.tryPresent(ctx, whole[0]); err != nil {
			return err
		}
	}
	if id.Login == e.login && e.serves(c, id) && !holdDifferentIdentities(whole) {
		if steps, err := e.copySteps(id, replacesNothing); err != nil || len(steps) > 0 {
			e.need, e.kept, e.mayReplace, e.report.Login = needsCopy, id, replacesNothing, id.Login
			return err
		}
	}
	e.reportPresent(c, whole)
	return nil
}

func (e *enrolment) reportPresent(c contents, whole []entry) {
	answers := e.askAll(c)
	findings := slices.Concat(e.judge(c, answers), e.accountFindings(), e.exposureFindings(), e.otherStoreFindings(),
		e.otherKeyFindings(whole[0].Identity))
	faults := where(answers, Answer.isFault)
	if len(faults) > 0 && !findings.With(finding.IdentityName).Proves(finding.Error) {
		findings.Error(finding.IdentityName,
			e.place.String(), "there is an identity under "+describe(whole)+
				", so no token was redeemed, but the identity is not found by "+clientsOf(faults),
			e.tryMigration(c, whole).remedyFor(faults[0]))
	}
	if whole[0].Login != e.login {
		findings = append(findings, e.otherLoginFinding(whole[0]))
	}
	e.report.Login, e.report.Names, e.report.Findings = whole[0].Login, namesIn(answers), findings
}

// proveAbsence fails unless it is certain that the machine holds no key that enrolling would kill.
func (e *enrolment) proveAbsence(c contents) error {
	if err := c.parseError(); err != nil {
		return fmt.Errorf("%w. The file may contain an identity, so no token was redeemed", err)
	}
	for _, f := range e.accountFindings() {
		if isErrorOrUnchecked(f) {
			return finding.Refuse(finding.IdentityAccount, f.Subject,
				f.Message+". That vault may contain an identity, so no token was redeemed", f.Remedy)
		}
	}
	if keyed := where(e.ownEntries(c), entry.hasStrayKey); len(keyed) > 0 && !e.options.Verify {
		return finding.Refuse(finding.IdentityEncoding, e.place.String(),
			describe(keyed)+
				" has a key that lacks a login or cannot be decoded, so no token was redeemed",
			onDecision("keep that key if it works for this host, and enrol again if not", e.enrollAgain(e.login)))
	}
	if twins := where(e.underOtherScheme(c), func(old entry) bool { return old.Login == e.login }); len(twins) > 0 {
		return finding.Refuse(finding.IdentityName, e.place.String(),
			"this host has an identity under "+describe(twins)+", so no token was redeemed",
			onDecision("if that is the same server, migrate the entry",
				e.command("migrate").Flag("name", twins[0].selector())))
	}
	if e.options.Verify {
		return nil // The keys in the other places have been tried.
	}
	place, there, err := e.findElsewhere()
	if len(there) > 0 {
		return finding.Refuse(finding.IdentityName, e.place.String(),
			place.String()+" already has the identity "+describe(there)+", so no token was redeemed",
			e.migrateFrom(place, there))
	}
	return err
}

// rehearse saves a made-up key on paper, to learn whether the real one would reach the clients.
func (e *enrolment) rehearse(c contents) error {
	id := Identity{e.login, rand.Text()}
	after, _, err := c.put(e.replacement(c, id))
	_, copyErr := e.copySteps(id, e.replacesFor(c, id))
	if err := cmp.Or(err, copyErr); err != nil || e.options.Force {
		return err
	}
	answers := e.askAll(after)
	for _, companion := range where(e.companions, func(s *scope) bool { return s.isChosen && s.planned != nil }) {
		answers = append(answers, companion.askAll(companion.planned)...)
	}
	if faults := where(answers, Answer.isFault); len(faults) > 0 {
		return finding.Refuse(faults[0].cause, e.place.String(),
			"no token was redeemed, because a new identity would not be found: "+explain(faults),
			finding.Decide("fix that first, or choose other clients with --client"))
	}
	return nil
}

// prepareRequest reads the token and the certificates, once, since either may come from a pipe.
func (e *enrolment) prepareRequest() error {
	if e.token == "" {
		token, err := e.readToken()
		token = trimSecret(token)
		if err := cmp.Or(err, checkSecret("token", token)); err != nil && len(e.replaced) > 0 {
			return fmt.Errorf("%s, but %w", e.replaced[0].Message, err)
		} else if err != nil {
			return err
		}
		e.token = token
	}
	return e.prepareClient()
}

func (e *enrolment) prepareClient() (err error) {
	if e.client == nil {
		e.client, err = e.server()
	}
	return err
}

// redeem asks for a new key, and saves it.
func (e *enrolment) redeem(ctx context.Context) error {
	if err := e.prepareRequest(); err != nil {
		return err
	}
	if err := e.checkWritable(); err != nil {
		return cannotSave(err)
	}
	if e.options.BeforeRedeeming != nil {
		e.options.BeforeRedeeming()
	}
	host, err := e.client.Patient(e.patience()).CreateHost(ctx, e.token, hostID(e.login))
	if err != nil {
		e.report.Reply = replyOf(err)
		e.doubt.note(err)
		return serverError(err, e.login,
			finding.Manual("get a new token from this host's host factory, and check --host-id"))
	}
	e.report.Reply, e.report.Login = Issued, host.Login
	e.reportUnplanned(e.request())
	e.issued, e.doubt.issuedAt, e.doubt.hasWorked = host, time.Now(), false
	return e.save(host)
}

// connectionFindings are the warnings that come of talking to the server.
func (e *enrolment) connectionFindings(outcome error) (findings finding.List) {
	if e.report.Reply == NotAsked {
		return nil
	}
	if account, host := e.account(), e.issued; account != "" && host.Account != "" && account != host.Account {
		findings.Warn(finding.IdentityConfig, host.Login,
			"the host is in the account "+host.Account+", not in "+account,
			finding.Automatic(e.command("configure").Flag("account", host.Account)))
	}
	if outcome == nil {
		findings = append(findings, e.doubtFindings()...)
	}
	return append(findings, e.plaintextFindings()...)
}
