package identity

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// keepPresent is for a store that has an identity, which stays. If it is this host's and in order,
// it goes to each other client's store that has none.
func (d *decision) keepPresent(ctx context.Context, c contents, whole []entry) (phase, error) {
	if d.kept = whole[0].Identity; d.kept.Login == d.login {
		if err := d.tryPresent(ctx, whole[0]); err != nil {
			return 0, err
		}
		if d.serves(c, d.kept) && !holdDifferentIdentities(whole) {
			if _, steps, err := d.keepSteps(c); err != nil || len(steps) > 0 {
				d.report.Login = d.login
				return copying, err
			}
		}
	}
	d.reportPresent(c, whole)
	return finished, nil
}

func (d *decision) reportPresent(c contents, whole []entry) {
	answers := d.askAll(c)
	findings := slices.Concat(d.judge(c, answers), d.accountFindings(), d.exposureFindings(), d.otherStoreFindings(),
		d.otherKeyFindings(whole[0].Identity))
	faults := where(answers, Answer.isFault)
	if len(faults) > 0 && !findings.With(finding.IdentityName).Proves(finding.Error) {
		findings.Add(finding.IdentityName,
			d.place.String(), "there is an identity under "+describe(whole)+
				", so no token was redeemed, but the identity is not found by "+clientsOf(faults),
			d.tryMigration(c, whole).remedyFor(faults[0]))
	}
	if whole[0].Login != d.login {
		findings = append(findings, d.otherLoginFinding(whole[0]))
	}
	d.report.Login, d.report.Names, d.report.Findings = whole[0].Login, namesIn(answers), findings
}

// tryPresent authenticates with the stored key of the host, for an enrolment that would not replace it.
// A server that is down only gives a warning, since the key may well be good.
func (d *decision) tryPresent(ctx context.Context, stored entry) error {
	untried := func(id finding.ID, why string) {
		d.notes.AddAs(finding.Warning, id, d.login,
			"the stored key of "+d.login+" was kept, but could not be tried: "+why,
			finding.NeedsPerson.Remedy(finding.Do("try it later").By(d.command("verify"))))
	}
	switch {
	case d.accountToAsk() == "":
		untried(finding.IdentityConfig, "no Conjur account is known")
		return nil
	case d.setting(conjurconf.Version).Text == "4":
		untried(finding.IdentityConfig, "the configuration is for Conjur 4")
		return nil
	}
	client, err := d.client()
	if err != nil {
		return err
	}
	try := func() error { return client.Authenticate(ctx, d.accountToAsk(), stored.Login, stored.Key) }
	err = try()
	for pause := firstPause; conjur.IsTemporary(err) && d.pause(ctx, pause); pause = nextPause(pause) {
		err = try()
	}
	d.report.Reply, d.report.Login = replyOf(err), d.login
	if conjur.IsTemporary(err) {
		untried(finding.IdentityUnreachable, err.Error())
		return nil
	}
	return d.authenticationError(err, stored)
}

// authenticationError is serverError for a stored key.
func (d *decision) authenticationError(err error, stored entry) error {
	if errors.Is(err, conjur.ErrWrongPath) {
		return refusal(d.wrongPath(err, stored.Login, stored.name))
	}
	return serverError(err, d.login, d.replaceDeadKey(d.login))
}

// otherLoginFinding is for an identity that keeps the host from getting its own.
func (d *decision) otherLoginFinding(stored entry) finding.Finding {
	remedy := d.keepPersonsLogin()
	if isOfAHost(stored.Login) {
		remedy = finding.NeedsDecision.Remedy(
			finding.Do("if this machine is the host that the stored identity names, correct --host-id"),
			finding.Do("if the identity came with a cloned image, replace it").By(d.enrollAgain(d.login)))
	}
	return finding.New(finding.IdentityLogin, stored.Login,
		fmt.Sprintf("the identity in %s is that of %s, not of %s, so no token was redeemed",
			d.place, stored.Login, d.login), remedy)
}

// keepPersonsLogin is the remedy for a store in which a person's login stands where the host's would.
func (d *decision) keepPersonsLogin() *finding.Remedy {
	apart := Options{URL: d.options.URL, Netrc: "NETRC"}
	return finding.NeedsDecision.Remedy(
		finding.Do("to keep that login, give the host a netrc file of its own").
			By(d.commandWith(apart, "enroll").Flag("host-id", hostID(d.login)).Flag("token-file", "FILE")),
		finding.Do("name that file as netrc_path in the settings of the host's clients"))
}
