package salt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/keys"
)

// storeAuditor examines the keys that a master holds for its minions.
type storeAuditor struct {
	*auditor
	store keystore.Store
	held  map[keydir.State]heldKeys
	// reportsOf are the peers that give a minion's key, by its id.
	reportsOf map[string][]inquiry.Peer
	// sharedKeys are those that are held under several ids. They are looked for when first needed.
	sharedKeys map[keyDigest]bool
}

// heldKey is what is kept in memory of each file in a state's directory.
type heldKey struct {
	keystore.Entry
	// digest stands for the key; it is zero if the file holds none.
	digest keyDigest
	// oddFile is nil for a plain RSA public key as Salt writes it.
	oddFile *keydir.File
}

type keyDigest [16]byte

func digestOf(key *keys.Key) keyDigest {
	sum := sha256.Sum256(key.SPKI())
	return keyDigest(sum[:])
}

// heldKeys is one state's keys, sorted by id.
type heldKeys []heldKey

func (held heldKeys) has(id string) bool {
	_, found := slices.BinarySearchFunc(held, id, func(k heldKey, id string) int { return cmp.Compare(k.ID, id) })
	return found
}

func (held heldKeys) ids() []string {
	ids := make([]string, len(held))
	for i, key := range held {
		ids[i] = key.ID
	}
	return ids
}

func (a *auditor) auditMaster() {
	d := a.daemon
	shown := d.ownPair(a.m)
	if shown.exists() {
		a.list("master.pub", keydir.Local, shown.public)
		a.checkPair(shown, masterUse, a.rebuildRemedy(shown))
	}
	a.checkIgnoredMasterKey(shown)
	a.checkSigningPair()
	if d.config.IsCluster() {
		own := shown
		shown = d.clusterPair(a.m)
		a.checkCluster(own, shown)
	}
	store, err := keystore.Open(a.m, d.config, a.masterVersion)
	if err != nil {
		a.record(finding.MasterKey, d.ID, shown.public)
		a.Findings.CouldNotCheck(d.Path, err)
		return
	}
	a.checkStoredSignature()
	records := &storeAuditor{
		auditor: a, store: store, held: map[keydir.State]heldKeys{}, reportsOf: a.inquiry.PeersByID(finding.MinionKey),
	}
	records.audit()
	records.checkMinionChanges()
	// No minion is to trust, on this master's word, a key that has only pushed the right one aside.
	var trusted *keys.Key
	isPlanned := a.checkMasterRotation(shown)
	if isUsurped := records.checkLostMasterKey(shown, isPlanned); !isUsurped {
		a.record(finding.MasterKey, d.ID, shown.public)
		trusted = shown.presented()
	}
	if !isPlanned {
		a.checkRememberedKey(shown.presented())
	}
	records.checkLostMinions()
	records.checkSessions()
	records.checkDeadMinions()
	records.compareWithMinions(trusted)
}

func (a *storeAuditor) audit() {
	a.checkLinkedDirs()
	for _, state := range keystore.States {
		var err error
		if a.held[state], err = a.read(state); err != nil {
			a.Findings.CouldNotCheck(a.store.Dir(state), err)
		}
	}
	a.Counts.Accepted += len(a.held[keydir.Accepted])
	a.Counts.Pending += len(a.held[keydir.Pending])
	a.Counts.Rejected += len(a.held[keydir.Rejected])
	a.Counts.Denied += len(a.held[keydir.Denied])
	for _, state := range keystore.States {
		for _, key := range a.held[state] {
			a.checkID(state, key.ID)
			switch {
			case state == keydir.Denied:
				a.explainDenial(key.ID)
			case key.IsIgnoredLink:
				a.Findings.Add(finding.SaltKeyUnreadable, key.ID,
					fmt.Sprintf("the %s key of %s is a symbolic link, which Salt 3008 and later ignore", state, key.ID),
					finding.Manual("replace the link with a copy of its target"))
			case key.IsRefusedLink:
				a.Findings.Add(finding.SaltKeyUnreadable, key.ID,
					fmt.Sprintf("the accepted key of %s is a symbolic link that leads out of %s, so Salt %s refuses "+
						"this minion's requests with \"Invalid minion id\"", key.ID, a.store.Dir(state),
						a.masterVersion),
					finding.Manual("replace the link with a copy of its target"))
			case key.oddFile != nil:
				a.checkNonstandardFile(key.ID, state, *key.oddFile)
			}
		}
	}
	a.excuseLeftoverDenials()
	a.checkConflictingStates()
	hosts := a.readHosts()
	a.checkSharedKeys(hosts)
	a.checkMachineIDs(hosts)
	a.checkAuthVersions(hosts)
	a.recordConflictingKeys()
}

