// Package fleet holds what a master knows of its minions: their ids, and their cached
// grains and pillar. It reads that from the master's disk, or from an export of it.
package fleet

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/nodetrust/nodetrust/identity/access/internal/pack"
	"github.com/nodetrust/nodetrust/internal/parallel"
	"github.com/nodetrust/nodetrust/internal/python"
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

// The states.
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

// Bank returns one of them.
func (r *Record) Bank(bank Bank) *Data {
	if bank == Pillar {
		return &r.Pillar
	}
	return &r.Grains
}

// Need names the banks to read, each with the top-level keys that are wanted.
type Need = pack.Pick

// Fleet is a master's minions.
type Fleet struct {
	// Minions are sorted by id.
	Minions []Minion
	// CacheOff is minion_data_cache: False.
	CacheOff bool
	// open starts a pass over the data.
	open func(need Need) (newReader func() reader, done func())
	// progress, unless nil, hears how many minions were read.
	progress func(done int)
}

// reader fetches records for one goroutine.
type reader func(index int) Record

// Each reads what is needed of every minion that wanted accepts, and hands it to visit with
// the minion's index. visit runs concurrently, and ends the pass by returning an error.
func (f *Fleet) Each(need Need, wanted func(Minion) bool, visit func(index int, record *Record) error) error {
	newReader, done := func() reader { return func(int) Record { return Record{} } }, func() {}
	if len(need) > 0 {
		newReader, done = f.open(need)
	}
	defer done()
	var failure atomic.Pointer[error]
	parallel.Each(len(f.Minions), func() func(int) {
		read := newReader()
		var record Record
		return func(i int) {
			if f.progress != nil && i%1000 == 999 {
				f.progress(i + 1)
			}
			if failure.Load() != nil || !wanted(f.Minions[i]) {
				return
			}
			record = read(i)
			if err := visit(i, &record); err != nil {
				failure.CompareAndSwap(nil, new(err))
			}
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

// HasKey is for Each: it wants the accepted minions.
func HasKey(minion Minion) bool { return minion.HasKey }

// Lists reports whether tests of the id can reach that minion.
func (f *Fleet) Lists(id string) bool {
	i, found := slices.BinarySearchFunc(f.Minions, id, func(m Minion, id string) int { return cmp.Compare(m.ID, id) })
	return found && f.Minions[i].Listed
}
