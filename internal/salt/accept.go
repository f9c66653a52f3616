package salt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/roster"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// master is a master's directory, opened for a change to its minions' keys.
type master struct {
	daemon
	store   keystore.Store
	version saltversion.Choice
}

// masterToRepair takes an empty version for the installed one.
func masterToRepair(m *machine.Machine, scope keydir.Scope, version string) (found master, err error) {
	if found.version, err = saltversion.Choose(m, version); err != nil {
		return found, err
	}
	if found.daemon, err = daemonToRepair(m, scope, keydir.Master); err != nil {
		return found, err
	}
	found.store, err = keystore.Open(m, found.config, found.version)
	return found, err
}

// Accept lets in each pending or denied key whose id and fingerprint are those of an entry, and returns a verdict for
// each entry. On a running system it replaces an accepted key only if that minion is silent for timeout.
func Accept(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, entries []roster.Entry, timeout time.Duration,
	mode keydir.Mode,
) ([]roster.Verdict, keydir.Repair, error) {
	hub, err := masterToRepair(m, scope, "")
	if err != nil {
		return nil, keydir.Repair{}, err
	}
	a := acceptor{master: hub, m: m, entries: entries, verdicts: make([]roster.Verdict, len(entries))}
	a.rolls = map[string]rollCall{}
	a.ping = func(ids []string) rollCall { return hub.callRoll(ctx, m, ids, timeout) }
	all := keydir.Repair{Dir: hub.store.Path}
	// A master that is answering a waiting minion at that moment files its key as pending again.
	const mostAttempts, answerTime = 5, 200 * time.Millisecond
	for attempt := 1; ; attempt++ {
		repair, err := edit(m, hub.store.Path, mode, a.plan)
		all.Changes, all.Findings = append(all.Changes, repair.Changes...), append(all.Findings, repair.Findings...)
		if err == nil && len(repair.Changes) > 0 && !mode.DryRun && !m.IsMounted() {
			time.Sleep(answerTime)
			err = a.checkNotRefiled()
		}
		if !errors.As(err, new(*machine.OvertakenError)) || attempt == mostAttempts {
			return a.verdicts, all, err
		}
	}
}

// acceptor plans what Accept does.
type acceptor struct {
	master
	m        *machine.Machine
	entries  []roster.Entry
	verdicts []roster.Verdict
	ping     func(ids []string) rollCall
	// rolls keeps each minion from being pinged again when the plan is made again.
	rolls map[string]rollCall
}

// admission is a master's record of one entry's id, and what follows from it.
type admission struct {
	minionRecord
	// source is the state whose file has the entry's fingerprint.
	source keydir.State
	roster.Verdict
}

func (a *acceptor) plan(e editor) error {
	admissions, err := a.judgeEntries()
	if err != nil {
		return err
	}
	a.refuseRivals(admissions)
	a.refuseEvictions(admissions)
	var moves []admission
	isPlanned := map[string]bool{}
	for i, one := range admissions {
		if one.Status != roster.AlreadyIn || a.verdicts[i].Status != roster.Accepted { // by an earlier attempt
			a.verdicts[i] = one.Verdict
		}
		if one.Status != roster.Accepted || isPlanned[one.ID] {
			continue
		}
		if isPlanned[one.ID] = true; one.isOnlyPending(a.m) {
			moves = append(moves, one)
		} else if err := e.accept(one.minionRecord, one.source); err != nil {
			return err
		}
	}
	return e.Batch(func() error { return a.planMoves(e, moves) })
}

func (a *acceptor) planMoves(e editor, moves []admission) error {
	if len(moves) == 0 {
		return nil
	}
	pending, err := a.m.Stat(a.store.Dir(keydir.Pending))
	if err != nil {
		return err
	}
	if err := e.MakeDir(a.store.Dir(keydir.Accepted), 0o755, machine.IfGivable(pending.Owner)); err != nil {
		return err
	}
	for _, one := range moves {
		from := one.files[keydir.Pending]
		if err := e.Move(from.Path, one.files[keydir.Accepted].Path, from.Data); err != nil {
			return err
		}
	}
	return nil
}

// isOnlyPending reports whether the key can be accepted as salt-key does it, by moving its file.
func (one admission) isOnlyPending(m *machine.Machine) bool {
	if one.source != keydir.Pending || one.files[keydir.Accepted].Exists() {
		return false
	}
	info, _ := m.Lstat(one.files[keydir.Pending].Path) // The other way reports a failure.
	return info.Kind == machine.File
}

func (a *acceptor) judgeEntries() ([]admission, error) {
	held := map[keydir.State]map[string]bool{}
	for _, state := range keystore.States {
		var err error
		if held[state], err = a.store.IDs(state); err != nil {
			return nil, err
		}
	}
	admissions := make([]admission, len(a.entries))
	parallel.Each(len(a.entries), func(i int) {
		id, one := a.entries[i].ID, &admissions[i]
		one.minionRecord = minionRecord{
			Acceptance: Acceptance{ID: id, Pin: a.entries[i].Pin}, store: a.store.Path,
			files: map[keydir.State]keydir.File{},
		}
		for _, state := range keystore.States {
			if held[state][id] {
				one.files[state] = a.store.Read(state, id)
			} else {
				one.files[state] = keydir.File{Path: a.m.Join(a.store.Dir(state), id)}
			}
		}
		one.source, one.Verdict = a.judge(one.minionRecord)
	})
	return admissions, nil
}

