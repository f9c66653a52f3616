package pki

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// Acceptance says which key a master is to accept for an id.
type Acceptance struct {
	ID  string
	Pin keys.Pin
	// Keep is "accepted" or "denied": the file whose text the minion sends now. It
	// is needed only where both hold the pinned key.
	Keep State
	// SaltVersion is the master's. Empty means the installed one.
	SaltVersion string
}

// ReconcileMaster makes the pinned key the accepted one for an id, in the minion's own
// bytes, and moves that id's other files to a backup. It touches no other id.
func ReconcileMaster(m *machine.Machine, scope Scope, want Acceptance, mode Mode) (Repair, error) {
	if err := checkFileName("--id", want.ID); err != nil {
		return Repair{}, err
	}
	version, err := saltversion.Choose(m, want.SaltVersion)
	if err != nil {
		return Repair{}, err
	}
	s, err := saltTarget(m, scope, Master)
	if err != nil {
		return Repair{}, err
	}
	if err := checkKeyDriver(s); err != nil {
		return Repair{}, err
	}
	var chosen keyFile
	repair, err := runRepair(m, s.salt.KeyStore, mode, func(r *repairer) (err error) {
		record := minionRecord{Acceptance: want, store: s.salt.KeyStore, files: map[State]keyFile{}}
		for _, state := range masterStates {
			f := readKeyFile(m, m.Join(record.store, state.dir(), want.ID))
			if record.files[state] = f; f.unread != nil {
				return f.unread
			}
		}
		source, err := record.source(mode.Force)
		if err != nil {
			return err
		}
		chosen = record.files[source]
		if err := checkLoads(m, chosen, source, want.ID, version); err != nil {
			return err
		}
		return r.accept(record, source)
	})
	repair.SaltVersion, repair.SaltVersionSource = version.String(), string(version.Source)
	if err == nil {
		repair.Fingerprint = fingerprintIn(s, chosen.key)
	}
	return repair, err
}

// minionRecord is all that a master holds for one id.
type minionRecord struct {
	Acceptance
	store string
	files map[State]keyFile
}

// source chooses the file whose bytes become the accepted key.
func (record minionRecord) source(force bool) (State, error) {
	refuse := func(id finding.ID, message, fix string) (State, error) {
		return "", finding.Refuse(id, record.ID, message, fix)
	}
	var pinned *keys.Key
	var all []keyFile
	for _, state := range masterStates {
		if f := record.files[state]; f.exists() {
			if all = append(all, f); f.key != nil && record.Pin.Matches(f.key) {
				pinned = f.key
			}
		}
	}
	holds := func(state State) bool { return record.files[state].holds(pinned) }
	switch {
	case len(all) == 0:
		return refuse(keyMismatch, fmt.Sprintf("%s has no key for the id %+q, in any state", record.store, record.ID), "check the id with nodetrust pki audit --list; case matters")
	case pinned == nil:
		return refuse(keyMismatch, "none of the master's files for this id has that fingerprint"+nearMiss(all, record.Pin), "let the minion try to sign in, and read its fingerprint there with nodetrust pki locate")
	case record.files[rejected].exists() && !force:
		return refuse(finding.Refused, "someone has rejected this id, which shuts it out whatever its key", "to lift the rejection, add --force")
	case record.Keep != "" && holds(record.Keep):
		return record.Keep, nil
	case record.Keep != "" && record.files[record.Keep].exists():
		return refuse(keyMismatch, fmt.Sprintf("--keep %s names a file that does not have that fingerprint", record.Keep), "leave out --keep")
	case holds(accepted) && holds(denied) && !bytes.Equal(record.files[accepted].data, record.files[denied].data):
		return refuse(finding.Refused, "the accepted and the denied file hold this one key in two texts; the denied one may be older than a repair on the minion, and installing it would then lock the minion out",
			"add --keep denied if the minion still sends the denied text, or --keep accepted if it has been repaired")
	}
	// A denied file is newer than the pending one that it was compared with.
	order := []State{accepted, denied, pending, rejected}
	return order[slices.IndexFunc(order, holds)], nil
}

// checkLoads refuses a text with which the minion could not sign in.
func checkLoads(m *machine.Machine, f keyFile, state State, id string, version saltversion.Choice) error {
	fix := onMinion(m, id) + "run nodetrust key normalize on minion.pub, and restart the minion; then reconcile again"
	if f.key.Kind != keys.Public {
		return finding.Refuse(keyUnreadable, id, fmt.Sprintf("the %s file holds %s, not a public key", state, f.key.Kind.Describe()), onMinion(m, id)+"put the public key in minion.pub with nodetrust pki seed")
	}
	for _, v := range localVersions(version) {
		if err := f.unloadable(keys.Public, v); err != nil {
			if version.Source == saltversion.Assumed {
				fix += ", or give this master's --salt-version"
			}
			return finding.Refuse(keyUnreadable, id, fmt.Sprintf("Salt %s cannot load the %s text: %v", v, state, err), fix)
		}
	}
	if state != accepted && !(keys.SignIn{Stored: f.data, Presented: f.data, Master: version.Version}).Outcome().Passes() && version.Source != saltversion.Assumed {
		return finding.Refuse(keyText, id, fmt.Sprintf("Salt %s tidies its own copy and not the minion's, so it denies the %s text even when it holds the same", version.Version, state), fix)
	}
	return nil
}

func (r *repairer) accept(record minionRecord, source State) error {
	from, target := record.files[source], record.files[accepted]
	if !bytes.Equal(from.data, target.data) {
		if info, _ := r.m.Lstat(target.path); info.Kind == machine.Link {
			return finding.Refuse(finding.Refused, record.ID, target.path+" is a link, and other ids may share what it leads to", "remove the link, and run this again")
		}
		info, err := r.m.Stat(from.path)
		if err != nil {
			return err
		}
		if err := r.MakeDir(r.m.Dir(target.path), 0o755, machine.IfGivable(info.Owner)); err != nil {
			return err
		}
		content := machine.Content{Data: from.data, Mode: publicKeyMode, Owner: machine.IfGivable(info.Owner)}
		if err := r.install(target, content, record.store, "the bytes of "+from.path); err != nil {
			return err
		}
	}
	// The source goes last, so that a run which is cut short leaves it for the next.
	others := slices.DeleteFunc([]State{rejected, pending, denied}, func(s State) bool { return s == source })
	for _, state := range append(others, source) {
		if state != accepted {
			if err := r.retire(record.files[state], record.store, "the "+string(state)+" key"); err != nil {
				return err
			}
		}
	}
	if !r.IsEmpty() {
		r.findings.Add(finding.Info, finding.Restart, record.ID, "the master needs no restart, but a minion stops when it is denied", onMinion(r.m, record.ID)+"restart salt-minion")
	}
	return nil
}
