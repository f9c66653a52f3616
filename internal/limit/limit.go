// Package limit holds the bounds on input, so that no file can exhaust the
// machine that is being repaired.
package limit

import (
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
	Key      = Size{1 * mebibyte, "a key file"}
	Settings = Size{16 * mebibyte, "a settings, policy or netrc file"}
	Document = Size{256 * mebibyte, "a catalog, report, CRL, cache or export file"}
	HiveLog  = Size{256 * mebibyte, "the log of a registry hive"}

	ShortAnswer = Size{1 * mebibyte, "a certificate, request or status from a server"}
	LongAnswer  = Size{16 * mebibyte, "a CRL or node from a server"}
)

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
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := s.Check(name, info.Size()); err != nil {
			return nil, err
		}
	}
	return s.Read(name, file)
}
