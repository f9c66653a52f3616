package salt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
)

// DefaultUnseenFor is how long a minion must have been silent to count as dead, unless the operator says otherwise.
const DefaultUnseenFor = 90 * 24 * time.Hour

// sighting is a minion's latest sign of life. It is zero if there is none.
type sighting struct {
	at     time.Time
	source string
}

// census is what a master's records say of its accepted minions, measured against a cutoff.
type census struct {
	sightings map[string]sighting
	// suspects are the minions with no sign since the cutoff, by id. Those whom nothing excuses have the fate Pruned.
	suspects []keydir.Suspect
	// seen counts the others.
	seen int
	// oldest is the time of the oldest record, and zero if there is none.
	oldest time.Time
	// cached is all that the cache holds, also of ids with no key.
	cached map[string][]miniondata.File
	held   map[keydir.State]map[string]bool
}

// whyNoCensus returns why the files in a master's cachedir would pass living minions off as dead, or nil.
func (d daemon) whyNoCensus(m *machine.Machine) error {
	switch driver := d.config.Text("cache", miniondata.LocalDriver); {
	case !d.isConfigured(m) || d.config.CacheDir == "":
		return fmt.Errorf("it is not known which master uses %s. Name it with --config-dir", d.Path)
	case d.config.IsCluster():
		return errors.New("this master is one of a cluster, and a minion may be known only to another")
	case !d.config.Flag("minion_data_cache", true):
		return errors.New("minion_data_cache is off, so the master keeps no record of its minions")
	case driver != miniondata.LocalDriver:
		return fmt.Errorf("its records are kept by the cache driver %s, which nodetrust does not read", driver)
	}
	return nil
}

func (d daemon) takeCensus(m *machine.Machine, store keystore.Store, cutoff time.Time) (c census, err error) {
	c.sightings, c.held = map[string]sighting{}, map[keydir.State]map[string]bool{}
	for _, state := range keystore.States {
		if c.held[state], err = store.IDs(state); err != nil {
			return c, err
		}
	}
	accepted := c.held[keydir.Accepted]
	if c.cached, err = miniondata.Files(m, d.config.CacheDir, c.hasKey); err != nil {
		return c, err
	}
	for id, files := range c.cached {
		for _, file := range files {
			c.note(id, file.Written, "cached "+file.Holds)
		}
	}
	isUnseen := func(id string) bool { return accepted[id] && c.sightings[id].at.Before(cutoff) }
	ids := slices.Sorted(maps.Keys(accepted))
	if slices.ContainsFunc(ids, isUnseen) {
		for id, at := range miniondata.ReturnsOf(m, d.config.CacheDir, time.Time{}, isUnseen) {
			c.note(id, at, "job cache")
		}
	}
	syndics := d.syndics(m)
	linkTargets := sync.OnceValue(func() map[string]bool { return namesLinkedTo(m, store.Dir(keydir.Accepted)) })
	for _, id := range ids {
		// A minion that is being turned away is no dead one.
		for _, state := range []keydir.State{keydir.Pending, keydir.Denied} {
			if c.held[state][id] {
				at, _ := m.ModTime(m.Join(store.Dir(state), id)) // The audit reports a file that cannot be read.
				c.note(id, at, string(state)+" key")
			}
		}
		if !isUnseen(id) {
			c.seen++
			continue
		}
		last := c.sightings[id]
		suspect := keydir.Suspect{Tool: finding.Salt, ID: id, LastSeen: last.at, Source: last.source}
		suspect.Fate = fateOf(m, m.Join(store.Dir(keydir.Accepted), id), last, syndics[id], cutoff)
		if suspect.Fate == keydir.Pruned && linkTargets()[id] {
			suspect.Fate = keydir.Linked
		}
		c.suspects = append(c.suspects, suspect)
	}
	return c, nil
}

// namesLinkedTo returns the names that the symbolic links of a directory lead to or through.
func namesLinkedTo(m *machine.Machine, dir string) map[string]bool {
	names := map[string]bool{}
	entries, _ := m.ReadDir(dir) // It has just been listed.
	for _, entry := range entries {
		if entry.Kind != machine.Link {
			continue
		}
		if target, err := m.ReadLink(m.Join(dir, entry.Name)); err == nil && m.Base(target) != entry.Name {
			names[m.Base(target)] = true
		}
	}
	return names
}

func fateOf(m *machine.Machine, key string, last sighting, isSyndic bool, cutoff time.Time) keydir.Fate {
	switch {
	case isSyndic:
		return keydir.IsSyndic
	case last.at.IsZero():
		return keydir.NoEvidence
	}
	switch written, err := m.ModTime(key); {
	case err != nil:
		return keydir.NoEvidence
	case !written.Before(cutoff):
		return keydir.NewKey
	}
	return keydir.Pruned
}

func (c *census) note(id string, at time.Time, source string) {
	if at.After(c.sightings[id].at) {
		c.sightings[id] = sighting{at.UTC().Truncate(time.Second), source}
	}
	if !at.IsZero() && (c.oldest.IsZero() || at.Before(c.oldest)) {
		c.oldest = at
	}
}

func (c *census) hasKey(id string) bool {
	return slices.ContainsFunc(keystore.States, func(state keydir.State) bool { return c.held[state][id] })
}

// dead returns the suspects whom nothing excuses.
func (c *census) dead() []keydir.Suspect {
	return slices.DeleteFunc(slices.Clone(c.suspects), func(s keydir.Suspect) bool { return s.Fate != keydir.Pruned })
}

// checkDeadMinions gives one warning for the minions that have long been silent, and dates the listed keys.
func (a *storeAuditor) checkDeadMinions() {
	if a.daemon.whyNoCensus(a.m) != nil || !a.m.HasEntries(a.daemon.config.CacheDir) {
		return
	}
	c, err := a.daemon.takeCensus(a.m, a.store, a.m.Now().Add(-DefaultUnseenFor))
	if err != nil {
		return // A dead minion breaks nothing, and the check of owners reports a cache that cannot be read.
	}
	for i, e := range a.Evidence {
		if e.Kind == finding.AcceptedKey && a.options.List {
			a.Evidence[i].LastSeen = c.sightings[e.ID].at
		}
	}
	dead := c.dead()
	if len(dead) == 0 || c.seen == 0 { // If nobody has been seen, it is rather the master that was away.
		return
	}
	latest := slices.MaxFunc(dead, func(a, b keydir.Suspect) int {
		return cmp.Or(a.LastSeen.Compare(b.LastSeen), cmp.Compare(b.ID, a.ID))
	})
	a.Findings.Add(finding.SaltDeadMinions, a.store.Dir(keydir.Accepted),
		fmt.Sprintf("the master has no sign of life from %s in the last %d days. The last of them to be seen was %s, "+
			"on %s. Whoever has such a key can still get jobs and pillar", text.Count(len(dead), "accepted minion"),
			DefaultUnseenFor/(24*time.Hour), latest.ID, text.Timestamp(latest.LastSeen)),
		finding.NeedsDecision.Remedy(finding.Do("ping them, and see whose keys would be removed").
			By(a.pkiCommand("prune").Flag("tool", string(finding.Salt)).Switch("check", true))))
}
