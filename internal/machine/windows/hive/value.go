package hive

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// Kind is the type of a value.
type Kind uint32

// The kinds that are read. Values of any other are left out.
const (
	String       Kind = 1 // REG_SZ
	ExpandString Kind = 2 // REG_EXPAND_SZ
	DWORD        Kind = 4 // REG_DWORD
	MultiString  Kind = 7 // REG_MULTI_SZ
)

// Value is a named value. The default value of a key has an empty name.
type Value struct {
	Name string
	Kind Kind
	// Text is the string, unexpanded, or the number in decimal. A MultiString has Strings instead.
	Text    string
	Strings []string
}

func (r reader) values(k key) ([]Value, error) {
	const (
		fixedPart     = 20
		hasNarrowName = 1
	)
	if k.values == 0 {
		return nil, nil
	}
	if k.values > maxValues {
		return nil, fmt.Errorf("the key %q is over the limit of %d values", k.name, maxValues)
	}
	listed, err := r.offsets(k.valueList, 0, int(k.values), 4)
	if err != nil {
		return nil, err
	}
	var values []Value
	var total int64
	for _, at := range listed {
		record, err := r.record(at, "vk", fixedPart)
		if err != nil {
			return nil, err
		}
		kind, nameBytes := Kind(u32(record, 12)), int(u16(record, 2))
		if kind != String && kind != ExpandString && kind != DWORD && kind != MultiString {
			continue
		}
		if total += int64(nameBytes) + int64(u32(record, 4)&^isInline); total > maxValueBytes {
			return nil, fmt.Errorf("the key %q is over the limit of %d MiB of text", k.name, maxValueBytes>>20)
		}
		if record, err = r.cell(at, fixedPart+nameBytes); err != nil {
			return nil, err
		}
		data, err := r.data(record)
		if err != nil {
			return nil, err
		}
		value := Value{Name: decodeName(record[fixedPart:], u16(record, 16)&hasNarrowName != 0), Kind: kind}
		if kind != DWORD || len(data) == 4 { // Windows stores a DWORD of any length, but no program reads it
			value.decode(data)
			values = append(values, value)
		}
	}
	return values, nil
}

// isInline marks the size of data that stands in place of its own offset.
const isInline = 1 << 31

// segmentSize is how much of a large value one cell holds, from version 1.4 of the format.
const segmentSize = 16344

// data returns the bytes of the value that a record describes.
func (r reader) data(record []byte) ([]byte, error) {
	size, at := int(u32(record, 4)&^isInline), offset(u32(record, 8))
	switch {
	case size == 0:
		return nil, nil
	case u32(record, 4)&isInline != 0:
		if size > 4 {
			return nil, damaged("a value of %d bytes claims to fit in 4", size)
		}
		return record[8 : 8+size], nil
	}
	// Tools other than Windows put a large value in one cell, whatever the version.
	data, err := r.cell(at, size)
	if err != nil && size > segmentSize {
		return r.segments(at, size)
	}
	return data, err
}

func (r reader) segments(at offset, size int) ([]byte, error) {
	record, err := r.record(at, "db", 8)
	if err != nil {
		return nil, err
	}
	listed, err := r.offsets(offset(u32(record, 4)), 0, min(int(u16(record, 2)), size/segmentSize+1), 4)
	if err != nil {
		return nil, err
	}
	var data []byte
	for _, segment := range listed {
		part, err := r.cell(segment, min(size-len(data), segmentSize))
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	if len(data) < size {
		return nil, damaged("the value at %#x has %d of its %d bytes", at, len(data), size)
	}
	return data, nil
}

// decode stops where Windows programs stop: at a string's first NUL, and at a list's first empty string.
func (v *Value) decode(data []byte) {
	switch v.Kind {
	case DWORD:
		v.Text = strconv.FormatUint(uint64(u32(data, 0)), 10)
	case MultiString:
		for item := range strings.SplitSeq(decodeWide(data), "\x00") {
			if item == "" {
				break
			}
			v.Strings = append(v.Strings, item)
		}
	default:
		v.Text, _, _ = strings.Cut(decodeWide(data), "\x00")
	}
}

func decodeWide(data []byte) string {
	// The decoder replaces what it cannot read, and so never fails.
	decoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(data[:len(data)&^1])
	return string(decoded)
}

// decodeName reads a name. A narrow one is UTF-16 without its high bytes.
func decodeName(data []byte, isNarrow bool) string {
	if !isNarrow {
		return decodeWide(data)
	}
	return string(lists.Map(data, func(b byte) rune { return rune(b) }))
}
