package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// IsHidden reports whether r moves the cursor, changes the terminal or shows as nothing.
func IsHidden(r rune) bool { return !unicode.IsGraphic(r) }

// HasHidden reports whether s holds a hidden character or is not UTF-8.
func HasHidden(s string) bool { return !utf8.ValidString(s) || strings.ContainsFunc(s, IsHidden) }

// Escape spells out the hidden characters of s, so that it prints as one inert line.
// Backslashes stay as they are, since Windows paths are full of them.
func Escape(s string) string {
	if !HasHidden(s) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if IsHidden(r) || (r == utf8.RuneError && size == 1) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// Join lists items as a sentence would: "a, b and c". A long list is cut short with a count.
func Join[S ~string](items []S) string {
	const most = 8
	words := lists.Convert[string](items[:min(len(items), most)])
	if len(items) > most {
		words = append(words, fmt.Sprintf("%d more", len(items)-most))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// Count is n with a regular noun in the right number: "1 key", "2 keys".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Timestamp is a time as messages give it: in UTC, to the second.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
