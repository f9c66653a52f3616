package miniondata

import (
	"bytes"
	"cmp"
	"compress/flate"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Store holds the minions of an export. The grains of 100,000 minions are a gigabyte of JSON, most of
// which they have in common, so a large Store compresses each minion against one of the others.
// The zero Store is empty.
type Store struct {
	mutex   sync.Mutex
	minions []storedMinion
	// heldBytes is the memory that the minions take.
	heldBytes int64
	// plainBytes is the size of their banks as JSON.
	plainBytes int64
	// sample is what the compressed minions refer to. It is nil until the Store has grown large.
	sample      []byte
	compressors sync.Pool
}

// storedMinion is an Entry whose grains and pillar stand one after the other in banks.
type storedMinion struct {
	id                       string
	grainsState, pillarState State
	banks                    []byte
	grainsSize, pillarSize   int
	isCompressed             bool
}

const (
	// compressFrom is how much is held before compressing is worth its time.
	compressFrom = 32 << 20
	// overhead is about what a minion takes beside its banks, here and in a Cache.
	overhead = 256
)

// Add takes in a minion, unless it or the Store is over its limit. It may be called concurrently.
func (s *Store) Add(entry Entry) error {
	minion := storedMinion{
		id: entry.ID, grainsState: entry.GrainsState, pillarState: entry.PillarState,
		banks: slices.Concat(entry.Grains, entry.Pillar), grainsSize: len(entry.Grains), pillarSize: len(entry.Pillar),
	}
	if err := limit.Cache.Check("the data of "+entry.ID, int64(len(minion.banks))); err != nil {
		return err
	}
	if s.startCompressing(minion.banks) {
		minion.banks, minion.isCompressed = s.compress(minion.banks), true
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.minions = append(s.minions, minion)
	s.heldBytes += int64(len(minion.id) + len(minion.banks) + overhead)
	s.plainBytes += int64(len(minion.id) + minion.grainsSize + minion.pillarSize)
	return cmp.Or(limit.CompressedExport.Check("the inventory", s.heldBytes),
		limit.Export.Check("the inventory", s.plainBytes))
}

// startCompressing reports whether the Store is large. The first banks after that become its sample.
func (s *Store) startCompressing(banks []byte) bool {
	const leastSample = 1024 // a minion without cached data is like no other
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.sample == nil && s.heldBytes > compressFrom && len(banks) >= leastSample {
		const window = 32 << 10 // Only so much is used, though each compressor copies all that it is given.
		s.sample = bytes.Clone(banks[max(0, len(banks)-window):])
	}
	return s.sample != nil
}

// compress cannot fail, and nor can reading it back: the level is valid, and both work in memory.
func (s *Store) compress(plain []byte) []byte {
	const fastestLevelWithSample = 2
	var compressed bytes.Buffer
	compressor, isReused := s.compressors.Get().(*flate.Writer)
	if isReused {
		compressor.Reset(&compressed)
	} else {
		compressor, _ = flate.NewWriterDict(&compressed, fastestLevelWithSample, s.sample)
	}
	defer s.compressors.Put(compressor)
	_, _ = compressor.Write(plain)
	_ = compressor.Close()
	return bytes.Clone(compressed.Bytes())
}

func (s *Store) entry(minion storedMinion) Entry {
	banks := minion.banks
	if minion.isCompressed {
		banks = make([]byte, minion.grainsSize+minion.pillarSize)
		_, _ = io.ReadFull(flate.NewReaderDict(bytes.NewReader(minion.banks), s.sample), banks)
	}
	entry := Entry{ID: minion.id, GrainsState: minion.grainsState, PillarState: minion.pillarState}
	if minion.grainsSize > 0 {
		entry.Grains = banks[:minion.grainsSize]
	}
	if minion.pillarSize > 0 {
		entry.Pillar = banks[minion.grainsSize:]
	}
	return entry
}

// All yields the minions with their indexes. They are sorted by id once Cache has been called.
func (s *Store) All() iter.Seq2[int, Entry] {
	return func(yield func(int, Entry) bool) {
		for i, minion := range s.minions {
			if !yield(i, s.entry(minion)) {
				return
			}
		}
	}
}
