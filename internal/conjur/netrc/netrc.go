// Package netrc reads a netrc file as its author meant it, edits it without touching other
// entries, and tells what each Conjur client makes of it. No error quotes the file.
package netrc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
)

// The keywords.
const (
	machineWord  = "machine"
	defaultWord  = "default"
	loginWord    = "login"
	passwordWord = "password"
	accountWord  = "account"
	macroWord    = "macdef"
)

func isKeyword(word string) bool {
	return slices.Contains([]string{machineWord, defaultWord, loginWord, passwordWord, accountWord, macroWord}, word)
}

// File is a netrc, decoded.
type File struct {
	Entries []Entry
	// ParseError is the first thing that was not understood, so an entry may have been missed.
	ParseError error
	// Damage is the first thing that shows that the file is not a netrc, or is cut short.
	Damage error

	text string
	// endsInMacro means that what is appended needs a blank line before it.
	endsInMacro bool
}

// Entry is a machine, or the default. Quotes around its values are gone.
type Entry struct {
	Name, Login, Password string
	IsDefault             bool
	Line                  int

	account         string
	words           []word
	login, password word
}

// word is a token and its place in the text. The zero word is none.
type word struct {
	text       string
	start, end int
	line       int
}

func (w word) unquoted() string {
	if n := len(w.text); n >= 2 && w.text[0] == w.text[n-1] && (w.text[0] == '"' || w.text[0] == '\'') {
		return w.text[1 : n-1]
	}
	return w.text
}

// scanner cuts text into words, and counts lines.
type scanner struct {
	text     string
	at, line int
	isSpace  func(rune) bool
}

func (s *scanner) next() word {
	s.skip(s.isSpace)
	w := word{start: s.at, line: s.line + 1}
	s.skip(func(r rune) bool { return !s.isSpace(r) })
	w.text, w.end = s.text[w.start:s.at], s.at
	return w
}

func (s *scanner) skip(while func(rune) bool) {
	n := len(s.text[s.at:]) - len(strings.TrimLeftFunc(s.text[s.at:], while))
	s.line += strings.Count(s.text[s.at:s.at+n], "\n")
	s.at += n
}

func (s *scanner) skipLine() { s.skip(func(r rune) bool { return r != '\n' }) }

func isASCIISpace(r rune) bool { return r == ' ' || r >= '\t' && r <= '\r' }

// Parse never fails: what it cannot understand is in ParseError and Damage. It takes a BOM,
// UTF-16, any line ends, keywords in any case, and quotes.
func Parse(data []byte) File {
	p := parser{File: File{text: string(text.Decode(data))}}
	if !strings.Contains(p.File.text, "\n") {
		p.File.text = text.ToLF(p.File.text)
	}
	// Joining two files leaves a BOM in the middle, and web pages leave no-break spaces.
	p.scanner = scanner{
		text: p.File.text, isSpace: func(r rune) bool { return isASCIISpace(r) || r == '\ufeff' || r == '\u00a0' },
	}
	if at := strings.IndexByte(p.File.text, 0); at >= 0 {
		p.damaged(word{line: 1 + strings.Count(p.File.text[:at], "\n")},
			"contains NUL bytes, so it is binary, or is UTF-16 without a BOM, which is what PowerShell's >> appends")
	}
	for w := p.next(); w.text != ""; w = p.next() {
		p.keyword(w)
	}
	return p.File
}

type parser struct {
	File
	scanner
}

func (p *parser) parseError(w word, why string) {
	if p.ParseError == nil {
		p.ParseError = fmt.Errorf("line %d %s", w.line, why)
	}
}

func (p *parser) damaged(w word, why string) {
	if p.parseError(w, why); p.Damage == nil {
		p.Damage = fmt.Errorf("line %d %s", w.line, why)
	}
}

func (p *parser) keyword(w word) {
	switch keyword := strings.ToLower(w.text); {
	case keyword[0] == '#':
		p.skipLine()
	case keyword == machineWord:
		name := p.value(w)
		p.Entries = append(p.Entries, Entry{Name: name.unquoted(), Line: w.line, words: []word{w, name}})
	case keyword == defaultWord:
		p.Entries = append(p.Entries, Entry{IsDefault: true, Line: w.line, words: []word{w}})
	case keyword == macroWord:
		p.skipMacro()
	case len(p.Entries) == 0:
		p.damaged(w, "comes before any machine")
	default:
		p.field(&p.Entries[len(p.Entries)-1], w, keyword)
	}
}

func (p *parser) field(e *Entry, w word, keyword string) {
	if !isKeyword(keyword) && keyword != "user" {
		p.parseError(w, "has a word that is not a netrc keyword")
		return
	}
	if keyword == passwordWord && e.password.text != "" || keyword == loginWord && e.login.text != "" {
		// The machine line above it may be misspelt or commented out, so it is not this entry's.
		p.parseError(w, "gives an entry a second "+keyword)
		p.value(w)
		return
	}
	value := p.value(w)
	e.words = append(e.words, w, value)
	switch keyword {
	case passwordWord:
		e.password, e.Password = value, value.unquoted()
	case accountWord:
		e.account = value.text
	default:
		e.login, e.Login = value, value.unquoted()
	}
}

// value reads what follows a keyword. A keyword or a comment on a later line is no value.
func (p *parser) value(keyword word) word {
	before := p.scanner
	w := p.next()
	if w.text == "" || w.line != keyword.line && (isKeyword(w.text) || w.text[0] == '#') {
		p.scanner = before
		p.damaged(keyword, "has "+strings.ToLower(keyword.text)+" without a value")
		return word{start: keyword.end, end: keyword.end}
	}
	if w.text[0] == '"' && w.unquoted() == w.text {
		rest := p.scanner.text[w.end:]
		if n := strings.IndexAny(rest, "\"\n"); n >= 0 && rest[n] == '"' {
			w.end += n + 1
			w.text, p.at = p.scanner.text[w.start:w.end], w.end
		}
	}
	return w
}

// skipMacro goes to the blank line that ends a macro. Like two of the three clients,
// it also stops at a machine.
func (p *parser) skipMacro() {
	for {
		p.skipLine()
		before := p.scanner
		w := p.next()
		if closed := w.line > before.line+2; closed || w.text == "" || w.text == machineWord {
			p.scanner, p.endsInMacro = before, !closed && w.text == ""
			return
		}
	}
}