// recordConflictingKeys adds to the evidence the accepted key of each id that has a key in another state too.
func (a *storeAuditor) recordConflictingKeys() {
	for _, key := range a.held[keydir.Accepted] {
		has := func(state keydir.State) bool { return state != keydir.Accepted && a.held[state].has(key.ID) }
		if a.options.List || !slices.ContainsFunc(keystore.States, has) {
			continue
		}
		if f := a.store.Read(keydir.Accepted, key.ID); f.Key != nil {
			a.Evidence = append(a.Evidence, evidenceOf(finding.AcceptedKey, key.ID, f))
		}
	}
}

func (a *storeAuditor) read(state keydir.State) (heldKeys, error) {
	entries, err := a.store.List(state)
	if err != nil {
		return nil, err
	}
	held := make(heldKeys, len(entries))
	var records []finding.Evidence
	isRecorded := a.options.List || state != keydir.Accepted
	if isRecorded {
		records = make([]finding.Evidence, len(entries))
	}
	var listing sync.Mutex
	err = a.store.ReadAll(state, entries, func(i int, f keydir.File) {
		held[i].Entry = entries[i]
		if f.Key != nil {
			held[i].digest = digestOf(f.Key)
		}
		if f.Key != nil && isRecorded {
			records[i] = evidenceOf(recordKinds[state], entries[i].ID, f)
		}
		if f.Key == nil || f.Key.Kind != keys.Public || f.Key.Algorithm != keys.RSA || len(f.Key.Defects) > 0 ||
			f.Key.HasExponentOne() {
			held[i].oddFile = new(f)
		}
		if a.options.List {
			listing.Lock()
			defer listing.Unlock()
			a.list(entries[i].ID, state, f)
		}
	})
	if err != nil {
		return nil, err
	}
	holdsNoKey := func(record finding.Evidence) bool { return record.Kind == "" }
	a.Evidence = append(a.Evidence, slices.DeleteFunc(records, holdsNoKey)...)
	return held, nil
}

// removeRecord is the step that deletes an id's file in one state.
func (a *storeAuditor) removeRecord(text string, state keydir.State, id string) finding.Step {
	// The path is put together by hand, since a link in its last place is to be removed and not followed.
	path := a.m.CallerPath(a.store.Dir(state)) + a.m.Separator() + id
	return finding.Do(text).By(a.m.Shell().Call("rm").Args(path))
}

func (a *storeAuditor) checkID(state keydir.State, id string) {
	problem := idProblem(id)
	if problem == "" {
		return
	}
	if machine.IsScratch(id) {
		a.Findings.Add(finding.SaltIDInvalid, id, "the file "+id+" is not a minion's key. "+
			"It is a temporary file that an interrupted run of nodetrust left behind",
			finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Files), a.sweepOp(state, id)))
		return
	}
	remedy := finding.NeedsPerson.Remedy(finding.Do("correct the id on the minion"),
		a.removeRecord("remove the key that the master has under the wrong id", state, id))
	if state == keydir.Accepted { // The minion may well be working under that id.
		remedy = finding.NeedsDecision.Remedy(
			finding.Do("correct the id on the minion, restart it, and accept its key under the corrected id"),
			a.removeRecord("once it answers under that id, remove the key under the wrong one", state, id))
	}
	a.Findings.Add(finding.SaltIDInvalid, id, fmt.Sprintf("the %s minion id %+q %s", state, id, problem), remedy)
}

// oddFileRemedy never has a file removed that may be letting a minion in, or keeping one out.
func (a *storeAuditor) nonstandardFileRemedy(id string, state keydir.State, f keydir.File) *finding.Remedy {
	resend := finding.Do("let the minion send its key again, and check its fingerprint before you accept it")
	switch {
	case f.Key != nil && f.Key.Kind == keys.Public && f.Key.Algorithm == keys.RSA:
		return a.normalizeRemedy(f)
	case state == keydir.Rejected:
		return finding.NeedsDecision.Remedy(
			a.removeRecord("if this minion id should no longer be rejected, remove the file", state, id))
	case state == keydir.Accepted:
		return finding.NeedsDecision.Remedy(
			finding.Do("check whether the minion still answers").By(a.daemon.pingCommand(a.m, id)),
			finding.Do("if it answers, put a copy of its public key in the file's place. Removing the file would "+
				"cut it off"),
			a.removeRecord("if it does not answer, remove the file", state, id)).Then(resend)
	}
	return finding.NeedsPerson.Remedy(a.removeRecord("remove the file", state, id)).Then(resend)
}

