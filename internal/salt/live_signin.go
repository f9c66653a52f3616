package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// checkSignIn reports a master that does not let the daemon in.
func (j judge) checkSignIn(a answer) {
	subject := a.master.String()
	if err := j.whyNotSignIn(); err != nil && j.inquiry.Asked == inquiry.SignIn {
		j.Findings.CouldNotCheck(subject, fmt.Errorf("no sign-in was sent to %s: %w", a.master, err))
	}
	switch a.signIn.Verdict {
	case wire.Pending:
		message := fmt.Sprintf("the master at %s has the key of %s as pending, and sends it no jobs until someone "+
			"accepts it", a.master, j.ID)
		if j.config.Settings.Get("autosign_grains").IsTrue() {
			message += ". nodetrust sends no autosign_grains, so the daemon's own sign-in may still be accepted"
		}
		j.Findings.Error(finding.SaltSignInPending, subject, message, finding.NeedsPerson.Remedy(
			j.onMaster(a, "check that this shows "+j.fingerprintOnMaster(), j.saltKey("finger")),
			j.onMaster(a, "then accept the key", j.saltKey("accept"))))
	case wire.Refused:
		j.Findings.Error(finding.SaltSignInRefused, subject,
			fmt.Sprintf("the master at %s refuses the key of %s, so the %s exits. Either the master holds another key "+
				"under this id, or someone has rejected the id; it answers both alike", a.master, j.ID, j.noun()),
			j.refusalRemedy(a))
	case wire.Full:
		j.Findings.Error(finding.SaltSignInFull, subject,
			fmt.Sprintf("the master at %s has as many minions as its max_minions allows, and turns %s away",
				a.master, j.ID),
			finding.NeedsPerson.Remedy(finding.Do("raise max_minions, and restart salt-master").On(a.master.Host)))
	}
}

func (j judge) refusalRemedy(a answer) *finding.Remedy {
	repair := shell.POSIX.Call("nodetrust", "repair").Switch("live", true).
		Flag("fingerprint", j.own.public.Key.SaltFingerprint(keys.SHA256))
	return finding.NeedsDecision.Remedy(
		j.onMaster(a, "see where "+j.fingerprintOnMaster()+" is listed", j.saltKey("finger")),
		j.onMaster(a, "if it is denied, and this machine is the one that should have the id", repair),
		j.onMaster(a, "if it is rejected by mistake", j.saltKey("accept").Switch("include-rejected", true)),
	).Then(finding.Do("then start the " + j.noun() + " again here").By(j.config.RestartCommand(j.m)))
}

func (judge) onMaster(a answer, text string, call shell.Call) finding.Step {
	return finding.Do(text).By(call).On(a.master.Host)
}

// saltKey is the salt-key command that does something to this daemon's id, and to no other.
func (j judge) saltKey(action string) shell.Call {
	return shell.POSIX.Call("salt-key").Flag(action, glob.Literal(j.ID))
}

// fingerprintOnMaster is what salt-key prints for this daemon's key, on a master with the same hash_type.
// No reply tells the master's version, so it gives both forms.
func (j judge) fingerprintOnMaster() string {
	sent := []byte(keys.SaltSentText(j.own.public.Data, j.version.Version))
	return fmt.Sprintf("%s (from Salt 3008: %s)",
		keys.SaltKeyFingerprint(sent, keys.SaltVersion{Major: 3007}, j.hash()),
		keys.SaltKeyFingerprint(sent, keys.SaltVersion{Major: 3008}, j.hash()))
}
