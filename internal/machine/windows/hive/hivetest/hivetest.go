// Package hivetest builds registry hives and their transaction logs for tests.
package hivetest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/nodetrust/nodetrust/internal/machine/windows/hive"
)

// Value is a value's type and bytes.
type Value struct {
	Kind hive.Kind
	Data []byte
}

// Text is a REG_SZ.
func Text(s string) Value { return Value{hive.String, wide(s + "\x00")} }

// Expandable is a REG_EXPAND_SZ.
func Expandable(s string) Value { return Value{hive.ExpandString, wide(s + "\x00")} }

// List is a REG_MULTI_SZ.
func List(items ...string) Value {
	return Value{hive.MultiString, wide(strings.Join(items, "\x00") + "\x00\x00")}
}

// Number is a REG_DWORD.
func Number(n uint32) Value { return Value{hive.DWORD, words(n)} }

// Values are those of a key, by name.
type Values map[string]Value

// Keys are the content of a hive, by each key's path from its root.
type Keys map[string]Values

// ListKind is how a key lists its subkeys.
type ListKind string

// ListKinds are all that the format has.
var ListKinds = []ListKind{"lh", "lf", "li", "ri"}

const (
	sector, block = 512, 4096
	none          = 0xffffffff
)

var little = binary.LittleEndian

// Hive returns a hive that was closed cleanly.
func Hive(keys Keys) []byte { return HiveWith("lh", keys) }

// HiveWith is Hive with a chosen kind of list.
func HiveWith(kind ListKind, keys Keys) []byte {
	b := builder{kind: kind, cells: make([]byte, 32)}
	b.key("ROOT", "", none, keys)
	free := block - len(b.cells)%block
	b.cells = append(append(b.cells, words(uint32(free))...), make([]byte, free-4)...)
	copy(b.cells, "hbin")
	little.PutUint32(b.cells[8:], uint32(len(b.cells)))
	header := make([]byte, block)
	copy(header, slices.Concat([]byte("regf"), words(0, 0, 0, 0, 1, 5, 0, 1, 32, uint32(len(b.cells)), 1)))
	return append(Stamp(header, 1, 1, 0), b.cells...)
}

// Stamp returns a file with other sequence numbers and another file type in its header.
func Stamp(file []byte, begun, ended, fileType uint32) []byte {
	file = slices.Clone(file)
	copy(file[4:], words(begun, ended))
	copy(file[28:], words(fileType))
	var sum uint32
	for at := 0; at < sector-4; at += 4 {
		sum ^= little.Uint32(file[at:])
	}
	copy(file[sector-4:], words(sum))
	return file
}

type builder struct {
	kind  ListKind
	cells []byte
}

func (b *builder) cell(parts ...[]byte) uint32 {
	at, data := len(b.cells), slices.Concat(parts...)
	size := (len(data) + 4 + 7) &^ 7
	b.cells = append(b.cells, slices.Concat(words(uint32(-size)), data, make([]byte, size-4-len(data)))...)
	return uint32(at)
}

