package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// enrollAction is the change that redeems a token.
const enrollAction plan.Action = "enroll"

// Enroll redeems a host factory token and saves the identity, but only if the machine has
// none or Force is set: redeeming kills the host's previous key. With Verify, a key that the server
// rejects counts as none, and so does another host's; without it, they are errors. It calls token only
// when it is about to need it, at most once, and never in a dry run.
//
// Before the request it has proved that each store can be written, and that the clients will read it.
// If saving fails even so, the error names a private file that holds the key. A key that is on its way
// when ctx ends is still saved. While it waits, it holds up only another enrolment of the same identity.
func Enroll(
	ctx context.Context, m *machine.Machine, o Options, id string, token func() (string, error),
) (Report, error) {
	s, err := openStores(m, o)
	report := Report{Place: s.place, Reply: NotAsked}
	host := applicant{
		scope: s, login: "host/" + hostID(id), client: sync.OnceValues(s.server), deadline: time.Now().Add(o.Wait),
		withheld: "no token was redeemed",
	}
	if err := cmp.Or(err, checkLogin(host.login, s.place.Store), s.checkClients()); err != nil {
		return report, err
	}
	s.includeStoresOf(host.login)
	e := &enrolment{applicant: host, token: readOnce(token), report: report}
	err = e.run(ctx)
	e.report.Findings = slices.Concat(e.report.Findings, e.decision.notes, e.connectionFindings(err))
	if err == nil && (e.report.Reply == Issued || e.report.Reply == Accepted && o.Verify) {
		s.forgetOtherHosts(&e.report)
	}
	if err == nil && e.after != nil {
		s.reportRemaining(&e.report, e.after)
	}
	return e.report, err
}

// readOnce is for a token, which may come from a pipe.
func readOnce(read func() (string, error)) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		token, err := read()
		token = trimSecret(token)
		return token, cmp.Or(err, checkSecret("token", token))
	})
}

// phase is what an enrolment does next.
type phase int

const (
	// deciding reads the stores and tries their keys. It leads to copying, queuing, redeeming or finished.
	deciding phase = iota
	// copying gives a key that the machine has to the clients that lack it.
	copying
	// queuing waits for other enrolments of the identity. It leads back to deciding, since one may have got a key.
	queuing
	// redeeming sends the token.
	redeeming
	// saving stores the key that came.
	saving
	// confirming tries that key. It leads back to redeeming if a late request has killed it.
	confirming
	finished
)

// applicant is the host that is to be enrolled, with its server and the time that it has.
type applicant struct {
	*scope
	login    string
	client   func() (*conjur.Client, error)
	deadline time.Time
	// withheld says that the request was not made, as a clause.
	withheld string
}

// enrolment is no plan.Run, because its request changes the server and not the machine,
// and the steps are known only once that is answered.
type enrolment struct {
	applicant
	token func() (string, error)

	phase    phase
	decision decision
	// unlocks let the next enrolment of the identity in. There are none before queuing.
	unlocks []func()
	issued  issuedKey
	late    lateRequests

	report Report
	// after is the scope's store as it was left, and nil if nothing was to be written.
	after contents
}

// run goes through the phases. It tries again, with growing pauses, until a failure is final or the time is up.
func (e *enrolment) run(ctx context.Context) error {
	phases := map[phase]func(context.Context) (phase, error){
		deciding: e.decide, copying: e.copyKey, queuing: e.queue,
		redeeming: e.redeem, saving: e.save, confirming: e.confirm,
	}
	if dirs, err := e.lockDirs(); err == nil && !e.options.DryRun {
		e.m.ClearLocks(dirs...) // An enrolment that was killed after it had stored its key leaves nothing else to do.
	}
	defer e.unlock()
	for pause := firstPause; e.phase != finished; {
		next, err := phases[e.phase](ctx)
		switch {
		case err == nil:
			e.phase = next
			continue
		case errors.Is(err, errStoresChanged):
			e.phase = deciding
			continue
		case e.late.lastFailure != nil:
			// The lock is kept, or another enrolment would store a key that the late request kills.
		case e.hasKey():
			e.unlock()
		default:
			e.unlock()
			e.phase = deciding
		}
		if !mayPass(err) || !e.pause(ctx, pause) {
			return e.giveUp(ctx, err)
		}
		pause = nextPause(pause)
	}
	return nil
}

func (e *enrolment) hasKey() bool { return e.phase == saving || e.phase == confirming }

