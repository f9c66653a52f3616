package hive

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// key is a key's cell.
type key struct {
	name                  string
	subkeys, values       uint32
	subkeyList, valueList offset
}

// Values returns the text and DWORD values of a key, whose names from the hive's root are joined by
// backslashes and may be in any case. The file is the one that the hive was loaded from.
func (h *Hive) Values(file io.ReaderAt, path string) ([]Value, error) {
	r := reader{h, file}
	k, err := r.key(h.root)
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '\\' }) {
		if k, err = r.subkey(k, name); err != nil {
			return nil, err
		}
	}
	return r.values(k)
}

func (r reader) key(at offset) (key, error) {
	const (
		fixedPart     = 76
		hasNarrowName = 0x20
		maxNameBytes  = 512
	)
	data, err := r.record(at, "nk", fixedPart)
	if err != nil {
		return key{}, err
	}
	nameBytes := int(u16(data, 72))
	if nameBytes == 0 || nameBytes > maxNameBytes {
		return key{}, damaged("the key at %#x has a name of %d bytes", at, nameBytes)
	}
	if data, err = r.cell(at, fixedPart+nameBytes); err != nil {
		return key{}, err
	}
	return key{
		name:    decodeName(data[fixedPart:], u16(data, 2)&hasNarrowName != 0),
		subkeys: u32(data, 20), subkeyList: offset(u32(data, 28)),
		values: u32(data, 36), valueList: offset(u32(data, 40)),
	}, nil
}

// subkey reads each subkey's own name, so that neither a wrong order nor a wrong hash in the list hides one.
func (r reader) subkey(parent key, name string) (key, error) {
	if parent.subkeys == 0 {
		return key{}, ErrNoKey
	}
	if parent.subkeys > maxSubkeys {
		return key{}, fmt.Errorf("the key %q is over the limit of %d subkeys", parent.name, maxSubkeys)
	}
	listed, err := r.subkeyList(parent.subkeyList, int(parent.subkeys), true)
	if err != nil {
		return key{}, err
	}
	var doubt error
	seen := map[offset]bool{}
	for _, at := range listed {
		if seen[at] {
			continue
		}
		seen[at] = true
		k, err := r.key(at)
		if err == nil && strings.EqualFold(k.name, name) {
			return k, nil
		}
		doubt = cmp.Or(doubt, err)
	}
	if doubt == nil && len(seen) != int(parent.subkeys) {
		doubt = damaged("the key %q has %d subkeys, but lists %d", parent.name, parent.subkeys, len(seen))
	}
	return key{}, cmp.Or(doubt, ErrNoKey)
}

// subkeyList returns where the keys of a list are, which has room for no more than that many.
// Only a key's own list may be a list of lists, so there is no loop.
func (r reader) subkeyList(at offset, room int, mayNest bool) ([]offset, error) {
	const fixedPart = 4
	data, err := r.cell(at, fixedPart)
	if err != nil {
		return nil, err
	}
	kind, count := string(data[:2]), int(u16(data, 2))
	switch {
	case count > room:
		return nil, damaged("the list at %#x is longer than its key says", at)
	case kind == "lf" || kind == "lh":
		return r.offsets(at, fixedPart, count, 8)
	case kind == "li":
		return r.offsets(at, fixedPart, count, 4)
	case kind != "ri" || !mayNest:
		return nil, damaged("the cell at %#x is not a list of keys", at)
	}
	lists, err := r.offsets(at, fixedPart, count, 4)
	var all []offset
	for _, list := range lists {
		part, err := r.subkeyList(list, room-len(all), false)
		if err != nil {
			return nil, err
		}
		all = append(all, part...)
	}
	return all, err
}
