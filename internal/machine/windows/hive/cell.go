package hive

import "io"

// offset is a place in a hive, counted from the end of its header.
type offset uint32

// reader reads a hive's cells from its file and its logs.
type reader struct {
	*Hive
	file io.ReaderAt
}

func (r reader) bytes(at offset, length int) ([]byte, error) {
	if int64(at)+int64(length) > int64(r.size) {
		return nil, damaged("a cell at %#x reaches past its end", at)
	}
	data := make([]byte, length)
	for rest := data; len(rest) > 0; {
		within := at % sectorSize
		part := rest[:min(len(rest), int(sectorSize-within))]
		if sector := r.replayed[at-within]; sector != nil {
			copy(part, sector[within:])
		} else if n, err := r.file.ReadAt(part, blockSize+int64(at)); n < len(part) {
			return nil, err
		}
		at, rest = at+offset(len(part)), rest[len(part):]
	}
	return data, nil
}

// cell returns the first length bytes of the cell at an offset, which must be in use and have that many.
func (r reader) cell(at offset, length int) ([]byte, error) {
	const sizeField = 4
	data, err := r.bytes(at, sizeField+length)
	if err != nil {
		return nil, err
	}
	// The size of a cell that is in use is negative.
	size := -int64(int32(u32(data, 0)))
	if at%8 != 0 || size < int64(len(data)) || int64(at)+size > int64(r.size) {
		return nil, damaged("there is no sound cell at %#x", at)
	}
	return data[sizeField:], nil
}

// record is cell, for one that starts with a signature.
func (r reader) record(at offset, signature string, length int) ([]byte, error) {
	data, err := r.cell(at, length)
	if err == nil && string(data[:len(signature)]) != signature {
		return nil, damaged("the cell at %#x is not of the kind %q", at, signature)
	}
	return data, err
}

// offsets reads a table of count entries, each of stride bytes and starting with an offset, after skip bytes.
func (r reader) offsets(at offset, skip, count, stride int) ([]offset, error) {
	data, err := r.cell(at, skip+count*stride)
	if err != nil {
		return nil, err
	}
	table := make([]offset, count)
	for i := range table {
		table[i] = offset(u32(data, skip+i*stride))
	}
	return table, nil
}