func (e *enrolment) decide(ctx context.Context) (phase, error) {
	e.report.Findings, e.decision = nil, decision{applicant: e.applicant, report: &e.report}
	next, err := e.decision.make(ctx)
	switch {
	case err != nil || next != redeeming:
		return next, err
	case e.options.DryRun:
		p := plan.New(e.m)
		dirs, err := e.lockDirs()
		err = cmp.Or(err, makeDirs(p, dirs))
		e.report.Changes, e.report.Findings = append(plan.Changes(p.Steps()), e.request()), e.accountFindings()
		return finished, err
	case e.unlocks == nil:
		return queuing, nil
	}
	return redeeming, nil
}

func (e *enrolment) copyKey(context.Context) (phase, error) {
	var after contents
	changes, err := e.change(func(c contents) (steps []step, err error) {
		after, steps, err = e.decision.keepSteps(c)
		return steps, cmp.Or(e.decision.checkCurrent(c), err)
	})
	if e.report.Changes = append(e.report.Changes, changes...); err == nil {
		e.after = after
	}
	return finished, err
}

// queue reads the token and the certificates before it locks, so that a prompt keeps nobody waiting.
func (e *enrolment) queue(context.Context) (phase, error) {
	if _, err := e.token(); err != nil {
		if whyNeeded := e.decision.notes; len(whyNeeded) > 0 {
			err = fmt.Errorf("%s, but %w", whyNeeded[0].Message, err)
		}
		return 0, err
	}
	if _, err := e.client(); err != nil {
		return 0, err
	}
	if err := e.underStoreLocks(func() error { return nil }); err != nil { // That makes the directories.
		return 0, err
	}
	locks := lists.Map(e.stores(), (*scope).enrolmentLock)
	slices.Sort(locks) // so that no two enrolments wait for each other
	for _, lock := range slices.Compact(locks) {
		unlock, err := e.m.LockAs(e.m.Dir(lock), e.m.Base(lock))
		if err != nil {
			return 0, err
		}
		e.unlocks = append(e.unlocks, unlock)
	}
	return deciding, nil
}

// enrolmentLock is the path of the lock on the appliance's identity in the scope's store. Only enrolments take it.
func (s *scope) enrolmentLock() string {
	dir, _ := s.lockDir() // The store has just been locked.
	guarded := s.appliance.Endpoint()
	if s.place.Store == Netrc {
		netrc, _ := s.m.Resolve(s.place.Path)
		guarded += " " + s.m.PathKey(netrc)
	}
	return s.m.Join(dir, fmt.Sprintf("%s-enroll-%08x", machine.LockName, crc32.ChecksumIEEE([]byte(guarded))))
}

func (e *enrolment) unlock() {
	for _, unlock := range e.unlocks {
		unlock()
	}
	e.unlocks = nil
}

// underStoreLocks is for work that does not wait, since every run that writes in those directories needs their locks.
func (e *enrolment) underStoreLocks(work func() error) error {
	dirs, err := e.lockDirs()
	if err != nil {
		return err
	}
	lock, err := plan.Hold(e.m, e.options.mode(), dirs...)
	defer lock.Release()
	if e.report.Changes = append(e.report.Changes, plan.Changes(lock.Done)...); err != nil {
		return err
	}
	return work()
}

func (e *enrolment) redeem(ctx context.Context) (phase, error) {
	if err := e.underStoreLocks(e.checkStores); err != nil {
		return 0, err
	}
	if e.options.BeforeRedeeming != nil {
		e.options.BeforeRedeeming()
	}
	token, _ := e.token() // queue has read both.
	client, _ := e.client()
	host, err := client.Patient(e.patience()).CreateHost(ctx, token, hostID(e.login))
	if err != nil {
		e.report.Reply = replyOf(err)
		if errors.Is(err, conjur.ErrUncertain) {
			e.late.lastFailure = err
			e.late.open++
		}
		return 0, serverError(err, e.login,
			finding.Manual("get a new token from this host's host factory, and check --host-id"))
	}
	e.report.Reply, e.report.Login, e.issued = Issued, host.Login, issuedKey{Host: host, at: time.Now()}
	e.reportUnplanned(e.request())
	return saving, nil
}

func (e *enrolment) request() plan.Change {
	return plan.Change{Action: enrollAction, Path: e.login, Detail: "at " + e.appliance.Raw}
}

// connectionFindings are the warnings that come of talking to the server.
func (e *enrolment) connectionFindings(outcome error) (findings finding.List) {
	if e.report.Reply == NotAsked {
		return nil
	}
	if account, host := e.account(), e.issued; account != "" && host.Account != "" && account != host.Account {
		findings.AddAs(finding.Warning, finding.IdentityConfig, host.Login,
			"the host is in the account "+host.Account+", not in "+account,
			finding.InAnotherRun(e.command("configure").Flag("account", host.Account)))
	}
	if outcome == nil {
		findings = append(findings, e.late.findings(e.applicant)...)
	}
	return append(findings, e.plaintextFindings()...)
}
