package salt

import (
	"context"
	"fmt"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// TrustBySignIn is Trust with the key that one of the daemon's masters sends when it accepts a sign-in.
// A dry run signs in too, since it has no other way to see the key.
func TrustBySignIn(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, pin keys.Pin, timeout time.Duration, mode keydir.Mode,
) (keydir.Repair, error) {
	d, err := daemonToTrust(m, scope)
	if err != nil {
		return keydir.Repair{}, err
	}
	if d.isNamed && len(d.config.Files) == 0 {
		return keydir.Repair{}, finding.Invalidf("no configuration file names a master for %s. "+
			"Add --config-dir, or give the master's key with --master-pub", d.Path)
	}
	if cached := d.cachedMasterKey(m); cached.Key != nil &&
		cached.Key.Kind == keys.Public && pin.Matches(cached.Key) {
		return Trust(m, scope, cached.Key, pin, mode)
	}
	c, err := newClient(m, d)
	if err == nil {
		err = c.whyNotSignIn()
	}
	if err != nil {
		return keydir.Repair{}, fmt.Errorf("the master's key cannot be fetched from the master: %w. "+
			"Give a copy of it with --master-pub", err)
	}
	q := inquiry.Inquiry{Asked: inquiry.SignIn, Timeout: timeout}
	j := new(LiveReport).judgeOf(m, c, q)
	j.answers = c.askAll(ctx, q)
	for _, a := range j.answers {
		if a.signIn.Key != nil && pin.Matches(a.signIn.Key) {
			return j.trustSentKey(a, mode)
		}
	}
	return keydir.Repair{}, j.whyNoKey(pin)
}

func (j judge) trustSentKey(a answer, mode keydir.Mode) (keydir.Repair, error) {
	repair, err := trustKey(j.m, j.daemon, a.signIn.Key, mode)
	if other, isSplit := j.masterWithAnotherKey(a); isSplit && !j.verifiesSignature() {
		repair.Findings.AddAs(finding.Warning, finding.SaltMasterKeyChanged, other.master.String(),
			fmt.Sprintf("the master at %s has a different key, so this %s will refuse it", other.master, j.noun()),
			finding.Manual("give all the masters the same master.pem and master.pub"))
	}
	return repair, err
}

// whyNoKey is the refusal for masters of which none sent the pinned key.
func (j judge) whyNoKey(pin keys.Pin) error {
	for _, a := range j.answers {
		if a.err != nil {
			j.reportFailure(a)
		} else if a.signIn.Verdict != wire.Accepted {
			j.checkSignIn(a)
		}
	}
	if len(*j.Findings) > 0 {
		f := j.Findings.Sorted()[0]
		message := f.Message +
			". A master sends its key only to a minion that has authenticated, so nothing was changed"
		if f.Remedy == nil {
			return fmt.Errorf("%s. Give a copy of the key with --master-pub", message)
		}
		return finding.Refuse(f.ID, f.Subject, message,
			f.Remedy.Then(finding.Do("run this command again, or give a copy of the master's key with --master-pub")))
	}
	a := j.answers[0]
	return finding.Refuse(finding.SaltMasterFingerMismatch, a.master.String(),
		fmt.Sprintf("the key that the master at %s sends does not match: %s", a.master, pin.Mismatch(a.signIn.Key)),
		finding.NeedsFingerprint.Remedy(j.readMastersFingerprint().On(a.master.Host)).
			Then(finding.Do("compare it with the fingerprint that you gave. If they are the same, another machine is "+
				"answering in the master's place")))
}
