package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// checkSignIn reports a master that does not let the daemon in.
func (j judge) checkSignIn(a answer) {
	subject := a.master.String()
	if err := j.whyNotSignIn(); err != nil && j.inquiry.Asked == inquiry.SignIn && !j.inquiry.IsUnprompted {
		j.Findings.CouldNotCheck(subject, fmt.Errorf("nodetrust did not try to authenticate to %s: %w", a.master, err))
	}
	switch a.signIn.Verdict {
	case wire.Pending:
		message := fmt.Sprintf("the key of %s is pending on the master at %s. The %s gets no jobs until someone "+
			"accepts the key", j.ID, a.master, j.noun())
		if former := j.config.OverriddenID(j.m); former != "" {
			message += fmt.Sprintf(". It had the id %s, until %s set this one", former,
				j.config.Settings.Get("id").Origin)
		}
		if j.config.Settings.Get("autosign_grains").IsTrue() {
			message += ". The master may still accept it automatically when the service itself authenticates, " +
				"because nodetrust sends no autosign_grains"
		}
		j.Findings.Add(finding.SaltSignInPending, subject, message, finding.NeedsPerson.Remedy(
			j.onMaster(a, "check that the pending key has "+j.fingerprintsOnMaster(), j.saltKey("finger")),
			j.onMaster(a, "if the fingerprint matches, accept the key", j.saltKey("accept"))))
	case wire.Refused:
		j.Findings.Add(finding.SaltSignInRefused, subject,
			fmt.Sprintf("the master at %s refuses the key of %s, so the %s exits. "+
				"Either the master has a different key for this id, or the id was rejected", a.master, j.ID, j.noun()),
			j.refusalRemedy(a))
	case wire.Full:
		j.Findings.Add(finding.SaltSignInFull, subject,
			fmt.Sprintf("the master at %s refuses %s, because it already has as many minions as max_minions allows",
				a.master, j.ID),
			finding.NeedsPerson.Remedy(finding.Do("raise max_minions, and restart salt-master").On(a.master.Host)))
	}
}

func (j judge) refusalRemedy(a answer) *finding.Remedy {
	repair := shell.POSIX.Call("nodetrust", "repair").Switch("live", true).
		Flag("fingerprint", j.own.public.Key.SaltFingerprint(keys.SHA256))
	return finding.NeedsDecision.Remedy(
		j.onMaster(a, "see whether the key is denied or rejected. It has "+j.fingerprintsOnMaster(),
			j.saltKey("finger")),
		j.onMaster(a, "if it is denied, and no other machine should have this id, accept it in place of the old key",
			repair),
		j.onMaster(a, "if it was rejected by mistake, accept it", j.saltKey("accept").Switch("include-rejected", true)),
	).Then(finding.Do("start the " + j.noun() + " again").By(j.config.RestartCommand(j.m)))
}

func (judge) onMaster(a answer, text string, call shell.Call) finding.Step {
	return finding.Do(text).By(call).On(a.master.Host)
}

// saltKey is the salt-key command that does something to this daemon's id, and to no other.
func (j judge) saltKey(action string) shell.Call {
	return shell.POSIX.Call("salt-key").Flag(action, glob.Literal(j.ID))
}

// fingerprintsOnMaster is what salt-key prints for this daemon's key, on a master with the same hash_type.
// No reply tells the master's version, so it gives both forms.
func (j judge) fingerprintsOnMaster() string {
	sent := []byte(keys.SaltSentText(j.own.public.Data, j.version.Version))
	return fmt.Sprintf("the first of these fingerprints, or in Salt 3008 and later the second: %s, %s",
		keys.SaltKeyFingerprint(sent, keys.SaltVersion{Major: 3007}, j.hash()),
		keys.SaltKeyFingerprint(sent, keys.SaltVersion{Major: 3008}, j.hash()))
}
