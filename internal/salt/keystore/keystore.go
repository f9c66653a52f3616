// Package keystore reads the keys that a Salt master holds for its minions: one file for
// each id, in one directory for each state.
package keystore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// States are the states of a minion's key, in the order in which a master looks.
var States = []keydir.State{keydir.Rejected, keydir.Accepted, keydir.Pending, keydir.Denied}

var dirNames = map[keydir.State]string{
	keydir.Accepted: "minions", keydir.Pending: "minions_pre",
	keydir.Rejected: "minions_rejected", keydir.Denied: "minions_denied",
}

// DirNames returns the names of the states' directories.
func DirNames() []string {
	return lists.Map(States, func(state keydir.State) string { return dirNames[state] })
}

// listCacheName is the file among the accepted keys in which a master caches their names.
const listCacheName = ".key_cache"

// filesDriver is the keys.cache_driver that keeps one file for each key.
const filesDriver = "localfs_key"

// Store is one master's keys.
type Store struct {
	// Path holds the states' directories.
	Path string

	m *machine.Machine
	behaviour
	hasKeyCacheSetting bool
}

// Open fails if the master keeps its keys somewhere else than in files, which are then stale.
func Open(m *machine.Machine, master *saltconf.Config, version saltversion.Choice) (Store, error) {
	driver, isSet := master.Settings.Lookup(python.NewStr("keys.cache_driver"))
	if isSet && driver.Text != filesDriver && behaviourOf(version.Version).usesDriver {
		return Store{}, fmt.Errorf("keys.cache_driver is %s, which nodetrust does not read, so it cannot tell which "+
			"minions are accepted. The master does not use the key files in %s", driver, master.KeyStore)
	}
	return Store{
		Path: master.KeyStore, m: m, behaviour: behaviourFor(m, master, version),
		hasKeyCacheSetting: master.Flag("key_cache", false),
	}, nil
}

// PrefersPending reports whether the master ignores the accepted key of an id that also has a pending one.
func (s Store) PrefersPending() bool { return s.usesDriver }

// Dir is the directory of one state.
func (s Store) Dir(state keydir.State) string { return s.m.Join(s.Path, dirNames[state]) }

// Read returns an id's file in one state, which may be absent.
func (s Store) Read(state keydir.State, id string) keydir.File {
	return keydir.Read(s.m, s.m.Join(s.Dir(state), id))
}

// Entry is one name in a state's directory.
type Entry struct {
	ID string
	// IsIgnoredLink marks a symbolic link on a master whose version does not follow one.
	IsIgnoredLink bool
	// IsRefusedLink marks an accepted key that is a link to a place which the master's version does not allow.
	IsRefusedLink bool

	// kind is that of the name itself, and targetKind that of what it leads to.
	// The latter is Link for a link that leads nowhere.
	kind, targetKind machine.Kind
}

// List returns the entries of one state that should hold a key, sorted by id. It includes those
// that targeting does not see, such as an id that starts with a dot, which can still sign in.
func (s Store) List(state keydir.State) ([]Entry, error) {
	entries, err := s.entries(state)
	return slices.DeleteFunc(entries, func(entry Entry) bool {
		return entry.targetKind == machine.Directory || entry.ID == listCacheName
	}), err
}

// IDs returns the ids of List as a set.
func (s Store) IDs(state keydir.State) (map[string]bool, error) {
	entries, err := s.List(state)
	ids := make(map[string]bool, len(entries))
	for _, entry := range entries {
		ids[entry.ID] = true
	}
	return ids, err
}

// entries returns every name in a state's directory. A missing directory is empty.
func (s Store) entries(state keydir.State) ([]Entry, error) {
	names, err := s.m.ReadDir(s.Dir(state))
	if machine.IsAbsent(err) && !s.m.Exists(s.Dir(state)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(names))
	for i, name := range names {
		entries[i] = Entry{ID: name.Name, kind: name.Kind, targetKind: name.Kind}
		if name.Kind != machine.Link {
			continue
		}
		entries[i].IsIgnoredLink = s.usesDriver
		target, err := s.m.Stat(s.m.Join(s.Dir(state), name.Name))
		leadsNowhere := machine.IsAbsent(err) || errors.Is(err, machine.ErrLinkLoop)
		switch {
		case err == nil:
			entries[i].targetKind = target.Kind
			entries[i].IsRefusedLink = s.confinesLinks && state == keydir.Accepted &&
				!s.leadsDirectlyInto(s.Dir(state), s.m.Join(s.Dir(state), name.Name))
		case !leadsNowhere && !s.usesDriver && !s.listsAnyEntry: // The others list a link without following it.
			return nil, err
		}
	}
	return entries, nil
}

// ReadAll reads and parses the files of entries on every core, of which there may be 100,000.
// It calls visit, also concurrently, with each one's index.
func (s Store) ReadAll(state keydir.State, entries []Entry, visit func(index int, f keydir.File)) error {
	if len(entries) == 0 {
		return nil
	}
	dir, err := s.m.OpenDir(s.Dir(state))
	if err != nil {
		return err
	}
	defer dir.Close()
	parallel.Each(len(entries), func(i int) {
		if entry := entries[i]; entry.kind == machine.File {
			data, err := dir.ReadFile(entry.ID, limit.Key)
			visit(i, keydir.NewFile(dir.PathOf(entry.ID), data, err))
		} else {
			visit(i, s.Read(state, entry.ID))
		}
		if i%1024 == 0 {
			s.m.Report("reading keys", i)
		}
	})
	return nil
}
