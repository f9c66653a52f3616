package netrc

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/text"
)

// Reading is the pair that a client comes away with. The zero Reading is none.
type Reading struct {
	// Name is the machine that the client took the pair to be for, or "default".
	Name            string
	Login, Password string
}

// ErrEncoding is in the chain of a client's failure that is down to how the file was saved.
var ErrEncoding = errors.New("it is not plain UTF-8")

func encodingError(data []byte) error {
	if encoding := text.EncodingOf(data); encoding != text.Plain {
		return fmt.Errorf("%w but %s", ErrEncoding, encoding)
	}
	return nil
}

// AsPuppet reads as conjur-puppet does: the first two words of each line, with nothing
// forgotten between entries, until it has a login and a password.
func AsPuppet(data []byte, accepts func(name string) bool) (Reading, error) {
	if text.EncodingOf(data).IsUTF16() {
		return Reading{}, encodingError(data)
	}
	var r Reading
	matching, number := false, 0
	for line := range strings.Lines(string(data)) {
		if number++; !utf8.ValidString(line) {
			return Reading{}, fmt.Errorf("%w at line %d", ErrEncoding, number)
		}
		words := scanner{text: line, isSpace: func(r rune) bool { return isASCIISpace(r) || r == 0 }}
		switch keyword, value := words.next().text, words.next().text; {
		case keyword == machineWord && value == "":
			return Reading{}, fmt.Errorf("line %d has machine without a name after it", number)
		case keyword == machineWord:
			if matching = accepts(value); matching {
				r.Name = value
			}
		case keyword == loginWord && matching:
			r.Login = value
		case keyword == passwordWord && matching:
			r.Password = value
		}
		if r.Login != "" && r.Password != "" {
			return r, nil
		}
	}
	return Reading{}, nil
}

// AsGo reads as conjur-api-go does. It knows no quotes, one fault fails the whole file,
// and of two entries the first counts.
func AsGo(data []byte, name string) (Reading, error) {
	if err := encodingError(data); err != nil {
		return Reading{}, err
	}
	entries, err := goEntries(string(data))
	for _, e := range entries {
		if e[machineWord] == name || e[machineWord] == "" {
			return readingOf(e), nil
		}
	}
	return Reading{}, err
}

// fields is an entry by its keywords. The default has no machine.
type fields map[string]string

func readingOf(e fields) Reading {
	if e[loginWord] == "" || e[passwordWord] == "" {
		return Reading{}
	}
	return Reading{Name: cmp.Or(e[machineWord], defaultWord), Login: e[loginWord], Password: e[passwordWord]}
}

func goEntries(content string) ([]fields, error) {
	s := scanner{text: content, isSpace: unicode.IsSpace}
	next := func() word {
		w := s.next()
		if strings.HasPrefix(w.text, "#") {
			s.skipLine() // also where a value is due
			w.text = strings.TrimSpace(content[w.start:s.at])
		}
		return w
	}
	var entries []fields
	inMacro, afterDefault := false, false
	for {
		gap := s.at
		w := next()
		if w.text == "" {
			return entries, nil
		}
		if !isKeyword(w.text) && w.text[0] != '#' {
			if !inMacro {
				return nil, fmt.Errorf("line %d has a word that is not a netrc keyword", w.line)
			}
			continue
		}
		// Keywords count inside a macro too; all that a macro does is to excuse other words.
		inMacro = inMacro && !strings.Contains(content[gap:w.start], "\n\n")
		switch w.text {
		case macroWord:
			inMacro = true
			next()
		case machineWord, defaultWord:
			if afterDefault {
				return nil, fmt.Errorf("line %d starts an entry after the default, which must come last", w.line)
			}
			entries = append(entries, fields{})
			if afterDefault = w.text == defaultWord; !afterDefault {
				entries[len(entries)-1][machineWord] = next().text
			}
		case loginWord, passwordWord, accountWord:
			if len(entries) == 0 || entries[len(entries)-1][w.text] != "" {
				return nil, fmt.Errorf("line %d has a %s that belongs to no entry", w.line, w.text)
			}
			entries[len(entries)-1][w.text] = next().text
		}
	}
}
