// Package limit holds the bounds on input, so that no file can exhaust the
// machine that is being repaired.
package limit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Size bounds one kind of file.
type Size struct {
	Bytes int64
	// Kind names the files that it is for.
	Kind string
}

const mebibyte = 1 << 20

// The size limits.
var (
	Key         = Size{1 * mebibyte, "a key file"}
	Settings    = Size{16 * mebibyte, "a settings, policy or netrc file"}
	AllSettings = Size{64 * mebibyte, "all the settings of one Salt daemon"}
	Roster      = Size{32 * mebibyte, "a list of ids and fingerprints"}
	Bundle      = Size{32 * mebibyte, "a bundle of certificates or CRLs"}
	Cache       = Size{64 * mebibyte, "a cache file"}
	Peer        = Size{96 * mebibyte, "the reports of other machines"}
	Document    = Size{256 * mebibyte, "a catalog, report or CA inventory"}
	HiveLog     = Size{256 * mebibyte, "the log of a registry hive"}

	// Changed bounds what is read to back a file up, to replace it, or to put it back. Whoever asks for the change
	// has held the file to the limit of its kind, so this is the largest of those.
	Changed = Size{Document.Bytes, "a file that is changed or backed up"}

	Export = Size{4096 * mebibyte, "an export"}
	// ExportPart leaves room for the escapes with which an export writes a minion as large as Cache.
	ExportPart       = Size{128 * mebibyte, "one minion, or the settings, in an export"}
	CompressedExport = Size{512 * mebibyte, "an export, once it is compressed in memory"}

	ShortAnswer = Size{1 * mebibyte, "a certificate, request or status from a server"}
	LongAnswer  = Size{16 * mebibyte, "a node from a server"}
)

// Count bounds the number of things in one file, each of which takes far more memory than its text.
type Count struct {
	Most int
	// Things names what is counted.
	Things string
}

// The limits on numbers.
var (
	Values        = Count{1_000_000, "keys and values"}
	CatalogValues = Count{5_000_000, "values for a catalog"}
	Changes       = Count{350_000, "changes for a report"}
	Resources     = Count{200_000, "resources for a catalog"}
)

// Check refuses n things in what name holds, if that is too many.
func (c Count) Check(name string, n int) error {
	if n > c.Most {
		return finding.Invalidf("%s is %w of %d %s", name, ErrExceeded, c.Most, c.Things)
	}
	return nil
}

// Nesting bounds the depth of documents, includes and expressions.
const Nesting = 100

// ErrExceeded is in the chain of every error that reports a limit.
var ErrExceeded = errors.New("over the limit")

// Check refuses a file of n bytes if that is too many.
func (s Size) Check(name string, n int64) error {
	if n > s.Bytes {
		return finding.Invalidf("%s is %w of %d MiB for %s", name, ErrExceeded, s.Bytes/mebibyte, s.Kind)
	}
	return nil
}

// Read reads r to its end, or to just past the limit.
func (s Size) Read(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, s.Bytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return data, s.Check(name, int64(len(data)))
}

// TooDeep is the error for something nested beyond Nesting.
func TooDeep(what string) error {
	return finding.Invalidf("the nesting of %s is %w of %d levels", what, ErrExceeded, Nesting)
}

// ReadFile is Read, but refuses a regular file that is too large before reading any of it.
func (s Size) ReadFile(name string, file *os.File) ([]byte, error) {
	size, err := s.CheckFile(name, file)
	if err != nil {
		return nil, err
	} else if size == 0 {
		return s.Read(name, file)
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead)) // so that it need not grow, and be copied
	if _, err := data.ReadFrom(io.LimitReader(file, s.Bytes+1)); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return data.Bytes(), s.Check(name, int64(data.Len()))
}

// CheckFile refuses a regular file that is too large. It returns the size, which is 0 for any other kind of file.
func (s Size) CheckFile(name string, file *os.File) (int64, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return info.Size(), s.Check(name, info.Size())
	}
	return 0, nil
}

// JSON follows the brackets of a JSON text, whole or piece by piece, before any of it is built.
type JSON struct {
	// Values is about how many it has had so far.
	Values              int
	depth               int
	inString, isEscaped bool
}

// Follow takes the next piece, and reports whether the nesting has stayed within most levels.
func (j *JSON) Follow(piece []byte, most int) bool {
	for _, c := range piece {
		switch {
		case j.isEscaped:
			j.isEscaped = false
		case c == '"':
			j.inString = !j.inString
		case j.inString:
			j.isEscaped = c == '\\'
		case c == '[' || c == '{':
			if j.depth, j.Values = j.depth+1, j.Values+1; j.depth > most {
				return false
			}
		case c == ',':
			j.Values++
		case c == ']' || c == '}':
			j.depth--
		}
	}
	return true
}
