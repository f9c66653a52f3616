// Package shell quotes suggested commands, so that a name taken from the machine
// stays one argument when an operator pastes them.
package shell

import (
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Shell is a quoting dialect.
type Shell int

// The dialects.
const (
	POSIX Shell = iota
	PowerShell
)

// Command joins words into a command line.
func (s Shell) Command(words ...string) string {
	return strings.Join(lists.Map(words, s.Quote), " ")
}

// Quote makes word one literal argument, written in visible characters alone.
func (s Shell) Quote(word string) string {
	if s == PowerShell {
		return quotePowerShell(word)
	}
	return quotePOSIX(word)
}

func isPlain(word, punctuation string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		letter := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
		return !letter && !strings.ContainsRune(punctuation, r)
	})
}

func quotePOSIX(word string) string {
	if isPlain(word, "-_./:@+,=") && word[0] != '=' {
		return word
	}
	if !text.HasHidden(word) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// printf works in every sh, but $(...) drops final newlines. Those come from the end of IFS,
	// since dash does not know $'...'.
	start := strings.TrimRight(word, "\n")
	newlines := strings.Repeat("${IFS#??}", len(word)-len(start))
	var octal strings.Builder
	for i := range len(start) {
		if isPlain(start[i:i+1], "_./:") {
			octal.WriteByte(start[i])
		} else {
			fmt.Fprintf(&octal, `\%03o`, start[i])
		}
	}
	return `"$(printf '` + octal.String() + `')` + newlines + `"`
}

func quotePowerShell(word string) string {
	// PowerShell splits -a.b at the dot, and reads 1kb or 0x10 as a number.
	isFlag := strings.HasPrefix(word, "--") && len(word) > 2 && isPlain(word, "-")
	if isFlag || isPlain(word, `-_./:\`) && !strings.ContainsAny(word[:1], "-.0123456789") {
		return word
	}
	// It takes the typographic quotes for quotes, too.
	if !text.HasHidden(word) {
		doubled := strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")
		return "'" + doubled.Replace(word) + "'"
	}
	var out strings.Builder
	for _, r := range word {
		switch {
		case text.IsHidden(r):
			fmt.Fprintf(&out, "$([char]::ConvertFromUtf32(0x%x))", r)
		case strings.ContainsRune("`$\"“”„", r):
			out.WriteString("`" + string(r))
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}
