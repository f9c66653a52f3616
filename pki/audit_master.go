package pki

import (
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

func (a *auditor) master(s site) {
	if own := readPair(a.m, s.Path, pairName(Master)); own.exists() {
		a.listSaltKey(s, "master.pub", local, own.public)
		a.ownPair(s, own)
	}
	if err := checkKeyDriver(s); err != nil {
		a.Findings.CouldNotCheck(s.Path, err)
		return
	}
	store := map[State]keyList{}
	counts := map[State]*int{accepted: &a.Counts.Accepted, pending: &a.Counts.Pending, rejected: &a.Counts.Rejected, denied: &a.Counts.Denied}
	for _, state := range masterStates {
		path := a.m.Join(s.salt.KeyStore, state.dir())
		list, err := scanState(a.m, path, a.lister(s, state))
		if err != nil {
			a.Findings.CouldNotCheck(path, err)
		}
		store[state] = list
		*counts[state] += len(list)
	}
	for _, state := range masterStates {
		for _, key := range store[state] {
			a.storedID(s, state, key.id)
			switch {
			case state == denied:
				a.deniedKey(s, key.id, store)
			case key.isLink && a.salt.Source != saltversion.Assumed && a.salt.AtLeast(3008, 0):
				a.Findings.Error(keyUnreadable, key.id, fmt.Sprintf("the %s key is a symbolic link, which Salt ignores from 3008", state), "replace the link with a copy of its target")
			case key.file != nil:
				a.oddKey(key.id, state, *key.file)
			}
		}
	}
	a.conflictingStates(s, store)
	a.sharedKeys(store)
}

func (a *auditor) lister(s site, state State) func(string, keyFile) {
	if !a.options.List {
		return nil
	}
	var mutex sync.Mutex
	return func(id string, f keyFile) {
		mutex.Lock()
		defer mutex.Unlock()
		a.listSaltKey(s, id, state, f)
	}
}

func (a *auditor) storedID(s site, state State, id string) {
	problem := idProblem(id)
	if problem == "" {
		return
	}
	message := fmt.Sprintf("the %s id %+q %s", state, id, problem)
	if machine.IsScratch(id) {
		message = fmt.Sprintf("%s is what an interrupted nodetrust left of a write; run that command again", id)
	}
	a.Findings.Error(idInvalid, id, message, "correct the id on the minion, then remove this record: "+a.removeCommand(s, state, id))
}

func (a *auditor) removeCommand(s site, state State, id string) string {
	return a.m.Shell().Command("rm", "--", a.m.CallerPath(a.m.Join(s.salt.KeyStore, state.dir()))+a.m.Separator()+id)
}

// oddKey judges a stored file that is not a plain RSA public key.
func (a *auditor) oddKey(id string, state State, f keyFile) {
	if a.unread(f) {
		return
	}
	fix := "move " + a.m.Shell().Quote(f.path) + " away, let the minion sign in again, and check its fingerprint before you accept it"
	if f.key != nil && f.key.Kind == keys.Public && f.key.Algorithm == keys.RSA {
		fix = a.normalizeCommand(f)
	}
	why := f.unloadable(keys.Public, a.salt.Version)
	switch {
	case !f.exists():
		a.Findings.Error(keyUnreadable, id, fmt.Sprintf("the %s key is a link that leads nowhere", state), fix)
	case why != nil && state != rejected && !utf8.Valid(f.data):
		a.Findings.Error(keyUnreadable, id, fmt.Sprintf("Salt cannot decode the %s key (%v); each sign-in of this id appears to hang one of the master's workers", state, why), fix)
	case why != nil:
		a.Findings.Error(keyUnreadable, id, fmt.Sprintf("Salt %s cannot load the %s key: %v", a.salt.Version, state, why), fix)
	case state == rejected:
	case f.key.Kind != keys.Public:
		a.Findings.Warn(keyText, id, fmt.Sprintf("the %s key's file holds %s, and not just a public key", state, f.key.Kind.Describe()), fix)
	case keys.SignIn{Stored: f.data, Presented: f.key.PublicPEM(), Master: a.salt.Version, Pending: state == pending}.Outcome().Passes():
		a.Findings.Warn(keyText, id, fmt.Sprintf("the %s key has %s, which Salt %s tolerates and older masters do not", state, f.key.DescribeDefects(), a.salt.Version), fix)
	default:
		a.Findings.Warn(keyText, id, fmt.Sprintf("the %s key has %s, so Salt %s denies this minion unless it sends the very same text", state, f.key.DescribeDefects(), a.salt.Version),
			"if the minion signs in, leave it or normalize both sides; otherwise run: "+fix)
	}
}

func (a *auditor) conflictingStates(s site, store map[State]keyList) {
	for _, key := range store[rejected] {
		for _, other := range []State{accepted, pending} {
			if store[other].has(key.id) {
				a.Findings.Error(stateConflict, key.id, fmt.Sprintf("the id is both rejected and %s; the rejection wins, whatever the key", other),
					"if the rejection is meant, remove the "+string(other)+" file. If it is a mistake, run: "+a.removeCommand(s, rejected, key.id))
			}
		}
	}
	for _, key := range store[pending] {
		if store[accepted].has(key.id) {
			a.Findings.Error(stateConflict, key.id, "the id is both accepted and pending; accepting all pending keys would replace the accepted one, and from 3008 the pending one wins",
				readOnMinion+a.reconcileCommand(s, key.id, placeholder))
		}
	}
}

// sharedKeys finds one key under several ids, as a renamed minion and the clones of an image have.
func (a *auditor) sharedKeys(store map[State]keyList) {
	first := make(map[[16]byte]*storedKey, len(store[accepted])+len(store[pending]))
	sharers := map[*storedKey][]string{}
	for _, list := range []keyList{store[accepted], store[pending]} {
		for i := range list {
			key := &list[i]
			if earlier, seen := first[key.digest]; !seen {
				first[key.digest] = key
			} else if earlier.id != key.id && key.digest != [16]byte{} {
				sharers[earlier] = append(sharers[earlier], key.id)
			}
		}
	}
	for earliest, ids := range sharers {
		if len(ids) == 1 && store[accepted].has(earliest.id) && !store[accepted].has(ids[0]) {
			a.renamed(earliest.id, ids[0])
			continue
		}
		ids = append(ids, earliest.id)
		slices.Sort(ids)
		ids = slices.Compact(ids)
		a.Findings.Warn(keyShared, ids[0],
			fmt.Sprintf("%d ids have one key: %s. Either they are clones of one image, and each can pass for the others, or a minion was renamed and its old id was left behind", len(ids), text.Join(ids)),
			"ping each id; one that stays silent is left over. Ids that answer are clones, and all but one need a new key. On a clone, this shows what would be removed: nodetrust pki reset --tool salt --check")
	}
}

// renamed reports a key that is accepted under one id and waits under another.
func (a *auditor) renamed(oldID, newID string) {
	a.Findings.Warn(idRenamed, newID,
		fmt.Sprintf("the pending id %s has the key that is accepted as %s. Most likely the minion was renamed; it could also be a clone of that minion", newID, oldID),
		"if the old id still answers, the new one is a clone and needs a key of its own. If not, keep the key, and either put the old id back in minion_id or accept the new id with salt-key. To tell which, run: "+a.pingCommand(oldID))
}

// pingCommand asks whether the minion that is accepted under an id still answers.
func (a *auditor) pingCommand(id string) string {
	return a.m.Shell().Command("salt", glob.Literal(id), "test.ping")
}

// onMinion opens advice that is to be followed on another machine. A stranger can choose the id.
func onMinion(m *machine.Machine, id string) string { return "on " + m.Shell().Quote(id) + ": " }
