package keystore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Minions are the ids that a master matches targets against. Both lists are sorted.
type Minions struct {
	// Accepted are the ids that the master takes to have an accepted key.
	Accepted []string
	// Listed are those that a test of the id can match. They differ from Accepted only under key_cache.
	Listed []string
}

// Minions returns the ids that targeting sees. It does not look inside the keys, and neither does Salt.
func (s Store) Minions() (Minions, error) {
	accepted, err := s.acceptedIDs()
	if err != nil {
		return Minions{}, err
	}
	minions := Minions{Accepted: accepted, Listed: accepted}
	// The driver looks for the cached list in a place where the master never writes it.
	if !s.hasKeyCacheSetting || s.usesDriver {
		return minions, nil
	}
	cached, err := s.cachedIDs()
	if machine.IsAbsent(err) {
		return minions, nil
	}
	minions.Listed = cached
	return minions, err
}

func (s Store) acceptedIDs() ([]string, error) {
	accepted, err := s.visibleIDs(keydir.Accepted)
	if err != nil || !s.usesDriver {
		return accepted, err
	}
	for _, state := range []keydir.State{keydir.Pending, keydir.Rejected} {
		overriding, err := s.visibleIDs(state)
		if err != nil {
			return nil, err
		}
		accepted = slices.DeleteFunc(accepted, func(id string) bool {
			_, found := slices.BinarySearch(overriding, id)
			return found
		})
	}
	return accepted, nil
}

// visibleIDs returns the ids that the master finds when it lists a state's directory.
func (s Store) visibleIDs(state keydir.State) ([]string, error) {
	entries, err := s.entries(state)
	ids := make([]string, 0, len(entries))
	for _, entry := range entries {
		isKeyFile := entry.targetKind == machine.File && !entry.IsIgnoredLink
		if (isKeyFile || s.listsAnyEntry) && !strings.HasPrefix(entry.ID, ".") {
			ids = append(ids, entry.ID)
		}
	}
	return ids, err
}

// cachedIDs returns the ids in the list that a master keeps under key_cache.
func (s Store) cachedIDs() ([]string, error) {
	path := s.m.Join(s.Dir(keydir.Accepted), listCacheName)
	data, err := s.m.ReadFile(path, limit.Cache)
	if err != nil {
		return nil, err
	}
	list, err := payload.Decode(data, nil)
	if err == nil && list.Kind != python.List {
		err = errors.New("it is not a list")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt (%w), so Salt cannot match any minion by its id. Delete the file", path,
			err)
	}
	ids := lists.Map(list.Items, python.Value.String)
	slices.Sort(ids)
	return ids, nil
}
