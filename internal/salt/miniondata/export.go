package miniondata

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Entry is a minion in an export.
type Entry struct {
	ID          string          `json:"id"`
	GrainsState State           `json:"grains_state"`
	Grains      json.RawMessage `json:"grains"`
	PillarState State           `json:"pillar_state"`
	Pillar      json.RawMessage `json:"pillar"`
}

// omitted is the state of a bank that an export was made without.
const omitted State = "omitted"

// NewEntry encodes a record for an export. A bank that was not read is left out.
func NewEntry(id string, record *Record, withPillar bool) Entry {
	entry := Entry{
		ID: id, GrainsState: record.Grains.State, Grains: EncodeValue(record.Grains.Value), PillarState: omitted,
	}
	if withPillar {
		entry.PillarState, entry.Pillar = record.Pillar.State, EncodeValue(record.Pillar.Value)
	}
	return entry
}

// Cache ends the filling of the Store, and returns it as a cache that messages call name.
func (s *Store) Cache(name string, isOff bool) (*Cache, error) {
	slices.SortStableFunc(s.minions, func(a, b storedMinion) int { return cmp.Compare(a.id, b.id) })
	cache := &Cache{IsOff: isOff, Minions: make([]Minion, len(s.minions))}
	states := []State{Cached, Missing, Unusable, Corrupt, Unknown, omitted}
	for i, minion := range s.minions {
		switch {
		case minion.id == "" || i > 0 && minion.id == s.minions[i-1].id:
			return nil, fmt.Errorf("the minion id %q is empty or appears twice", minion.id)
		case !slices.Contains(states, minion.grainsState) || !slices.Contains(states, minion.pillarState):
			return nil, fmt.Errorf("the minion %s has no valid grains_state and pillar_state", minion.id)
		}
		cache.Minions[i] = Minion{ID: minion.id, HasKey: true, Listed: true}
	}
	cache.open = func(need Need) (reader, func()) {
		read := func(index int, size limit.Size) Record {
			minion := s.minions[index]
			if err := size.Check(minion.id, int64(minion.grainsSize+minion.pillarSize)); err != nil {
				return inBothBanks(Data{State: Unknown, Cause: err})
			}
			entry := s.entry(minion)
			return Record{
				Grains: exported(name, need, Grains, entry.GrainsState, entry.Grains),
				Pillar: exported(name, need, Pillar, entry.PillarState, entry.Pillar),
			}
		}
		return read, func() {}
	}
	return cache, nil
}

func exported(name string, need Need, bank Bank, state State, content json.RawMessage) Data {
	pick, needed := need[string(bank)]
	switch {
	case !needed:
		return Data{}
	case state == omitted:
		return Data{State: Unknown, Cause: fmt.Errorf("%s contains no %s. Export again with --pillar", name, bank)}
	case state == Unknown:
		return Data{State: Unknown, Cause: fmt.Errorf("the %s could not be read when %s was made", bank, name)}
	case state != Cached:
		return Data{State: state, Cause: errors.New(name + " says so")}
	}
	value, err := DecodeValue(content, pick)
	if err != nil {
		return Data{State: Unknown, Cause: fmt.Errorf("%s: %w", name, err)}
	}
	return Data{State: Cached, Value: value}
}
