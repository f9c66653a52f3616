package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

const mayBeStale = ". If the minion has been fixed since, the denied key is only a leftover"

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
	return finding.NeedsFingerprint.Remedy(
		finding.Do("read the fingerprint of the minion's key").By(locateElsewhere(keydir.Minion)).On(id),
		finding.Do("have the master accept the key with that fingerprint").
			By(a.reconcileCommand(id, finding.FingerprintPlaceholder, "")))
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
		a.Findings.Add(finding.KeyNote, id,
			"the master has a denied key for "+id+", but no accepted or pending one. "+
				"This does no harm, because Salt never reads a denied key", nil)
	case sent.Key == nil:
		a.Findings.Add(finding.SaltKeyUnreadable, id,
			fmt.Sprintf("the master denied %s, and what that minion sent is not a valid key (%v)%s", id, sent.Damage,
				mayBeStale),
			finding.NeedsPerson.Remedy(
				finding.Do("find out what is wrong with the minion's key").
					By(shell.POSIX.Call("nodetrust", "pki", "audit")).On(id),
				a.removeRecord("remove the denied key from the master", keydir.Denied, id)))
	case held.Holds(sent.Key):
		a.explainTwoTexts(id, state, held, sent)
	case held.Key == nil: // the damage is reported with that file
		remedy, isProven := a.chooseByProof(id, held, sent)
		if !isProven {
			remedy = a.acceptRemedy(id)
		}
		a.Findings.Add(finding.SaltDeniedOtherKey, id,
			fmt.Sprintf("the %s key file of %s contains no valid key, so the master denied the key that the minion "+
				"sent (%s)", state, id, a.daemon.fingerprint(sent.Key)),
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
			finding.Do("check whether the minion with the accepted key still answers").
				By(a.daemon.pingCommand(a.m, id)),
			finding.Do("if it answers, two machines use this id: give the new one its own id, and do the next step "+
				"on the one that answered. Any other fingerprint would lock it out"))
	}
	a.Findings.Add(finding.SaltDeniedOtherKey, id,
		fmt.Sprintf("the master denied %s, because the key that it sent (%s) is not the %s key (%s). "+
			"The minion was rebuilt or reads a different pki_dir, or another machine uses its id%s", id,
			a.daemon.fingerprint(sent.Key), state, a.daemon.fingerprint(held.Key), mayBeStale),
		remedy)
}

func (a *storeAuditor) explainTwoTexts(id string, state keydir.State, held, sent keydir.File) {
	// The denied file is what arrived, so the minion's version has had its say.
	version := a.masterVersion.Version
	signIn := keys.SignIn{Stored: held.Data, Presented: sent.Data, Master: version, Pending: state == keydir.Pending}
	passes := signIn.Outcome().Passes()
	severity, verdict := finding.Error, "denies the key because of that difference"
	if passes {
		severity, verdict = finding.Warning, "ignores that difference"
	}
	message := fmt.Sprintf("the denied key of %s is the same key as the %s one, but formatted differently%s. "+
		"Salt %s %s%s",
		id, state, describeTwoTexts(state, held, sent), version, verdict, mayBeStale)
	a.Findings.AddAs(severity, finding.SaltDeniedSameKey, id, message, a.twoTextsRemedy(id, state, held, sent, passes))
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
	var description string
	if len(ofSent) > 0 {
		description += ". The denied key has " + text.Join(ofSent)
	}
	if len(ofHeld) > 0 {
		description += fmt.Sprintf(". The %s key has %s", state, text.Join(ofHeld))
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
		return finding.NeedsPerson.Remedy(
			normalizeOnMinion(id),
			finding.Do("bring the master's copy into line with it").By(here)).
			WithCaveat(findMinionPub)
	}
	switch proven, isProven := a.chooseTextByProof(id, held, sent); {
	case state == keydir.Pending:
		return finding.NeedsDecision.Remedy(finding.Do("if this minion should be accepted, accept its key").
			By(keep("")))
	case passes:
		return finding.Automatic(a.accepting(id, held.Key, keydir.Accepted))
	case isProven:
		return proven
	case len(held.Key.Defects) == 0:
		return afterNormalizingMinion(keep(keydir.Accepted))
	case len(sent.Key.Defects) == 0:
		call, op := a.accepting(id, held.Key, keydir.Denied)
		return finding.NeedsDecision.Remedy(finding.Run(call)).
			WithCaveat("Run this only if the master still denies the minion.").
			Asking("Does the master still deny this minion? If so, the accepted key file is replaced with the one "+
				"that the minion sent.", op)
	}
	return afterNormalizingMinion(held.NormalizeCommand(a.m))
}
