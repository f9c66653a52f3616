// Package miniondata holds what a master knows of its minions: their ids, and their cached
// grains and pillar. It reads that from the master's disk, or from an export of it.
package miniondata

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Minion is an id that the master has met.
type Minion struct {
	ID string
	// HasKey means an accepted key, and Listed a place in the list that tests of the id use.
	// They differ only under key_cache. A minion with neither is a leftover in the cache.
	HasKey, Listed bool
}

// Bank is one half of a minion's data.
type Bank string

// The banks.
const (
	Grains Bank = "grains"
	Pillar Bank = "pillar"
)

// State is what the master finds when it looks for a minion's data.
type State string

// The states of cached data.
const (
	// Cached data may still be empty.
	Cached State = "cached"
	// Missing data passes every test.
	Missing State = "missing"
	// Unusable data, such as a FIFO or text that is not UTF-8, passes none.
	Unusable State = "unusable"
	// Corrupt data makes Salt give up the whole expression.
	Corrupt State = "corrupt"
	// Unknown is what nodetrust could not read, though Salt may.
	Unknown State = "unknown"
)

// Data is one bank of one minion.
type Data struct {
	State State
	// Value is None unless the State is Cached.
	Value python.Value
	// Path and Cause say which file is at fault, and how.
	Path  string
	Cause error
}

// Record is both banks of a minion.
type Record struct{ Grains, Pillar Data }

// Bank returns the grains or the pillar.
func (r *Record) Bank(bank Bank) *Data {
	if bank == Pillar {
		return &r.Pillar
	}
	return &r.Grains
}

// Need names the banks to read, each with the top-level keys that are wanted.
type Need = payload.Pick

// Cache is a master's minion data cache, with the minions that it is asked about.
type Cache struct {
	// Minions are sorted by id.
	Minions []Minion
	// IsOff stands for minion_data_cache: False.
	IsOff bool
	// open starts a pass over the data.
	open func(need Need) (read reader, done func())
	// progress, unless nil, hears how many minions were read.
	progress func(done int)
}

// reader fetches the record of the minion at an index, unless it is larger than size. It may be called concurrently.
type reader func(index int, size limit.Size) Record

// sideBySide is the largest data that is read while other minions are. Larger minions are
// left for last and read one at a time, so that memory does not grow with the number of processors.
var sideBySide = limit.Size{Bytes: 1 << 20}

func (r *Record) isOverLimit() bool {
	return errors.Is(r.Grains.Cause, limit.ErrExceeded) || errors.Is(r.Pillar.Cause, limit.ErrExceeded)
}

// Each reads what is needed of every minion that wanted accepts, and hands it to visit with
// the minion's index. visit runs concurrently, and ends the pass by returning an error.
func (c *Cache) Each(need Need, wanted func(Minion) bool, visit func(index int, record *Record) error) error {
	read := func(int, limit.Size) Record { return Record{} }
	if len(need) > 0 {
		var done func()
		read, done = c.open(need)
		defer done()
	}
	var failure atomic.Pointer[error]
	isLarge := make([]bool, len(c.Minions))
	parallel.Each(len(c.Minions), func(i int) {
		if c.progress != nil && i%1000 == 999 {
			c.progress(i + 1)
		}
		if failure.Load() != nil || !wanted(c.Minions[i]) {
			return
		}
		if record := read(i, sideBySide); record.isOverLimit() {
			isLarge[i] = true
		} else if err := visit(i, &record); err != nil {
			failure.CompareAndSwap(nil, new(err))
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	for i := range c.Minions {
		if !isLarge[i] {
			continue
		}
		if err := visit(i, new(read(i, limit.Cache))); err != nil {
			return err
		}
	}
	return nil
}

// HasKey is for Each: it wants the accepted minions.
func HasKey(minion Minion) bool { return minion.HasKey }

// Lists reports whether tests of the id can reach that minion.
func (c *Cache) Lists(id string) bool {
	i, found := slices.BinarySearchFunc(c.Minions, id, func(m Minion, id string) int { return cmp.Compare(m.ID, id) })
	return found && c.Minions[i].Listed
}

// combine joins three sorted lists of ids.
func combine(accepted, listed, cached []string) []Minion {
	minions := make([]Minion, 0, len(accepted))
	for _, id := range accepted {
		minions = append(minions, Minion{ID: id, HasKey: true, Listed: contains(listed, id)})
	}
	for _, id := range slices.Concat(listed, cached) {
		if !contains(accepted, id) {
			minions = append(minions, Minion{ID: id, Listed: contains(listed, id)})
		}
	}
	slices.SortStableFunc(minions, func(a, b Minion) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(minions)
}

func contains(sorted []string, id string) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}
