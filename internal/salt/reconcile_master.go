package salt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// Acceptance says which key a master is to accept for an id.
type Acceptance struct {
	ID  string
	Pin keys.Pin
	// Keep is "accepted" or "denied": the file whose text the minion sends now. It
	// is needed only where both hold the pinned key.
	Keep keydir.State
	// SaltVersion is the master's. Empty means the installed one.
	SaltVersion string
	// Timeout is how long the minion with the accepted key has to answer a ping. Zero means five seconds.
	Timeout time.Duration
}

// ReconcileMaster makes the pinned key the accepted one for an id, in the minion's own
// bytes, and moves that id's other files to a backup. It touches no other id.
// On a running system it first pings the minion whose accepted key it would replace.
func ReconcileMaster(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, want Acceptance, mode keydir.Mode,
) (keydir.Repair, error) {
	if err := checkFileName("--id", want.ID); err != nil {
		return keydir.Repair{}, err
	}
	d, err := masterToRepair(m, scope, want.SaltVersion)
	if err != nil {
		return keydir.Repair{}, err
	}
	store, version := d.store, d.version
	var chosen keydir.File
	refuseEviction := sync.OnceValue(func() error { return d.refuseEviction(ctx, m, want) })
	repair, err := edit(m, store.Path, mode, func(e editor) (err error) {
		record := minionRecord{Acceptance: want, store: store.Path, files: map[keydir.State]keydir.File{}}
		for _, state := range keystore.States {
			f := store.Read(state, want.ID)
			if record.files[state] = f; f.Unread != nil {
				return f.Unread
			}
		}
		source, err := record.source(mode.Force)
		if err != nil {
			return err
		}
		chosen = record.files[source]
		if err := checkLoads(chosen, source, want.ID, version); err != nil {
			return err
		}
		if !m.IsMounted() && !mode.Force && record.evicts(chosen, store) {
			if err := refuseEviction(); err != nil {
				return err
			}
		}
		return e.accept(record, source)
	})
	repair.SaltVersion, repair.SaltVersionSource = version.String(), string(version.Source)
	if err == nil {
		repair.Fingerprint = d.fingerprint(chosen.Key)
	}
	return repair, err
}

// minionRecord is all that a master holds for one id.
type minionRecord struct {
	Acceptance
	store string
	files map[keydir.State]keydir.File
}

// evicts reports whether accepting a file would shut out a key with which a minion can get jobs today.
func (record minionRecord) evicts(chosen keydir.File, store keystore.Store) bool {
	accepted := record.files[keydir.Accepted]
	isOverridden := store.PrefersPending() && record.files[keydir.Pending].Exists()
	return accepted.Key != nil && !accepted.Holds(chosen.Key) && !isOverridden
}

// source chooses the file whose bytes become the accepted key.
func (record minionRecord) source(force bool) (keydir.State, error) {
	refuse := func(id finding.ID, message string, remedy *finding.Remedy) (keydir.State, error) {
		return "", finding.Refuse(id, record.ID, message, remedy)
	}
	var pinned *keys.Key
	var all []keydir.File
	for _, state := range keystore.States {
		if f := record.files[state]; f.Exists() {
			if all = append(all, f); f.Key != nil && record.Pin.Matches(f.Key) {
				pinned = f.Key
			}
		}
	}
	holds := func(state keydir.State) bool { return record.files[state].Holds(pinned) }
	accepted, denied := record.files[keydir.Accepted], record.files[keydir.Denied]
	switch {
	case len(all) == 0:
		return refuse(finding.KeyMismatch,
			fmt.Sprintf("the master has no accepted, pending, rejected or denied key for the minion id %+q in %s",
				record.ID, record.store),
			finding.Manual("check the id with `nodetrust pki audit --list`. Minion ids are case-sensitive"))
	case pinned == nil:
		return refuse(finding.KeyMismatch,
			"none of the keys that the master has for "+record.ID+" has that fingerprint"+
				explainUnmatchedPin(all, record.Pin),
			finding.NeedsFingerprint.Remedy(
				finding.Do("start the minion, so that it sends its key to the master"),
				finding.Do("read the minion's fingerprint again").
					By(shell.POSIX.Call("nodetrust", "pki", "locate")).On(record.ID)))
	case record.files[keydir.Rejected].Exists() && !force:
		return "", refuseRejected(record.ID)
	case record.Keep != "" && holds(record.Keep):
		return record.Keep, nil
	case record.Keep != "" && record.files[record.Keep].Exists():
		return refuse(finding.KeyMismatch,
			fmt.Sprintf("the key that --keep %s selects does not have that fingerprint", record.Keep),
			finding.Manual("leave out --keep"))
	case accepted.Holds(pinned) && denied.Holds(pinned) && !bytes.Equal(accepted.Data, denied.Data):
		return refuse(finding.Refused,
			"the accepted and denied keys of "+record.ID+" are the same key, formatted differently. "+
				"If the minion's file has been fixed since it was denied, accepting the denied copy would lock the "+
				"minion out",
			finding.Decide("add --keep denied if the minion still sends the denied copy, or --keep accepted if its "+
				"file has been fixed"))
	}
	// A denied file is newer than the pending one that it was compared with.
	order := []keydir.State{keydir.Accepted, keydir.Denied, keydir.Pending, keydir.Rejected}
	return order[slices.IndexFunc(order, holds)], nil
}