// checkNonstandardFile judges a stored file that is not a plain RSA public key.
func (a *storeAuditor) checkNonstandardFile(id string, state keydir.State, f keydir.File) {
	if a.IsUnread(f) {
		return
	}
	version, remedy := a.masterVersion.Version, a.nonstandardFileRemedy(id, state, f)
	if f.Key != nil && f.Key.HasExponentOne() {
		remedy = finding.Manual("give that minion a new key pair, and accept the new key in place of this one")
	}
	unreadable := func(message string) { a.Findings.Add(finding.SaltKeyUnreadable, id, message, remedy) }
	switch why := loadError(f, keys.Public, version); {
	case !f.Exists():
		unreadable(fmt.Sprintf("the %s key of %s is a broken symbolic link", state, id))
	case why != nil && state != keydir.Rejected && !utf8.Valid(f.Data):
		unreadable(fmt.Sprintf("Salt cannot decode the %s key of %s (%v). Each time this minion tries to "+
			"authenticate, one of the master's worker processes appears to hang", state, id, why))
	case why != nil:
		unreadable(fmt.Sprintf("Salt %s cannot load the %s key of %s: %v", version, state, id, why))
	case state == keydir.Rejected:
	case f.Key.Kind != keys.Public:
		a.Findings.AddAs(finding.Warning, finding.SaltKeyText, id,
			fmt.Sprintf("the %s key file of %s contains %s, but should contain only a public key", state, id,
				f.Key.Kind.Describe()), remedy)
	default:
		a.warnOfNonstandardText(id, state, f)
	}
}

func (a *storeAuditor) warnOfNonstandardText(id string, state keydir.State, f keydir.File) {
	version, normalize := a.masterVersion.Version, f.NormalizeCommand(a.m)
	start := fmt.Sprintf("the %s key of %s has %s", state, id, f.Key.DescribeDefects())
	signIn := keys.SignIn{
		Stored: f.Data, Presented: f.Key.PublicPEM(), Master: version, Pending: state == keydir.Pending,
	}
	if signIn.Outcome().Passes() {
		// The minion may send this same odd text, and must still get in once the master's copy is tidy.
		signIn.Stored, signIn.Presented = signIn.Presented, signIn.Stored
		remedy := a.normalizeRemedy(f)
		if len(refusingMasters(signIn, possibleVersions(a.masterVersion))) > 0 {
			remedy = finding.NeedsDecision.Remedy(finding.Run(normalize)).WithCaveat(
				"If the minion's own minion.pub is formatted the same way, the master may deny the minion after this " +
					"change. In that case, normalize both files.")
		}
		a.Findings.AddAs(finding.Warning, finding.SaltKeyText, id,
			fmt.Sprintf("%s. Salt %s tolerates that, but older masters do not", start, version), remedy)
		return
	}
	a.Findings.AddAs(finding.Warning, finding.SaltKeyText, id,
		fmt.Sprintf("%s, so Salt %s denies this minion unless its minion.pub is formatted in exactly the same way",
			start, version),
		finding.NeedsDecision.Remedy(
			finding.Do("if the minion can authenticate, either leave the file as it is, or normalize both it and the "+
				"minion's minion.pub"),
			finding.Do("if the minion is denied, rewrite the file in Salt's standard format").By(normalize)))
}

func (a *storeAuditor) checkConflictingStates() {
	for _, key := range a.held[keydir.Rejected] {
		for _, other := range []keydir.State{keydir.Accepted, keydir.Pending} {
			if !a.held[other].has(key.ID) {
				continue
			}
			a.Findings.Add(finding.SaltStateConflict, key.ID,
				fmt.Sprintf("the minion id %s is both rejected and %s. The rejection takes priority, so the master "+
					"refuses this minion whatever key it sends", key.ID, other),
				finding.NeedsDecision.Remedy(
					finding.Do("if the rejection is intended, remove the "+string(other)+" key's file"),
					a.removeRecord("if the rejection is a mistake, remove the rejected key",
						keydir.Rejected, key.ID)))
		}
	}
	for _, key := range a.held[keydir.Pending] {
		if !a.held[keydir.Accepted].has(key.ID) {
			continue
		}
		remedy, isProven := a.chooseByProof(key.ID,
			a.store.Read(keydir.Accepted, key.ID), a.store.Read(keydir.Pending, key.ID))
		if !isProven {
			remedy = a.acceptRemedy(key.ID)
		}
		a.Findings.Add(finding.SaltStateConflict, key.ID,
			"the minion id "+key.ID+" is both accepted and pending. Accepting all pending keys would replace its "+
				"accepted key, and in Salt 3008 and later the pending key takes priority", remedy)
	}
}
