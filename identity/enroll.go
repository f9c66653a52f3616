package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// enrollAction is the change that redeems a token.
const enrollAction plan.Action = "enroll"

// Enroll redeems a host factory token and saves the identity, but only if the machine has
// none or Force is set: redeeming kills the host's previous key. It calls token only when it
// is about to need it, and never in a dry run.
//
// Before the request it holds the store's lock, and has proved that the store can be written
// and that the clients will read it. If saving fails even so, the error names a private
// file that holds the key.
func Enroll(
	ctx context.Context, m *machine.Machine, o Options, hostID string, token func() (string, error),
) (Report, error) {
	s, err := openScope(m, o)
	e := &enrolment{scope: s, login: "host/" + strings.TrimPrefix(hostID, "host/"), report: Report{Place: s.place}}
	if err := cmp.Or(err, checkLogin(e.login, s.place.Store), s.checkClients()); err != nil {
		return e.report, err
	}
	err = e.run(ctx, token)
	switch {
	case err != nil:
	case e.after != nil:
		s.reportRemaining(&e.report, e.after)
	case !e.isPresent:
		e.report.Findings = s.accountFindings()
	}
	return e.report, err
}

type enrolment struct {
	*scope
	login string

	report    Report
	isPresent bool
	after     contents
}

// run decides, takes the store's lock, and decides again. It is no plan.Run, because the request
// changes the server and not the machine, and the steps are known only once it is answered.
func (e *enrolment) run(ctx context.Context, readToken func() (string, error)) error {
	lockDir, err := e.lockDir()
	if err != nil {
		return err
	}
	if _, err := e.decide(); err != nil || e.isPresent {
		return err
	}
	request := plan.Change{Action: enrollAction, Path: e.login, Detail: "at " + e.appliance.Raw}
	if e.options.DryRun {
		p := plan.New(e.m)
		if err := p.MakeDir(lockDir, 0o755, nil); err != nil {
			return err
		}
		e.report.Changes = append(plan.Changes(p.Steps()), request)
		return nil
	}
	token, err := readToken()
	if err != nil {
		return err
	}
	token = trimSecret(token)
	server, err := e.server()
	if err := cmp.Or(checkSecret("token", token), err); err != nil {
		return err
	}
	lock, err := plan.Hold(e.m, lockDir)
	defer lock.Release()
	if e.report.Changes = plan.Changes(lock.Done); err != nil {
		return err
	}
	c, err := e.decide()
	if err != nil || e.isPresent {
		return err
	}
	host, err := e.redeem(ctx, c, server, token)
	if err != nil {
		return err
	}
	e.report.Changes = append(e.report.Changes, request)
	if err := e.save(lock, Identity{host.Login, host.APIKey}); err != nil {
		return e.writeRecoveryFile(host, err)
	}
	return nil
}

// decide reads the store. It sets isPresent if no token is needed, and fails if none may be redeemed.
func (e *enrolment) decide() (contents, error) {
	c, err := e.read()
	if err != nil {
		return nil, err
	}
	if whole := where(e.ownEntries(c), entry.isWhole); len(whole) > 0 && !e.options.Force {
		e.reportPresent(c, whole)
		return c, nil
	}
	if !e.options.Force {
		if err := e.proveAbsence(c); err != nil {
			return nil, err
		}
	}
	if err := e.rehearse(c); err != nil {
		return nil, err
	}
	if e.place.Store == Netrc {
		if err := e.m.CheckWrite(e.place.Path); err != nil {
			return nil, fmt.Errorf("no token was redeemed, because the key could not have been saved: %w", err)
		}
	}
	e.report.Login = e.login
	return c, nil
}

func (e *enrolment) reportPresent(c contents, whole []entry) {
	answers := e.askAll(c)
	findings := slices.Concat(e.judge(c, answers), e.accountFindings(), e.exposureFindings(), e.otherStoreFindings())
	faults := where(answers, Answer.isFault)
	if len(faults) > 0 && !findings.With(finding.IdentityName).Proves(finding.Error) {
		findings.Error(finding.IdentityName,
			e.place.String(), "there is an identity under "+describe(whole)+
				", so no token was redeemed, but it is not found by "+clientsOf(faults),
			e.tryMigration(c, whole).remedyFor(faults[0]))
	}
	if have := whole[0].Login; have != e.login {
		findings.Warn(finding.IdentityLogin, have,
			"the stored identity is that of "+have+", and not of "+e.login+"; it may have come with a cloned image",
			onDecision("if it is not this host's, delete it and then enrol again", e.command("delete")))
	}
	e.isPresent, e.report.Login, e.report.Names, e.report.Findings = true, whole[0].Login, namesIn(answers), findings
}

