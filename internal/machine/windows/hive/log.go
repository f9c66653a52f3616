package hive

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Log is a transaction log of a hive: the file of its name with .LOG1, .LOG2 or .LOG added.
type Log struct {
	Name string
	Data []byte
}

// parsedLog is a log that is not empty.
type parsedLog struct {
	header
	name string
	// body is what follows the header.
	body []byte
}

var errNoLog = errors.New("no log beside it holds them")

// replay brings the hive to the state in which Windows would load it.
func (h *Hive) replay(logs []Log) error {
	var newFormat, oldFormat []parsedLog
	for _, log := range logs {
		if len(bytes.TrimLeft(log.Data, "\x00")) == 0 {
			continue // it has never been used
		}
		if len(log.Data) < sectorSize {
			return fmt.Errorf("%s is cut short", log.Name)
		}
		head, err := parseHeader(log.Data[:sectorSize])
		parsed := parsedLog{head, log.Name, log.Data[sectorSize:]}
		switch {
		case err != nil:
			return fmt.Errorf("%s cannot be used: %w", log.Name, err)
		case head.begun != head.ended || head.fileType == primaryFile:
			// Windows did not finish this log, and so had not begun to apply it.
		case head.fileType == newLogFile && h.age(head.begun) >= 0:
			newFormat = append(newFormat, parsed)
		case head.fileType != newLogFile && head.written >= h.written:
			oldFormat = append(oldFormat, parsed)
		}
	}
	byAge := func(a, b parsedLog) int { return cmp.Compare(h.age(a.begun), h.age(b.begun)) }
	switch {
	case len(newFormat) > 0:
		slices.SortStableFunc(newFormat, byAge)
		return h.replayEntries(newFormat)
	case len(oldFormat) > 0:
		return h.replayBitmap(slices.MaxFunc(oldFormat, byAge))
	}
	return errNoLog
}

// age is how many writes after the last one that the hive's file completed a write came. The numbers wrap around.
func (h *Hive) age(sequence uint32) int32 { return int32(sequence - h.ended) }

// put lays whole sectors over the hive's file.
func (h *Hive) put(at offset, data []byte) {
	for sector := range slices.Chunk(data, sectorSize) {
		h.replayed[at] = sector
		at += sectorSize
	}
}

// replayBitmap applies a log in the format of Windows 8 and earlier: a bit for each sector of the hive,
// and then the sectors whose bit is set.
func (h *Hive) replayBitmap(log parsedLog) error {
	const signature = "DIRT"
	end := len(signature) + int(log.size/sectorSize/8)
	start := (end + sectorSize - 1) / sectorSize * sectorSize
	if len(log.body) < start || !bytes.HasPrefix(log.body, []byte(signature)) {
		return fmt.Errorf("%s is damaged", log.name)
	}
	sectors := log.body[start:]
	for i, marks := range log.body[len(signature):end] {
		for ; marks != 0; marks &= marks - 1 {
			if len(sectors) < sectorSize {
				return fmt.Errorf("%s is cut short", log.name)
			}
			h.put(offset(i*8+bits.TrailingZeros8(marks))*sectorSize, sectors[:sectorSize])
			sectors = sectors[sectorSize:]
		}
	}
	h.root, h.size = log.root, log.size
	return nil
}

// entrySignature starts each entry of a log in the newer format.
const entrySignature = "HvLE"

// replayEntries applies numbered entries, which run on from one log into the next. Like Windows, it drops
// a last entry that a crash has torn. A gap before later entries is no crash's doing, and is an error.
func (h *Hive) replayEntries(logs []parsedLog) error {
	first := logs[0].begun
	next := first
	for _, log := range logs {
		rest := log.body
		for {
			length := h.applyEntry(rest, next)
			if length == 0 {
				break
			}
			rest, next, h.root = rest[length:], next+1, log.root
		}
	}
	for _, log := range logs {
		for sector := range slices.Chunk(log.body, sectorSize) {
			if sequence, isEntry := sequenceOf(sector); isEntry && h.age(sequence) > h.age(next) {
				return fmt.Errorf("entry %d is damaged or missing, and %s goes on after it", next, log.name)
			}
		}
	}
	if next == first {
		return fmt.Errorf("%s has no sound entry", logs[0].name)
	}
	if h.age(next) < h.age(h.begun) {
		return fmt.Errorf("they end before entry %d, which it had begun to take in", next)
	}
	return nil
}

func sequenceOf(entry []byte) (sequence uint32, isEntry bool) {
	if len(entry) < sectorSize || string(entry[:4]) != entrySignature {
		return 0, false
	}
	return u32(entry, 12), true
}

// applyEntry applies the entry at the start of data and returns its length, if it is sound and has that number.
// Otherwise it changes nothing, and returns 0.
func (h *Hive) applyEntry(data []byte, wanted uint32) int {
	const fixedPart, referenceSize = 40, 8
	if sequence, isEntry := sequenceOf(data); !isEntry || sequence != wanted {
		return 0
	}
	length, size, count := int64(u32(data, 4)), u32(data, 16), int64(u32(data, 20))
	pagesAt := fixedPart + count*referenceSize
	if length > int64(len(data)) || length%sectorSize != 0 || pagesAt > length || checkSize(size) != nil ||
		Marvin32(data[:32]) != u64(data, 32) || Marvin32(data[fixedPart:length]) != u64(data, 24) {
		return 0
	}
	type page struct {
		at   offset
		data []byte
	}
	var pages []page
	rest := data[pagesAt:length]
	for reference := range slices.Chunk(data[fixedPart:pagesAt], referenceSize) {
		at, n := int64(u32(reference, 0)), int64(u32(reference, 4))
		if n == 0 || at%sectorSize != 0 || n%sectorSize != 0 || n > int64(len(rest)) || at+n > int64(size) {
			return 0
		}
		pages, rest = append(pages, page{offset(at), rest[:n]}), rest[n:]
	}
	for _, p := range pages {
		h.put(p.at, p.data)
	}
	h.size = size
	return int(length)
}

// Marvin32 is the hash that guards a log's entries, for data whose length is a multiple of 4.
func Marvin32(data []byte) uint64 {
	low, high := uint32(0x7a4e55c5), uint32(0x82ef4d88)
	mix := func(word uint32) {
		low += word
		high ^= low
		low = bits.RotateLeft32(low, 20) + high
		high = bits.RotateLeft32(high, 9) ^ low
		low = bits.RotateLeft32(low, 27) + high
		high = bits.RotateLeft32(high, 19)
	}
	for at := 0; at < len(data); at += 4 {
		mix(u32(data, at))
	}
	mix(0x80)
	mix(0)
	return uint64(high)<<32 | uint64(low)
}
