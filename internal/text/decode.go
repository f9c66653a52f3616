// Package text turns the bytes that editors and shells save into text, and makes
// text from a machine safe to show.
package text

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encoding is how a file's byte order mark says it was saved.
type Encoding string

// The encodings. Plain has no mark, and its bytes are taken as they are.
const (
	Plain   Encoding = "UTF-8"
	UTF8BOM Encoding = "UTF-8 with a BOM"
	UTF16LE Encoding = "UTF-16LE"
	UTF16BE Encoding = "UTF-16BE"
)

// BOM is the byte order mark as a character.
const BOM = "\ufeff"

// NoBreakSpace looks like a space, and comes with text that is pasted from a web page.
const NoBreakSpace = "\u00a0"

// IsUTF16 reports whether e is UTF-16 of either byte order.
func (e Encoding) IsUTF16() bool { return e == UTF16LE || e == UTF16BE }

// EncodingOf reads the byte order mark.
func EncodingOf(data []byte) Encoding {
	switch {
	case bytes.HasPrefix(data, []byte(BOM)):
		return UTF8BOM
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return UTF16LE
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return UTF16BE
	}
	return Plain
}

// Decode returns data as UTF-8 without a byte order mark. Line ends are kept.
func Decode(data []byte) []byte {
	if EncodingOf(data) == Plain {
		return data
	}
	// These decoders replace what they cannot decode; they do not fail.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded
}

// NewReader is Decode for a stream.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ToLF turns CRLF and bare CR line ends into LF.
func ToLF(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
}

// Lines decodes data and splits it at line ends of any kind.
func Lines(data []byte) []string {
	s := ToLF(string(Decode(data)))
	if s == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(s, "\n"), "\n")
}