// key adds the key whose path is prefix, less the backslash at its end.
func (b *builder) key(name, prefix string, parent uint32, keys Keys) uint32 {
	spelled, isNarrow := spell(name)
	at := b.cell([]byte("nk"), halves(isNarrow<<5), make([]byte, 68), halves(len(spelled), 0), spelled)
	var names []string
	for path := range keys {
		if rest, isBelow := strings.CutPrefix(path, prefix); isBelow && rest != "" {
			first, _, _ := strings.Cut(rest, `\`)
			names = append(names, first)
		}
	}
	var subkeys, values []uint32
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		subkeys = append(subkeys, b.key(name, prefix+name+`\`, at, keys))
	}
	own := keys[strings.TrimSuffix(prefix, `\`)]
	for _, name := range slices.Sorted(maps.Keys(own)) {
		values = append(values, b.value(name, own[name]))
	}
	fields := words(parent, uint32(len(subkeys)), 0, b.list(b.kind, subkeys), none,
		uint32(len(values)), b.cell(words(values...)), none, none)
	copy(b.cells[at+4+16:], fields)
	return at
}

func (b *builder) list(kind ListKind, keys []uint32) uint32 {
	var entries []uint32
	count := len(keys)
	switch kind {
	case "ri":
		for part := range slices.Chunk(keys, 2) {
			entries = append(entries, b.list("lh", part))
		}
		count = len(entries)
	case "li":
		entries = keys
	default:
		for _, key := range keys {
			entries = append(entries, key, 0) // the hash is left out
		}
	}
	return b.cell([]byte(kind), halves(count), words(entries...))
}

func (b *builder) value(name string, v Value) uint32 {
	const segmentSize = 16344
	size, where := uint32(len(v.Data)), make([]byte, 4)
	switch {
	case size <= 4:
		size |= 1 << 31
		copy(where, v.Data)
	case size <= segmentSize:
		where = words(b.cell(v.Data))
	default:
		var segments []uint32
		for part := range slices.Chunk(v.Data, segmentSize) {
			segments = append(segments, b.cell(part, make([]byte, segmentSize-len(part))))
		}
		where = words(b.cell([]byte("db"), halves(len(segments)), words(b.cell(words(segments...)))))
	}
	spelled, isNarrow := spell(name)
	return b.cell([]byte("vk"), halves(len(spelled)), words(size), where, words(uint32(v.Kind)),
		halves(isNarrow, 0), spelled)
}

// spell writes a name with one byte for each character if it can, and then gives 1.
func spell(name string) (spelled []byte, isNarrow int) {
	for _, c := range name {
		if c > 0xff {
			return wide(name), 0
		}
		spelled = append(spelled, byte(c))
	}
	return spelled, 1
}

func wide(s string) []byte {
	data, _ := binary.Append(nil, little, utf16.Encode([]rune(s)))
	return data
}

func words(numbers ...uint32) []byte {
	data, _ := binary.Append(nil, little, numbers)
	return data
}

func halves(numbers ...int) (data []byte) {
	for _, n := range numbers {
		data = little.AppendUint16(data, uint16(n))
	}
	return data
}

// Dirty returns a hive that lacks the entries of its logs from that number on.
func Dirty(file []byte, sequence uint32) []byte { return Stamp(file, sequence+1, sequence, 0) }

// changed returns the offsets of the pieces of a hive's cells that differ from those of an earlier state.
func changed(before, after []byte, size int) (offsets []int) {
	for at := block; at < len(after); at += size {
		if at >= len(before) || !bytes.Equal(before[at:at+size], after[at:at+size]) {
			offsets = append(offsets, at-block)
		}
	}
	return offsets
}

// Log returns a log in the newer format, with an entry for each step from one state of a hive to the next.
func Log(sequence uint32, states ...[]byte) []byte {
	log := Stamp(states[0][:sector], sequence, sequence, 6)
	for i, after := range states[1:] {
		var references, pages []byte
		for _, at := range changed(states[i], after, block) {
			references = append(references, words(uint32(at), block)...)
			pages = append(pages, after[block+at:][:block]...)
		}
		body := padded(slices.Concat(make([]byte, 40), references, pages))
		copy(body, slices.Concat([]byte("HvLE"),
			words(uint32(len(body)), 0, sequence+uint32(i), uint32(len(after)-block), uint32(len(references)/8))))
		little.PutUint64(body[24:], hive.Marvin32(body[40:]))
		little.PutUint64(body[32:], hive.Marvin32(body[:32]))
		log = append(log, body...)
	}
	return log
}

// OldLog returns a log in the format of Windows 8 and earlier.
func OldLog(sequence uint32, before, after []byte) []byte {
	bitmap := make([]byte, (len(after)-block)/sector/8)
	var sectors []byte
	for _, at := range changed(before, after, sector) {
		bitmap[at/sector/8] |= 1 << (at / sector % 8)
		sectors = append(sectors, after[block+at:][:sector]...)
	}
	return slices.Concat(Stamp(after[:sector], sequence, sequence, 1), padded(append([]byte("DIRT"), bitmap...)),
		sectors)
}

func padded(data []byte) []byte { return append(data, make([]byte, -len(data)&(sector-1))...) }
