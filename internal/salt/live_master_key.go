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
	switch isMastersKey := a.holds(j.cached.Key); {
	case isMastersKey:
		j.checkTrustedMaster(a)
	case j.cached.Exists() && j.cached.Key == nil:
		j.reportDamagedCopy(a)
	case IsMasterKeyStale(j.uplinkWith(j.cached), isMastersKey):
		j.reportChangedKey(a)
	case a.signIn.Key != nil:
		j.checkPinOfNewKey(a)
	}
}

// checkTrustedMaster looks for what stops the daemon although the master has the key that is cached.
func (j judge) checkTrustedMaster(a answer) {
	if !a.probe.IsSignedWith(j.cached.Key, j.dialect.Signing) {
		j.Findings.Add(finding.SaltSignInRefused, a.master.String(),
			fmt.Sprintf("the master at %s is too old to sign with %s, so every attempt of this %s to authenticate "+
				"fails with \"Invalid signature\"", a.master, j.dialect.Signing, j.noun()),
			finding.Manual("upgrade the master, or remove signing_algorithm and encryption_algorithm from this "+
				"machine's Salt configuration"))
	}
	if a.signIn.KeyText != "" { // The audit could only guess at the text that the master sends.
		j.report.settle(finding.SaltKeyText, j.cached.Path)
	}
	isUntrimmed := a.signIn.KeyText != keys.SaltSentText([]byte(a.signIn.KeyText), j.version.Version)
	if isUntrimmed && signInBehaviourOf(j.version.Version).comparesUntrimmed && !j.verifiesSignature() {
		j.Findings.Add(finding.SaltMasterKeyInvalid, a.master.String(),
			fmt.Sprintf("the master at %s sends the right key, but with a final newline or CRLF line ends. "+
				"Salt %s refuses a key in that format with \"Invalid master key\"", a.master, j.version),
			finding.NeedsPerson.Remedy(
				finding.Do("remove the final newline and the CRLF line ends from master.pub, and restart salt-master").
					On(a.master.Host),
				finding.Do("upgrade Salt if you cannot change the master")))
	}
	if mismatch, isWrong := j.pinOfAnotherKey(j.cached); isWrong {
		j.report.settle(mismatch.ID, mismatch.Subject)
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
		j.report.settle(mismatch.ID, mismatch.Subject)
		j.reportWrongPin(a, mismatch, sent, "sends a key that this "+j.noun()+" has not cached")
	}
}

// reportWrongPin does not just advise a new pin, since a minion caches an impostor's key before it checks the pin.
func (j judge) reportWrongPin(a answer, mismatch finding.Finding, key keydir.File, evidence string) {
	name, actual := trustOf(j.Role).pinSetting, keys.SaltFileFingerprint(key.Data, j.version.Version, j.hash())
	remedy := j.pinRemedy(j.m, j.inquiry, j.pinned, key, j.version.Version)
	switch {
	case remedy != nil:
	case j.isPinnedIn(j.pinned, key.Key) || isProvenMasterKey(j.inquiry, key.Key):
		remedy = finding.Manual(fmt.Sprintf("the key is the right one, so change the setting to %s: '%s'",
			name, actual))
	default:
		remedy = j.confirmPinRemedy(j.m, a.master.Host)
	}
	j.Findings.Add(mismatch.ID, mismatch.Subject,
		fmt.Sprintf("the master at %s %s, but the %s setting does not match that key, so the %s exits with code 42. "+
			"Either the setting is wrong, or another machine is answering in the master's place", a.master, evidence,
			name, j.noun()), remedy)
}

// reportDamagedCopy gives the audit's finding about a cached file that holds no key a remedy that needs no copying.
func (j judge) reportDamagedCopy(a answer) {
	j.report.settle(finding.SaltMasterKeyInvalid, j.cached.Path)
	j.Findings.Add(finding.SaltMasterKeyInvalid, j.cached.Path,
		describeUnusableMasterKey(j.cached.Path, j.cached.Damage),
		j.trustRemedy(a))
}

func (j judge) reportChangedKey(a answer) {
	message := fmt.Sprintf("the master at %s does not have the master key that this %s has cached", a.master, j.noun())
	if other, isSplit := j.masterWithAnotherKey(a); isSplit {
		j.Findings.Add(finding.SaltMasterKeyChanged, a.master.String(),
			fmt.Sprintf("%s, and its key differs from that of the master at %s. Only one key can be cached in %s, so "+
				"trusting this master would lock out the other", message, other.master, j.cached.Path),
			finding.Manual("give all the masters the same master.pem and master.pub. "+
				"Alternatively, set master_sign_pubkey on the masters and verify_master_pubkey_sign on this machine"))
		return
	}
	message += ". Either the master's key was replaced, or another machine is answering in its place"
	if mismatch, isWrong := j.pinOfAnotherKey(j.cached); isWrong {
		j.report.settle(mismatch.ID, mismatch.Subject)
		message += fmt.Sprintf(". The %s setting does not match the cached key either", trustOf(j.Role).pinSetting)
	}
	if key := a.signIn.Key; key != nil && !isProvenMasterKey(j.inquiry, key) &&
		len(j.inquiry.Pins(finding.MasterKey)) > 0 {
		message += ". The key that the master sends matches none of the fingerprints that you gave"
	}
	remedy := j.trustRemedy(a)
	if remedy.Needs == finding.NeedsFingerprint {
		remedy = remedy.WithCaveat(restoreRatherThanTrust)
	}
	j.Findings.Add(finding.SaltMasterKeyChanged, a.master.String(), message, remedy)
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
		return j.provenTrustRemedy(j.m, j.inquiry, inquiry.SignIn, a.signIn.Key)
	}
	if j.inquiry.Asked != inquiry.SignIn && len(j.inquiry.Pins(finding.MasterKey)) > 0 {
		return finding.NeedsPerson.Remedy(finding.Do("fetch the master's key with --sign-in, because a master sends " +
			"it only to a minion that authenticates").
			By(j.inquiry.RepairCommand(j.m, inquiry.SignIn)))
	}
	repair := j.m.Nodetrust("repair").Switch("sign-in", !j.inquiry.IsUnprompted || a.signIn.Verdict == "")
	if j.isPinnedIn(j.pinned, a.signIn.Key) {
		return finding.NeedsFingerprint.Remedy(
			finding.Do("the master sends the key that " + trustOf(j.Role).pinSetting + " names. If that setting is " +
				"right, trust the key").By(repair.Flag("fingerprint", j.fingerprint(a.signIn.Key))))
	}
	remedy := finding.NeedsFingerprint.Remedy(
		j.readMastersFingerprint().On(a.master.Host), finding.Do("trust the master's key, giving that fingerprint").
			By(repair.Flag("fingerprint", finding.FingerprintPlaceholder)))
	if verdict := a.signIn.Verdict; verdict != "" && verdict != wire.Accepted {
		return remedy.After(finding.Do("wait until the master has accepted the key of this " + j.noun() +
			". Someone must accept it there, because a master sends its own key only to accepted minions"))
	}
	return remedy
}