// proveAbsence fails unless it is certain that the machine holds no key that enrolling would kill.
func (e *enrolment) proveAbsence(c contents) error {
	if err := c.parseError(); err != nil {
		return fmt.Errorf("%w; it may hold an identity, so no token was redeemed", err)
	}
	for _, f := range e.accountFindings() {
		if isErrorOrUnchecked(f) {
			return finding.Refuse(finding.IdentityAccount, f.Subject,
				f.Message+"; that vault may hold an identity, so no token was redeemed", f.Remedy)
		}
	}
	if keyed := where(e.ownEntries(c), func(old entry) bool { return old.Key != "" }); len(keyed) > 0 {
		return finding.Refuse(finding.IdentityEncoding, e.place.String(),
			describe(keyed)+
				" holds a key that lacks a login or cannot be decoded, so no token was redeemed"+forceOverrides,
			onDecision("if that key is of no use, delete it and then enrol again", e.command("delete")))
	}
	if twins := where(e.underOtherScheme(c), func(old entry) bool { return old.Login == e.login }); len(twins) > 0 {
		return finding.Refuse(finding.IdentityName, e.place.String(),
			"this host has an identity under "+describe(twins)+", so no token was redeemed"+forceOverrides,
			onDecision("if that is the same server", e.command("migrate").Flag("name", twins[0].selector())))
	}
	place, there, err := e.findElsewhere()
	if len(there) > 0 {
		return finding.Refuse(finding.IdentityName, e.place.String(),
			place.String()+" holds the identity "+describe(there)+", so no token was redeemed",
			e.migrateFrom(place, there))
	}
	return err
}

// rehearse saves a made-up key on paper, to learn whether the real one would reach the clients.
func (e *enrolment) rehearse(c contents) error {
	after, _, err := c.put(e.replacement(c, Identity{e.login, rand.Text()}))
	if err != nil || e.options.Force {
		return err
	}
	if faults := where(e.askAll(after), Answer.isFault); len(faults) > 0 {
		return finding.Refuse(faults[0].cause, e.place.String(),
			"no token was redeemed, because a new identity would not be found: "+explain(faults)+forceOverrides,
			finding.Decide("mend that first, or choose other clients with --client"))
	}
	return nil
}

func (e *enrolment) redeem(ctx context.Context, c contents, server *conjur.Client, token string) (conjur.Host, error) {
	if err := c.checkWritable(); err != nil {
		return conjur.Host{}, fmt.Errorf("no token was redeemed, because the key could not have been saved: %w", err)
	}
	e.report.Findings = e.plaintextFindings()
	host, err := server.CreateHost(ctx, token, strings.TrimPrefix(e.login, "host/"))
	if err != nil {
		return host, serverError(err, e.login,
			finding.Manual("get a new token for this host's factory, and check --host-id"))
	}
	e.report.Login = host.Login
	if account := e.account(); account != "" && host.Account != "" && account != host.Account {
		e.report.Findings.Warn(finding.IdentityConfig, host.Login,
			"the host is in the account "+host.Account+", and not in "+account,
			finding.Automatic(e.command("configure").Flag("account", host.Account)))
	}
	return host, nil
}

// save reads the store again, since other programs do not heed the lock while the server answers.
func (e *enrolment) save(lock *plan.Lock, id Identity) error {
	c, err := e.read()
	if err := cmp.Or(err, checkLogin(id.Login, e.place.Store), checkSecret("key", id.Key)); err != nil {
		return err
	}
	reported := len(lock.Done)
	err = lock.Apply(func(p *plan.Plan) error {
		after, steps, err := c.put(e.replacement(c, id))
		e.after = after
		p.Add(steps...)
		return err
	})
	e.report.Changes = append(e.report.Changes, plan.Changes(lock.Done[reported:])...)
	return err
}

// writeRecoveryFile writes the only copy of a key to the first place that takes it. Its error is of
// no class, whatever the cause's: the call was sound, and a change was made.
func (e *enrolment) writeRecoveryFile(host conjur.Host, cause error) error {
	failure := fmt.Sprintf("the server issued a key for %s, but saving it failed: %s", host.Login, cause.Error())
	beside, _ := e.lockDir()
	home, _ := e.m.Home()
	dirs := []string{beside, home, "/var/tmp", "/tmp", "/dev/shm", "/"}
	if e.m.IsWindows() {
		dirs = []string{beside, home, e.m.Expand(`%SystemRoot%\Temp`), e.m.Expand("%ProgramData%")}
	}
	for _, dir := range where(dirs, e.m.IsAbs) {
		// The name cannot be guessed, so nobody can have made the file ahead of us.
		path := e.m.Join(dir, "nodetrust-recovery-"+strings.ToLower(rand.Text()[:12])+".key")
		if e.m.WriteFile(path, machine.Content{Data: []byte(host.APIKey + "\n"), Secret: true}) == nil {
			change := plan.Change{Action: plan.Create, Path: path, Detail: "the key that could not be saved"}
			e.report.Changes = append(e.report.Changes, change)
			return fmt.Errorf("%s; the key is in the private file %s and nowhere else: mend the cause, run `%s`, "+
				"and delete that file",
				failure, path, e.command("store").Flag("login", host.Login).Flag("key-file", e.m.CallerPath(path)))
		}
	}
	return fmt.Errorf("%s; no recovery file could be written either, so enrol again while the token lives", failure)
}
