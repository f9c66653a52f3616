package identity

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// tryPresent authenticates with the stored key of the host, for an enrolment that would not replace it.
// A server that is down only gives a warning, since the key may well be good.
func (e *enrolment) tryPresent(ctx context.Context, stored entry) error {
	if e.tried == stored.Identity {
		return nil // The enrolment decides a second time under the lock.
	}
	untried := func(id finding.ID, why string) {
		e.notes.Warn(id, e.login, "the stored key of "+e.login+" was kept, but could not be tried: "+why,
			finding.NeedsPerson.Remedy(finding.Do("try it later").By(e.command("verify"))))
	}
	e.tried, e.notes = stored.Identity, nil
	switch {
	case e.accountToAsk() == "":
		untried(finding.IdentityConfig, "no Conjur account is known")
		return nil
	case e.setting(conjurconf.Version).Text == "4":
		untried(finding.IdentityConfig, "the configuration is for Conjur 4")
		return nil
	}
	if err := e.prepareClient(); err != nil {
		return err
	}
	err := e.authenticate(ctx, stored.Identity)
	for pause := firstPause; conjur.IsTemporary(err) && e.pause(ctx, pause); pause = nextPause(pause) {
		err = e.authenticate(ctx, stored.Identity)
	}
	e.report.Reply, e.report.Login = replyOf(err), e.login
	if conjur.IsTemporary(err) {
		untried(finding.IdentityUnreachable, err.Error())
		return nil
	}
	return e.authenticationError(err, stored)
}

// authenticationError is serverError for a stored key.
func (e *enrolment) authenticationError(err error, stored entry) error {
	if errors.Is(err, conjur.ErrWrongPath) {
		return refusal(e.wrongPath(err, stored.Login, stored.name))
	}
	return serverError(err, e.login, e.replaceDeadKey(e.login))
}

// otherLoginFinding is for an identity that keeps the host from getting its own.
func (e *enrolment) otherLoginFinding(stored entry) finding.Finding {
	remedy := e.keepPersonsLogin()
	if isOfAHost(stored.Login) {
		remedy = finding.NeedsDecision.Remedy(
			finding.Do("if this machine is the host that the stored identity names, correct --host-id"),
			finding.Do("if the identity came with a cloned image, replace it").By(e.enrollAgain(e.login)))
	}
	return finding.New(finding.Error, finding.IdentityLogin, stored.Login,
		fmt.Sprintf("the identity in %s is that of %s, not of %s, so no token was redeemed",
			e.place, stored.Login, e.login), remedy)
}

// keepPersonsLogin is the remedy for a store in which a person's login stands where the host's would.
func (e *enrolment) keepPersonsLogin() *finding.Remedy {
	apart := Options{URL: e.options.URL, Netrc: "NETRC"}
	return finding.NeedsDecision.Remedy(
		finding.Do("to keep that login, give the host a netrc file of its own").
			By(e.commandWith(apart, "enroll").Flag("host-id", hostID(e.login)).Flag("token-file", "FILE")),
		finding.Do("name that file as netrc_path in the settings of the host's clients"))
}