func refuseRejected(id string) error {
	return finding.Refuse(finding.Refused, id,
		"someone has rejected the minion id "+id+", so the master refuses it whatever key it sends",
		finding.Decide("find out why the id was rejected. If that was a mistake, "+
			"`nodetrust pki reconcile --help` says how to lift the rejection"))
}

// checkLoads refuses a text with which the minion could not sign in.
func checkLoads(f keydir.File, state keydir.State, id string, version saltversion.Choice) error {
	if f.Key.Kind != keys.Public {
		return finding.Refuse(finding.SaltKeyUnreadable, id,
			fmt.Sprintf("the %s key file of %s contains %s, not a public key", state, id, f.Key.Kind.Describe()),
			finding.NeedsPerson.Remedy(finding.Do("put the public key in minion.pub with `nodetrust pki seed`").On(id)))
	}
	remedy := finding.NeedsPerson.Remedy(
		normalizeOnMinion(id), finding.Do("restart the minion").On(id), finding.Do("run this command again"),
	).WithCaveat(findMinionPub)
	isAssumed := version.Source == saltversion.Assumed
	for _, v := range possibleVersions(version) {
		if err := loadError(f, keys.Public, v); err != nil {
			if isAssumed {
				remedy = remedy.Then(finding.Do("if the master runs a different version of Salt, give that version " +
					"with --salt-version"))
			}
			return finding.Refuse(finding.SaltKeyUnreadable, id,
				fmt.Sprintf("Salt %s cannot load the %s key of %s: %v", v, state, id, err), remedy)
		}
	}
	signIn := keys.SignIn{Stored: f.Data, Presented: f.Data, Master: version.Version}
	if state != keydir.Accepted && !isAssumed && !signIn.Outcome().Passes() {
		return finding.Refuse(finding.SaltKeyText, id, fmt.Sprintf(
			"Salt %s would deny %s even if its %s key were accepted. That version cleans up the formatting of its "+
				"own copy, but not of the key that the minion sends",
			version.Version, id, state), remedy)
	}
	return nil
}

func (e editor) accept(record minionRecord, source keydir.State) error {
	from, target := record.files[source], record.files[keydir.Accepted]
	if !bytes.Equal(from.Data, target.Data) {
		if info, _ := e.m.Lstat(target.Path); info.Kind == machine.Link {
			return finding.Refuse(finding.Refused, record.ID,
				target.Path+" is a symbolic link, and other minion ids may share its target",
				finding.Manual("remove the link, and run this command again"))
		}
		info, err := e.m.Stat(from.Path)
		if err != nil {
			return err
		}
		if err := e.MakeDir(e.m.Dir(target.Path), 0o755, machine.IfGivable(info.Owner)); err != nil {
			return err
		}
		content := machine.Content{Data: from.Data, Mode: publicKeyMode, Owner: machine.IfGivable(info.Owner)}
		if err := e.Install(target, content, record.store, "an exact copy of "+from.Path); err != nil {
			return err
		}
	}
	// The source goes last, so that a run which is cut short leaves it for the next.
	others := slices.DeleteFunc(slices.Clone(keystore.States), func(state keydir.State) bool { return state == source })
	for _, state := range append(others, source) {
		if state != keydir.Accepted {
			if err := e.Retire(record.files[state], record.store, "the "+string(state)+" key"); err != nil {
				return err
			}
		}
	}
	if !e.IsEmpty() {
		e.Findings.Add(finding.Restart, record.ID,
			"the minion "+record.ID+" may need a restart, because a minion stops when it is denied. "+
				"The master needs no restart",
			finding.NeedsPerson.Remedy(
				finding.Run(shell.POSIX.Call("systemctl", "restart", "salt-minion")).On(record.ID)))
	}
	return nil
}
