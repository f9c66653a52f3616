package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// checkMasterKey judges a master's key as the daemon would: by its cached copy, its signature and its pin.
func (j judge) checkMasterKey(a answer) {
	if j.cached.Unread != nil {
		j.Findings.CouldNotCheck(j.cached.Path, j.cached.Unread)
		return
	}
	j.checkKeySignature(a)
	switch {
	case a.holds(j.cached.Key):
		j.checkTrustedMaster(a)
	case j.cached.Exists() && j.cached.Key == nil:
		j.reportDamagedCopy(a)
	case j.cached.Exists() && !j.verifiesSignature():
		j.reportChangedKey(a)
	case a.signIn.Key != nil:
		j.checkPinOfNewKey(a)
	}
}

// checkTrustedMaster looks for what stops the daemon although the master has the key that is cached.
func (j judge) checkTrustedMaster(a answer) {
	if !a.probe.IsSignedWith(j.cached.Key, j.dialect.Signing) {
		j.Findings.Error(finding.SaltSignInRefused, a.master.String(),
			fmt.Sprintf("the master at %s is too old to sign with %s, so this %s fails every sign-in with "+
				"\"Invalid signature\"", a.master, j.dialect.Signing, j.noun()),
			finding.Manual("upgrade the master, or remove signing_algorithm and encryption_algorithm here"))
	}
	if a.signIn.KeyText != "" { // The audit could only guess at the text that the master sends.
		j.settled = append(j.settled, settledFinding{finding.SaltKeyText, j.cached.Path})
	}
	isUntrimmed := a.signIn.KeyText != keys.SaltSentText([]byte(a.signIn.KeyText), j.version.Version)
	if isUntrimmed && signInBehaviourOf(j.version.Version).comparesUntrimmed && !j.verifiesSignature() {
		j.Findings.Error(finding.SaltMasterKeyInvalid, a.master.String(),
			fmt.Sprintf("the master at %s sends the right key, but with a final newline or CRLF, and Salt %s "+
				"refuses that text with \"Invalid master key\"", a.master, j.version),
			finding.NeedsPerson.Remedy(
				finding.Do("remove those from master.pub, and restart salt-master").On(a.master.Host),
				finding.Do("or upgrade Salt here")))
	}
	if mismatch, isWrong := j.pinOfAnotherKey(j.cached); isWrong {
		j.settled = append(j.settled, settledFinding{mismatch.ID, mismatch.Subject})
		j.reportWrongPin(a, mismatch, j.cached, "has the key that is cached in "+j.cached.Path)
	}
}

// pinOfAnotherKey returns the audit's finding if the daemon's pin is not that of f's key in any spelling.
func (j judge) pinOfAnotherKey(f keydir.File) (finding.Finding, bool) {
	mismatch, isMismatch := j.pinMismatch(j.pinned, f, j.version.Version)
	pin, err := keys.ParsePin(j.pinned.Text(trustOf(j.Role).pinSetting, ""))
	return mismatch, isMismatch && (err != nil || !pin.Matches(f.Key))
}

// checkPinOfNewKey holds the pin against a key that the daemon is about to cache.
func (j judge) checkPinOfNewKey(a answer) {
	sent := keydir.NewFile(j.cached.Path, []byte(a.signIn.KeyText), nil)
	if mismatch, isMismatch := j.pinMismatch(j.pinned, sent, j.version.Version); isMismatch {
		j.settled = append(j.settled, settledFinding{mismatch.ID, mismatch.Subject})
		j.reportWrongPin(a, mismatch, sent, "sends a key that this "+j.noun()+" has not cached")
	}
}

// reportWrongPin does not just advise a new pin, since a minion caches an impostor's key before it checks the pin.
func (j judge) reportWrongPin(a answer, mismatch finding.Finding, key keydir.File, evidence string) {
	name, actual := trustOf(j.Role).pinSetting, keys.SaltFileFingerprint(key.Data, j.version.Version, j.hash())
	j.Findings.Error(mismatch.ID, mismatch.Subject,
		fmt.Sprintf("the master at %s %s, and %s does not match that key, so the %s exits 42. The pin is the one "+
			"that is wrong, unless another machine answers in the master's place", a.master, evidence, name, j.noun()),
		finding.NeedsPerson.Remedy(
			j.readMastersFingerprint().On(a.master.Host),
			finding.Do(fmt.Sprintf("if it is the same, change that line to: %s: '%s'", name, actual))))
}

