package yamldoc

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// syntaxError is what a parser says. The line counts from one, and is zero if the parser gives none.
type syntaxError struct {
	line  int
	cause string
}

const secondDocument = "a second document starts here"

// explain gives the line and the cause, and nothing of the document, which may hold passwords.
func (e syntaxError) explain(name string, data []byte) error {
	lines := text.Lines(data)
	lineWith := func(has func(string) bool) int { return slices.IndexFunc(lines, has) + 1 }
	notUTF8 := lineWith(func(line string) bool { return !utf8.ValidString(line) })
	strayBOM := lineWith(func(line string) bool { return strings.HasPrefix(line, text.BOM) })
	pasted := lineWith(hasNoBreakSpace)
	isTabbed := lineWith(func(line string) bool { return strings.HasPrefix(line, "\t") }) > 0
	anchor, isUnknownAnchor := strings.CutPrefix(e.cause, "unknown anchor '")
	switch {
	case strings.Contains(e.cause, "exceeded max depth"):
		return limit.TooDeep(name)
	case notUTF8 > 0:
		e = syntaxError{notUTF8, "it has a byte that is not UTF-8; " +
			"the file was probably saved as ANSI or Latin-1, or text in another encoding was appended"}
	case isUnknownAnchor:
		anchor = regexp.QuoteMeta(strings.TrimSuffix(anchor, "' referenced"))
		alias := regexp.MustCompile(`^\s*([^#\s].*[\s\[{,:]|[\[{,])?\*` + anchor + `([^\w-]|$)`)
		e = syntaxError{cmp.Or(e.line, lineWith(alias.MatchString)),
			"a value that starts with * is an alias, and this one names no anchor; put text that starts with * in " +
				"quotes"}
	case strings.Contains(e.cause, "control characters"):
		e = syntaxError{lineWith(hasControlCharacter), "control characters are not allowed"}
	case strings.Contains(e.cause, "not allowed in a YAML tag"):
		e.cause = "a value that starts with ! is a tag; put text that starts with ! in quotes"
	case strayBOM > 0:
		e.cause += fmt.Sprintf("; line %d starts with a byte order mark, which is invisible, "+
			"and is left when a line is put in front of a file that has one", strayBOM)
	case isTabbed && strings.Contains(e.cause, "cannot start any token"):
		e.cause += "; YAML is indented with spaces, and this file has tabs"
	case pasted > 0:
		e.cause += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", pasted)
	}
	return finding.Invalidf("%s: line %d: %s", name, max(e.line, 1), e.cause)
}

func hasControlCharacter(line string) bool {
	return strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

func hasNoBreakSpace(line string) bool {
	beforeComment, _, _ := strings.Cut(line, "#")
	return strings.Contains(beforeComment, text.NoBreakSpace)
}
