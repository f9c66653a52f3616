package hocon

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

// reserved are the characters that text may hold only in quotes.
const reserved = "$\"{}[]:=,+#`^?!@*&\\"

// scanner is the part of a file that is still to be read.
type scanner struct {
	rest string
	at   Position
}

func (s *scanner) fail(problem string) error { return &SyntaxError{s.at, problem} }

func (s *scanner) sees(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

func (s *scanner) take(length int) string {
	taken := s.rest[:length]
	s.rest = s.rest[length:]
	s.at.Line += strings.Count(taken, "\n")
	return taken
}

func (s *scanner) accept(prefix string) bool {
	found := s.sees(prefix)
	if found {
		s.take(len(prefix))
	}
	return found
}

// isSpace counts a BOM as a space wherever it stands, as the real library does. A line feed is not one.
func isSpace(r rune) bool {
	return r != '\n' && (unicode.In(r, unicode.Z) || strings.ContainsRune("\t\v\f\r\x1c\x1d\x1e\x1f\ufeff", r))
}

func (s *scanner) spaces() string {
	return s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, isSpace)))
}

// skipBlank passes over spaces, comments and line ends, and reports whether it reached another line.
func (s *scanner) skipBlank() bool {
	for line := s.at.Line; ; {
		s.spaces()
		if s.sees("#") || s.sees("//") {
			comment, _, _ := strings.Cut(s.rest, "\n")
			s.take(len(comment))
		}
		if !s.accept("\n") {
			return s.at.Line > line
		}
	}
}

// signedExponent is the one place where a plus sign needs no quotes.
var signedExponent = regexp.MustCompile(`^-?\d+(\.\d*)?[eE]\+\d+`)

// unquoted reads bare text, which is empty if there is none.
func (s *scanner) unquoted() string {
	number := len(signedExponent.FindString(s.rest))
	for i, r := range s.rest {
		ends := r == '\n' || isSpace(r) || strings.ContainsRune(reserved, r) || strings.HasPrefix(s.rest[i:], "//")
		if ends && i >= number {
			return s.take(i)
		}
	}
	return s.take(len(s.rest))
}

// quoted reads a string from its opening quote.
func (s *scanner) quoted() (string, error) {
	const triple = `"""`
	if s.accept(triple) {
		end := strings.Index(s.rest, triple)
		if end < 0 {
			return "", s.fail("the three quotes that open here are never closed")
		}
		for strings.HasPrefix(s.rest[end+1:], triple) { // of more than three, the last three close it
			end++
		}
		text := s.take(end)
		s.accept(triple)
		return text, nil
	}
	for i := 1; i < len(s.rest) && s.rest[i] != '\n'; i++ {
		switch s.rest[i] {
		case '\\':
			i++
		case '"':
			var text string
			if json.Unmarshal([]byte(s.rest[:i+1]), &text) != nil {
				return "", s.fail("a string in quotes holds a tab, or a backslash that is not doubled")
			}
			s.take(i + 1)
			return text, nil
		}
	}
	return "", s.fail("a quote is not closed")
}

// path reads the name of a setting, which its dots divide unless they are in quotes.
func (s *scanner) path() ([]string, error) {
	var (
		names   []string
		name    strings.Builder
		hasName bool
	)
	s.spaces()
	for gap := ""; ; gap = s.spaces() {
		if s.sees(`"`) {
			text, err := s.quoted()
			if err != nil {
				return nil, err
			}
			name.WriteString(gap + text)
			hasName = true
			continue
		}
		text := s.unquoted()
		if text == "" {
			break
		}
		for i, part := range strings.Split(gap+text, ".") {
			if i > 0 {
				if !hasName {
					return nil, s.fail("a dot has no name before it")
				}
				names, hasName = append(names, name.String()), false
				name.Reset()
			}
			name.WriteString(part)
			hasName = hasName || part != ""
		}
	}
	if !hasName {
		return nil, s.fail("the name of a setting is missing, or a bracket or comma is out of place")
	}
	return append(names, name.String()), nil
}
