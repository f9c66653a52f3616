package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const mayBeStale = "; the denied file may be left over from before a repair"

// reconcileCommand accepts the key with that fingerprint for an id. keep may be empty.
func (a *storeAuditor) reconcileCommand(id, fingerprint string, keep keydir.State) shell.Call {
	call := a.pkiCommand("reconcile").Flag("id", id).Flag("fingerprint", fingerprint).Flag("keep", string(keep))
	if a.masterVersion.Source == saltversion.Given {
		return call.Flag("salt-version", a.masterVersion.String())
	}
	return call
}

// acceptRemedy accepts whichever key the minion itself turns out to have.
func (a *storeAuditor) acceptRemedy(id string) *finding.Remedy {
	locate := shell.POSIX.Call("nodetrust", "pki", "locate").Flag("role", string(keydir.Minion))
	return finding.NeedsFingerprint.Remedy(
		finding.Do("read the fingerprint").By(locate).On(id),
		finding.Do("then run here").By(a.reconcileCommand(id, finding.FingerprintPlaceholder, "")))
}

// explainDenial says why the master denied an id: one key in two texts, or two keys.
func (a *storeAuditor) explainDenial(id string) {
	state := keydir.Accepted
	if !a.held[keydir.Accepted].has(id) {
		state = keydir.Pending
	}
	held, sent := a.store.Read(state, id), a.store.Read(keydir.Denied, id)
	switch {
	case a.IsUnread(sent) || held.Unread != nil:
	case !held.Exists() && sent.Key != nil:
		a.Findings.Note(finding.KeyNote, id,
			"the id has a denied key, but is neither accepted nor pending; Salt never reads that file")
	case sent.Key == nil:
		a.Findings.Error(finding.SaltKeyUnreadable, id,
			fmt.Sprintf("what the minion sent, and the master denied, is no key (%v)%s", sent.Damage, mayBeStale),
			finding.NeedsPerson.Remedy(
				finding.Do("find the damage").By(shell.POSIX.Call("nodetrust", "pki", "audit")).On(id),
				a.removeRecord("then remove the denied file here", keydir.Denied, id)))
	case held.Holds(sent.Key):
		a.explainTwoTexts(id, state, held, sent)
	case held.Key == nil: // the damage is reported with that file
		remedy, isProven := a.chooseByProof(id, held, sent)
		if !isProven {
			remedy = a.acceptRemedy(id)
		}
		a.Findings.Error(finding.SaltDeniedOtherKey, id,
			fmt.Sprintf("the %s file holds no key, so the master denied %s", state, a.daemon.fingerprint(sent.Key)),
			remedy)
	default:
		a.explainTwoKeys(id, state, held, sent)
	}
}

func (a *storeAuditor) explainTwoKeys(id string, state keydir.State, held, sent keydir.File) {
	remedy, isProven := a.chooseByProof(id, held, sent)
	switch {
	case isProven:
	case state != keydir.Accepted:
		remedy = a.acceptRemedy(id)
	default:
		remedy = a.acceptRemedy(id).After(
			finding.Do("first ping the id").By(a.pingCommand(id)),
			finding.Do("if it answers, the accepted minion works, and replacing its key would lock it out: "+
				"go on only with the fingerprint of that minion, which clears the denied key, "+
				"and give any other machine an id of its own"))
	}
	a.Findings.Error(finding.SaltDeniedOtherKey, id,
		fmt.Sprintf("the denied key %s is not the %s key %s: "+
			"the minion was rebuilt, or reads another directory, or another machine claims its id%s",
			a.daemon.fingerprint(sent.Key), state, a.daemon.fingerprint(held.Key), mayBeStale),
		remedy)
}

func (a *storeAuditor) explainTwoTexts(id string, state keydir.State, held, sent keydir.File) {
	// The denied file is what arrived, so the minion's version has had its say.
	version := a.masterVersion.Version
	signIn := keys.SignIn{Stored: held.Data, Presented: sent.Data, Master: version, Pending: state == keydir.Pending}
	passes := signIn.Outcome().Passes()
	severity, verdict := finding.Error, "refuses"
	if passes {
		severity, verdict = finding.Warning, "accepts"
	}
	message := fmt.Sprintf("%s; Salt %s %s that text%s", describeTwoTexts(state, held, sent), version, verdict,
		mayBeStale)
	a.Findings.Add(severity, finding.SaltDeniedSameKey, id, message, a.twoTextsRemedy(id, state, held, sent, passes))
}

func describeTwoTexts(state keydir.State, held, sent keydir.File) string {
	var ofSent, ofHeld []string
	for _, difference := range keys.Differences(held.Key, sent.Key) {
		if difference.Side == keys.B {
			ofSent = append(ofSent, difference.Detail)
		} else {
			ofHeld = append(ofHeld, difference.Detail)
		}
	}
	description := fmt.Sprintf("the denied key is the %s key", state)
	if len(ofSent) > 0 {
		description += " with " + text.Join(ofSent)
	}
	if len(ofHeld) > 0 {
		description += fmt.Sprintf(", but the %s file has %s", state, text.Join(ofHeld))
	}
	return description
}

func (a *storeAuditor) twoTextsRemedy(
	id string, state keydir.State, held, sent keydir.File, passes bool,
) *finding.Remedy {
	keep := func(which keydir.State) shell.Call {
		return a.reconcileCommand(id, a.daemon.fingerprint(held.Key), which)
	}
	afterNormalizingMinion := func(here shell.Call) *finding.Remedy {
		normalize := shell.POSIX.Call("nodetrust", "key", "normalize", "/etc/salt/pki/minion/minion.pub")
		return finding.NeedsPerson.Remedy(finding.Run(normalize).On(id), finding.Do("then here").By(here)).
			WithCaveat("If minion.pub is not in the usual place, nodetrust pki locate finds it.")
	}
	switch proven, isProven := a.chooseTextByProof(id, held, sent); {
	case state == keydir.Pending:
		return finding.NeedsDecision.Remedy(finding.Do("if you mean to accept this minion, run").By(keep("")))
	case passes:
		return finding.Automatic(keep(keydir.Accepted)).Doing(a.acceptOp(id, held.Key, keydir.Accepted))
	case isProven:
		return proven
	case len(held.Key.Defects) == 0:
		return afterNormalizingMinion(keep(keydir.Accepted))
	case len(sent.Key.Defects) == 0:
		return finding.NeedsDecision.Remedy(finding.Run(keep(keydir.Denied))).
			WithCaveat("Run this only while the minion is still denied.").
			Asking("Is the minion still denied, so that the master should hold the text that it sent?",
				a.acceptOp(id, held.Key, keydir.Denied))
	}
	return afterNormalizingMinion(held.NormalizeCommand(a.m))
}
