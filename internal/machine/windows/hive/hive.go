// Package hive reads the files in which Windows keeps its registry.
//
// It never writes: the logs of a hive that was not closed cleanly are replayed in memory. It reads only
// the cells on the way to a key, and checks each of them, so that a damaged hive gives an error and
// never passes for one that lacks the key. No file can make it loop, or take memory without bound.
package hive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The limits. Those on a key hold only for keys that are looked into.
const (
	// maxSize is the size of a hive that its offsets can reach.
	maxSize = 2 << 30

	maxSubkeys    = 1_000_000
	maxValues     = 4096
	maxValueBytes = 16 << 20 // of all the text in one key
)

const (
	sectorSize = 512
	// blockSize is the size of a hive's header, after which the cells start, and the unit by which it grows.
	blockSize = 4096
)

// ErrNoKey says that a hive is sound as far as it was read, and does not have the key.
var ErrNoKey = errors.New("no such key")

func damaged(format string, args ...any) error {
	return fmt.Errorf("it is damaged: "+format, args...)
}

func u16(data []byte, at int) uint16 { return binary.LittleEndian.Uint16(data[at:]) }
func u32(data []byte, at int) uint32 { return binary.LittleEndian.Uint32(data[at:]) }
func u64(data []byte, at int) uint64 { return binary.LittleEndian.Uint64(data[at:]) }

// fileType is what a header says that its file is.
type fileType uint32

const (
	primaryFile fileType = 0
	newLogFile  fileType = 6 // from Windows 8.1 and Server 2012 R2; the older logs are 1 and 2
)

// header is the first sector of a hive or of a log.
type header struct {
	// begun and ended count the writes. They differ while the file lags behind its logs.
	begun, ended uint32
	written      uint64
	fileType     fileType
	root         offset
	// size is that of the cells, without the header.
	size uint32
}

func parseHeader(sector []byte) (header, error) {
	if string(sector[:4]) != "regf" {
		return header{}, damaged("it does not start as a registry file does")
	}
	if u32(sector, sectorSize-4) != checksum(sector) {
		return header{}, damaged("the checksum of its header is wrong")
	}
	h := header{
		begun: u32(sector, 4), ended: u32(sector, 8), written: u64(sector, 12),
		fileType: fileType(u32(sector, 28)), root: offset(u32(sector, 36)), size: u32(sector, 40),
	}
	if major, minor := u32(sector, 20), u32(sector, 24); major != 1 || minor < 3 {
		return h, fmt.Errorf("its format, version %d.%d, is not one that nodetrust reads", major, minor)
	}
	return h, checkSize(h.size)
}

func checkSize(size uint32) error {
	if size > maxSize {
		return fmt.Errorf("it claims to be over the limit of %d GiB for a hive", maxSize>>30)
	}
	if size == 0 || size%blockSize != 0 {
		return damaged("it claims a size of %d bytes, which no hive has", size)
	}
	return nil
}

func checksum(sector []byte) uint32 {
	var sum uint32
	for at := 0; at < sectorSize-4; at += 4 {
		sum ^= u32(sector, at)
	}
	return min(max(sum, 1), 0xfffffffe) // Windows avoids all zeros and all ones
}

// Hive is a hive file's header, and what its logs change in it. It does not hold the file open.
type Hive struct {
	header
	// replayed holds the sectors that come from the logs, by their offset.
	replayed map[offset][]byte
}

// Load checks a hive file of the given length. It calls readLogs only if the hive was not closed cleanly.
func Load(file io.ReaderAt, length int64, readLogs func() ([]Log, error)) (*Hive, error) {
	if length < blockSize {
		return nil, fmt.Errorf("it is cut short: it has %d bytes, and a hive's header alone has %d", length, blockSize)
	}
	sector := make([]byte, sectorSize)
	if _, err := file.ReadAt(sector, 0); err != nil {
		return nil, err
	}
	head, err := parseHeader(sector)
	if err != nil {
		return nil, err
	}
	if head.fileType != primaryFile {
		return nil, damaged("it is a transaction log, and not a hive")
	}
	h := &Hive{header: head, replayed: map[offset][]byte{}}
	if head.begun != head.ended {
		logs, err := readLogs()
		if err == nil {
			err = h.replay(logs)
		}
		if err != nil {
			return nil, fmt.Errorf("it was not closed cleanly, so its newest values are in its logs, but %w", err)
		}
	}
	// A hive may have grown in its logs alone.
	for at := (length - blockSize) / sectorSize * sectorSize; at < int64(h.size); at += sectorSize {
		if h.replayed[offset(at)] == nil {
			return nil, fmt.Errorf("it is cut short: it has %d of its %d bytes", length, blockSize+int64(h.size))
		}
	}
	return h, nil
}