// reportDamagedCopy gives the audit's finding about a cached file that holds no key a remedy that needs no copying.
func (j judge) reportDamagedCopy(a answer) {
	j.settled = append(j.settled, settledFinding{finding.SaltMasterKeyInvalid, j.cached.Path})
	j.Findings.Error(finding.SaltMasterKeyInvalid, j.cached.Path,
		fmt.Sprintf("%s fails every sign-in with \"Invalid master key\": %v", j.cached.Path, j.cached.Damage),
		j.trustRemedy(a))
}

func (j judge) reportChangedKey(a answer) {
	message := fmt.Sprintf("the master at %s does not hold the key that this %s has cached", a.master, j.noun())
	if other, isSplit := j.masterWithAnotherKey(a); isSplit {
		j.Findings.Error(finding.SaltMasterKeyChanged, a.master.String(),
			fmt.Sprintf("%s, and has another key than the master at %s. There is room for one key in %s, "+
				"so trusting this master would lock out that one", message, other.master, j.cached.Path),
			finding.Manual("give all the masters the same master.pem and master.pub; or have them sign their keys "+
				"with master_sign_pubkey, and set verify_master_pubkey_sign here"))
		return
	}
	message += ". Either its key was replaced, or another machine answers in its place"
	if mismatch, isWrong := j.pinOfAnotherKey(j.cached); isWrong {
		j.settled = append(j.settled, settledFinding{mismatch.ID, mismatch.Subject})
		message += fmt.Sprintf(". %s does not name the cached key either", trustOf(j.Role).pinSetting)
	}
	if key := a.signIn.Key; key != nil && !isProvenMasterKey(j.inquiry, key) &&
		len(j.inquiry.Pins(finding.MasterKey)) > 0 {
		message += ". The key that it sends has none of the fingerprints that were given"
	}
	j.Findings.Error(finding.SaltMasterKeyChanged, a.master.String(), message, j.trustRemedy(a))
}

// masterWithAnotherKey returns one of the daemon's masters that is known not to share a's key.
func (j judge) masterWithAnotherKey(a answer) (answer, bool) {
	for _, other := range j.answers {
		hasAnswered := other.probe.Verdict != ""
		isApart := func(key *keys.Key) bool { return key != nil && other.holds(key) != a.holds(key) }
		if hasAnswered && slices.ContainsFunc([]*keys.Key{j.cached.Key, a.signIn.Key, other.signIn.Key}, isApart) {
			return other, true
		}
	}
	return answer{}, false
}

// trustRemedy caches the master's key, once the operator has given its fingerprint.
func (j judge) trustRemedy(a answer) *finding.Remedy {
	if isProvenMasterKey(j.inquiry, a.signIn.Key) {
		return finding.Automatic(j.inquiry.RepairCommand(j.m, inquiry.SignIn)).
			Doing(trustOp(j.m, j.daemon, a.signIn.Key))
	}
	if j.inquiry.Asked != inquiry.SignIn && len(j.inquiry.Pins(finding.MasterKey)) > 0 {
		return finding.NeedsPerson.Remedy(finding.Do("a master sends its key only in answer to a sign-in, so run").
			By(j.inquiry.RepairCommand(j.m, inquiry.SignIn)))
	}
	repair := j.m.Nodetrust("repair").Switch("sign-in", true).Flag("fingerprint", finding.FingerprintPlaceholder)
	remedy := finding.NeedsFingerprint.Remedy(
		j.readMastersFingerprint().On(a.master.Host), finding.Do("then run here").By(repair))
	if verdict := a.signIn.Verdict; verdict != "" && verdict != wire.Accepted {
		return remedy.After(finding.Do("first have the master accept this " + j.noun() +
			", since it sends its key to no other"))
	}
	return remedy
}