func (a *acceptor) judge(record minionRecord) (source keydir.State, verdict roster.Verdict) {
	var states []keydir.State
	// A denied file is newer than the pending one that it was compared with.
	for _, state := range []keydir.State{keydir.Accepted, keydir.Denied, keydir.Pending, keydir.Rejected} {
		switch f := record.files[state]; {
		case f.Unread != nil:
			return "", roster.Against(record.ID, f.Unread)
		case f.Exists():
			if states = append(states, state); source == "" && f.Key != nil && record.Pin.Matches(f.Key) {
				source = state
			}
		}
	}
	accepted, denied := record.files[keydir.Accepted], record.files[keydir.Denied]
	var obstacle error
	switch {
	case len(states) == 0:
		return "", roster.Verdict{Status: roster.NotYetHere}
	case source == "":
		return "", a.mismatch(record, states)
	case record.files[keydir.Rejected].Exists():
		obstacle = refuseRejected(record.ID)
	case source == keydir.Accepted && denied.Holds(accepted.Key) && !bytes.Equal(denied.Data, accepted.Data):
		obstacle = finding.Refuse(finding.SaltDeniedSameKey, record.ID,
			"the key of "+record.ID+" is accepted, but the master has also denied it in another format",
			finding.NeedsPerson.Remedy(finding.Do("see which copy to keep").By(a.m.Nodetrust("pki", "audit"))))
	case source == keydir.Accepted && !denied.Holds(accepted.Key) && !record.files[keydir.Pending].Exists():
		return source, roster.Verdict{Status: roster.AlreadyIn}
	default:
		obstacle = checkLoads(record.files[source], source, record.ID, a.version)
	}
	if obstacle != nil {
		return source, roster.Against(record.ID, obstacle)
	}
	return source, roster.Verdict{Status: roster.Accepted}
}

// mismatch does not print the fingerprint that the master has, since pasting that would prove nothing.
func (a *acceptor) mismatch(record minionRecord, states []keydir.State) roster.Verdict {
	files := lists.Map(states, func(state keydir.State) keydir.File { return record.files[state] })
	message := fmt.Sprintf("the fingerprint for %s is not that of the key that the master has as %s%s", record.ID,
		text.Join(states), explainUnmatchedPin(files, record.Pin))
	return roster.Mismatched(record.ID, message,
		finding.Do("read the fingerprint of the minion's key").By(locateElsewhere(keydir.Minion)).On(record.ID))
}

// refuseRivals keeps out the keys of an id for which two entries vouch for two keys that are both here.
func (a *acceptor) refuseRivals(admissions []admission) {
	first, isContested := map[string]*keys.Key{}, map[string]bool{}
	for _, one := range admissions {
		if key := one.files[one.source].Key; key != nil && first[one.ID] == nil {
			first[one.ID] = key
		} else if key != nil && !key.Same(first[one.ID]) {
			isContested[one.ID] = true
		}
	}
	for i, one := range admissions {
		if one.Status == roster.Accepted && isContested[one.ID] {
			admissions[i].Verdict = roster.Against(one.ID, finding.Refuse(finding.Refused, one.ID,
				"no key of "+one.ID+" was accepted, because you gave the fingerprints of two different keys for it",
				finding.Decide("leave out the one that is out of date, and run this command again")))
		}
	}
}

// refuseEvictions pings, all at once, the minions whose accepted keys would be replaced.
func (a *acceptor) refuseEvictions(admissions []admission) {
	evicts := func(one admission) bool {
		return one.Status == roster.Accepted && !a.m.IsMounted() && one.evicts(one.files[one.source], a.store)
	}
	var unasked []string
	for _, one := range admissions {
		if _, isAsked := a.rolls[one.ID]; !isAsked && evicts(one) {
			unasked = append(unasked, one.ID)
		}
	}
	if len(unasked) > 0 {
		roll := a.ping(slices.Compact(slices.Sorted(slices.Values(unasked))))
		for _, id := range unasked {
			a.rolls[id] = roll
		}
	}
	for i, one := range admissions {
		if !evicts(one) {
			continue
		}
		if err := a.refuseEvictionAfter(a.m, one.ID, a.rolls[one.ID]); err != nil {
			admissions[i].Verdict = roster.Against(one.ID, err)
		}
	}
}

// checkNotRefiled fails with an OvertakenError if a key that was just accepted is pending again.
func (a *acceptor) checkNotRefiled() error {
	pending, err := a.store.IDs(keydir.Pending)
	for i, entry := range a.entries {
		if a.verdicts[i].Status == roster.Accepted && pending[entry.ID] {
			return &machine.OvertakenError{Path: a.m.Join(a.store.Dir(keydir.Pending), entry.ID)}
		}
	}
	return err
}
