package yamldoc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/text"
)

// explain gives the line and the cause of a parser's error, and nothing of the document, which may hold passwords.
func explain(err error, data []byte) string {
	cause, lines := strings.TrimPrefix(err.Error(), "yaml: "), text.Lines(data)
	// This is the only one of the parser's messages that quotes the document.
	if rest, ok := strings.CutPrefix(cause, "unknown anchor '"); ok {
		name := regexp.QuoteMeta(strings.TrimSuffix(rest, "' referenced"))
		alias := regexp.MustCompile(`^\s*([^#\s].*[\s\[{,:]|[\[{,])?\*` + name + `([^\w-]|$)`)
		return atLine(slices.IndexFunc(lines, alias.MatchString),
			"a value that starts with * is an alias, and this one names no anchor; "+
				"put text that starts with * in quotes")
	}
	if !strings.HasPrefix(cause, "line ") {
		// The parser gives no line for a byte that it cannot read, nor for a mistake on the first line.
		cause = atLine(slices.IndexFunc(lines, hasUnreadableByte), cause)
	}
	isTabbed := func(line string) bool { return strings.HasPrefix(line, "\t") }
	if strings.Contains(cause, "cannot start any token") && slices.ContainsFunc(lines, isTabbed) {
		cause += "; YAML is indented with spaces, and this file has tabs"
	}
	return cause
}

// atLine takes an index of -1 for the first line.
func atLine(index int, cause string) string {
	return fmt.Sprintf("line %d: %s", max(index, 0)+1, cause)
}

func hasUnreadableByte(line string) bool {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	return !utf8.ValidString(line) || strings.ContainsFunc(line, isControl)
}
