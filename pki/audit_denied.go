package pki

import (
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	placeholder  = "FINGERPRINT"
	readOnMinion = "read the fingerprint on the minion with nodetrust pki locate, then run here: "
	mayBeStale   = "; the denied file may be left over from before a repair"
)

func (a *auditor) reconcileCommand(s site, id, fingerprint string, more ...string) string {
	args := []string{"pki", "reconcile", "--id", id}
	if strings.HasPrefix(id, "--") {
		args = []string{"pki", "reconcile", "--id=" + id}
	}
	args = append(append(args, "--fingerprint", fingerprint), more...)
	if a.salt.Source == saltversion.Given {
		args = append(args, "--salt-version", a.salt.String())
	}
	return a.commandFor(s, args...)
}

// deniedKey says why the master denied an id: one key in two spellings, or two keys.
func (a *auditor) deniedKey(s site, id string, store map[State]keyList) {
	read := func(state State) keyFile { return readKeyFile(a.m, a.m.Join(s.salt.KeyStore, state.dir(), id)) }
	state := accepted
	if !store[accepted].has(id) {
		state = pending
	}
	held, sent := read(state), read(denied)
	switch {
	case a.unread(sent) || held.unread != nil:
	case !held.exists() && sent.key != nil:
		a.Findings.Note(pkiNote, id, "the id has a denied key, but is neither accepted nor pending; Salt never reads that file")
	case sent.key == nil:
		a.Findings.Error(keyUnreadable, id, fmt.Sprintf("what the minion sent, and the master denied, is no key (%v)%s", sent.damage, mayBeStale),
			"run nodetrust pki audit on the minion, then remove the denied file here: "+a.removeCommand(s, denied, id))
	case held.holds(sent.key):
		a.deniedSameKey(s, id, state, held, sent)
	case held.key == nil: // the damage is reported with that file
		a.Findings.Error(deniedOtherKey, id, fmt.Sprintf("the %s file holds no key, so the master denied %s", state, fingerprintIn(s, sent.key)),
			readOnMinion+a.reconcileCommand(s, id, placeholder))
	default:
		fix := readOnMinion + a.reconcileCommand(s, id, placeholder)
		if state == accepted {
			fix = "first ping the id: " + a.pingCommand(id) + " ; if it answers, the accepted minion works, and replacing its key would lock it out: give the other machine an id of its own. If it does not, " + fix
		}
		a.Findings.Error(deniedOtherKey, id, fmt.Sprintf("the denied key %s is not the %s key %s: the minion was rebuilt, or reads another directory, or another machine claims its id%s",
			fingerprintIn(s, sent.key), state, fingerprintIn(s, held.key), mayBeStale), fix)
	}
}

func (a *auditor) deniedSameKey(s site, id string, state State, held, sent keyFile) {
	var extra, lacking []string
	for _, d := range keys.Differences(held.key, sent.key) {
		if d.Side == keys.B {
			extra = append(extra, d.Detail)
		} else {
			lacking = append(lacking, d.Detail)
		}
	}
	message := fmt.Sprintf("the denied key is the %s key", state)
	if len(extra) > 0 {
		message += " with " + text.Join(extra)
	}
	if len(lacking) > 0 {
		message += fmt.Sprintf(", but the %s file has %s", state, text.Join(lacking))
	}
	keep := func(which State) string {
		if state == pending {
			return a.reconcileCommand(s, id, fingerprintIn(s, held.key))
		}
		return a.reconcileCommand(s, id, fingerprintIn(s, held.key), "--keep", string(which))
	}
	// The denied file is what arrived, so the minion's version has had its say.
	signIn := keys.SignIn{Stored: held.data, Presented: sent.data, Master: a.salt.Version, Pending: state == pending}
	passes := signIn.Outcome().Passes()
	severity, verdict, caveat := finding.Error, "refuses", mayBeStale
	fix := onMinion(a.m, id) + "nodetrust key normalize /etc/salt/pki/minion/minion.pub (or where nodetrust pki locate finds it); then here: "
	switch {
	case state == pending:
		fix = "if you mean to accept this minion, run: " + keep(denied)
	case len(held.key.Defects) == 0 && !passes:
		fix += keep(accepted)
	case passes:
		fix = keep(accepted)
	case len(sent.key.Defects) == 0:
		fix, caveat = keep(denied), caveat+", so use the fix only while the minion is still denied"
	default:
		fix += a.normalizeCommand(held)
	}
	if passes {
		severity, verdict = finding.Warning, "accepts"
	}
	a.Findings.Add(severity, deniedSameKey, id, fmt.Sprintf("%s; Salt %s %s that text%s", message, a.salt.Version, verdict, caveat), fix)
}
