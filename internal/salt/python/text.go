package python

import (
	"strings"
	"unicode"
)

// IsSpace is str.isspace, which counts four more control characters than Go does.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// Fields is str.split without arguments.
func Fields(s string) []string { return strings.FieldsFunc(s, IsSpace) }

// Lower is str.lower, which differs from Go's in the dotted I and the final sigma.
func Lower(s string) string {
	if !strings.ContainsAny(s, "İΣ") {
		return strings.ToLower(s)
	}
	runes := []rune(strings.ReplaceAll(s, "İ", "i\u0307"))
	isCased := func(i int) bool {
		return i >= 0 && i < len(runes) && unicode.In(runes[i], unicode.Upper, unicode.Lower, unicode.Title)
	}
	for i, r := range runes {
		if r == 'Σ' && isCased(i-1) && !isCased(i+1) {
			runes[i] = 'ς'
		}
	}
	return strings.ToLower(string(runes))
}
