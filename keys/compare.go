package keys

import (
	"bytes"
	"slices"

	"github.com/nodetrust/nodetrust/internal/text"
)

// Side is one of two files.
type Side string

// The sides.
const (
	A Side = "a"
	B Side = "b"
)

// Difference is something that one file's text has and the other's lacks.
type Difference struct {
	// Name is a Defect, "final-newline", "pem-type" or "spacing".
	Name string `json:"name"`
	Side Side   `json:"side"`
	// Detail follows "has" or "with": "CRLF line ends".
	Detail string `json:"detail"`
}

// Differences says how the texts of two files differ, apart from the keys that they hold.
// For one key, there are none only if the bytes are the same.
func Differences(a, b *Key) []Difference {
	differences := slices.Concat(a.lackedBy(b, A), b.lackedBy(a, B))
	if len(differences) == 0 && a.Same(b) && !bytes.Equal(a.text, b.text) {
		differences = append(differences,
			Difference{"spacing", B, "other spacing, wrapping or content around the same key"})
	}
	return differences
}

func (k *Key) lackedBy(other *Key, side Side) []Difference {
	var differences []Difference
	for _, d := range k.Defects {
		if !other.Has(d) {
			differences = append(differences, Difference{string(d), side, d.Describe()})
		}
	}
	if k.endsInNewline() && !other.endsInNewline() && !other.Has(DER) {
		differences = append(differences, Difference{"final-newline", side, "a final newline"})
	}
	if k.Kind != Public && k.block.label != other.block.label {
		differences = append(differences, Difference{"pem-type", side, "the PEM type " + k.block.label})
	}
	return differences
}

func (k *Key) endsInNewline() bool {
	decoded := text.Decode(k.text)
	return !k.Has(DER) && len(bytes.TrimRight(decoded, "\r\n")) < len(decoded)
}
