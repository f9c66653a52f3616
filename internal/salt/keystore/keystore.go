// Package keystore reads the keys that a Salt master holds for its minions: one file for
// each id, in one directory for each state.
package keystore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
)

// States are the states of a minion's key, in the order in which a master looks.
var States = []keydir.State{keydir.Rejected, keydir.Accepted, keydir.Pending, keydir.Denied}

var dirNames = map[keydir.State]string{
	keydir.Accepted: "minions", keydir.Pending: "minions_pre",
	keydir.Rejected: "minions_rejected", keydir.Denied: "minions_denied",
}

// DirNames returns the names of the states' directories.
func DirNames() []string {
	names := make([]string, len(States))
	for i, state := range States {
		names[i] = dirNames[state]
	}
	return names
}

// ListCacheName is the file among the accepted keys in which a master caches their names.
const ListCacheName = ".key_cache"

// Store is one master's keys.
type Store struct {
	// Path holds the states' directories.
	Path string

	m            *machine.Machine
	ignoresLinks bool
}

// Open fails if the master keeps its keys somewhere else than in files, which are then stale.
func Open(m *machine.Machine, master *saltconf.Config, version saltversion.Choice) (Store, error) {
	const files = "localfs_key"
	if driver := master.Text("keys.cache_driver", files); driver != files {
		return Store{}, fmt.Errorf(
			"the master keeps its minions' keys in the cache driver %s, and only those of %s are files", driver, files)
	}
	ignoresLinks := version.Source != saltversion.Assumed && version.AtLeast(3008, 0)
	return Store{Path: master.KeyStore, m: m, ignoresLinks: ignoresLinks}, nil
}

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
	// IsListed is false for what salt-key and targeting do not see: an ignored link, a
	// link that leads to no file, and an id that starts with a dot, which can still sign in.
	IsListed bool

	isPlainFile bool
}

// List returns the entries of one state, sorted by id. A missing directory is empty.
func (s Store) List(state keydir.State) ([]Entry, error) {
	names, err := s.m.ReadDir(s.Dir(state))
	if machine.IsAbsent(err) && !s.m.Exists(s.Dir(state)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		entry := Entry{ID: name.Name, isPlainFile: name.Kind == machine.File}
		kind := name.Kind
		if kind == machine.Link {
			target, err := s.m.Stat(s.m.Join(s.Dir(state), name.Name))
			if err != nil && !machine.IsAbsent(err) && !errors.Is(err, machine.ErrLinkLoop) {
				return nil, err
			} else if err == nil {
				kind = target.Kind
			}
			entry.IsIgnoredLink = s.ignoresLinks
		}
		if kind != machine.Directory && name.Name != ListCacheName {
			entry.IsListed = kind == machine.File && !entry.IsIgnoredLink && !strings.HasPrefix(name.Name, ".")
			entries = append(entries, entry)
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
	parallel.Each(len(entries), func() func(int) {
		buffer := make([]byte, 4096)
		return func(i int) {
			if entry := entries[i]; entry.isPlainFile {
				data, err := dir.ReadFile(entry.ID, limit.Key, buffer)
				visit(i, keydir.NewFile(dir.PathOf(entry.ID), slices.Clone(data), err))
			} else {
				visit(i, s.Read(state, entry.ID))
			}
			if i%1024 == 0 {
				s.m.Report("reading keys", i)
			}
		}
	})
	return nil
}
