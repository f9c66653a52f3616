package python

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// The engine speaks .NET's dialect, in which much that Python refuses is valid and some
// spellings mean something else. So a pattern is parsed by Python's rules, and written
// out again in constructs that mean the same in both.

// piece is a translated part of a pattern, with the least and most characters it matches.
type piece struct {
	text        string
	least, most int
	role        role
}

// role decides whether a quantifier may follow a piece.
type role uint8

const (
	atom role = iota
	anchor
	repeated
)

const endless = math.MaxInt32

func oneCharacter(text string) piece { return piece{text: text, least: 1, most: 1} }

func bounded(n int64) int { return int(min(n, endless)) }

type translator struct {
	pattern string
	rest    []rune
	// flags are the letters in force here, and global those that hold for the whole pattern.
	flags, global string
	// groups are the capturing groups in order, each nil until it is closed.
	groups    []*piece
	names     map[string]int
	lastNamed int // the highest group that a condition names
	depth     int
	err       error
}

func translate(pattern string) (string, error) {
	t := &translator{}
	var whole piece
	// Up to Python 3.10 a flag such as (?i) counts wherever it stands, so finding one starts over.
	for again := true; again; {
		before := t.global
		t = &translator{pattern: pattern, rest: []rune(pattern), flags: before, global: before, names: map[string]int{}}
		whole, _ = t.alternatives()
		again = t.global != before
	}
	if len(t.rest) > 0 {
		t.fail("unbalanced parenthesis")
	}
	if t.lastNamed > len(t.groups) {
		t.fail("invalid group reference")
	}
	if t.has('i') {
		whole.text = "(?i:" + whole.text + ")"
	}
	return whole.text, t.err
}

// fail keeps the first error, and ends the parse by leaving nothing to read.
func (t *translator) fail(message string) piece { return t.stop(errors.New(message)) }

func (t *translator) stop(err error) piece {
	t.err, t.rest = cmp.Or(t.err, err), nil
	return piece{}
}

func (t *translator) has(flag rune) bool { return strings.ContainsRune(t.flags, flag) }

func (t *translator) at(set string) bool {
	return len(t.rest) > 0 && strings.ContainsRune(set, t.rest[0])
}

func (t *translator) take(prefix string) bool {
	if len(t.rest) < len(prefix) || string(t.rest[:len(prefix)]) != prefix {
		return false
	}
	t.rest = t.rest[len(prefix):]
	return true
}

func (t *translator) next() rune {
	if len(t.rest) == 0 {
		t.fail("unexpected end of pattern")
		return 0
	}
	r := t.rest[0]
	t.rest = t.rest[1:]
	return r
}

// span takes up to most characters of a set.
func (t *translator) span(set string, most int) string {
	var taken []rune
	for len(taken) < most && t.at(set) {
		taken = append(taken, t.next())
	}
	return string(taken)
}

// until takes everything before end, and end itself.
func (t *translator) until(end string) string {
	var taken []rune
	for t.err == nil && !t.take(end) {
		taken = append(taken, t.next())
	}
	return string(taken)
}

func (t *translator) alternatives() (whole piece, count int) {
	whole = t.sequence()
	texts := []string{whole.text}
	for t.take("|") {
		other := t.sequence()
		texts = append(texts, other.text)
		whole.least, whole.most = min(whole.least, other.least), max(whole.most, other.most)
	}
	whole.text = strings.Join(texts, "|")
	return whole, len(texts)
}

func (t *translator) sequence() piece {
	var pieces []piece
	for len(t.rest) > 0 && !t.at("|)") {
		if t.skipInert() {
			continue
		}
		least, most, isQuantifier := t.quantifier()
		switch last := len(pieces) - 1; {
		case !isQuantifier:
			pieces = append(pieces, t.element())
		case last < 0 || pieces[last].role == anchor:
			t.fail("nothing to repeat")
		case pieces[last].role == repeated:
			t.fail("multiple repeat")
		default:
			pieces[last] = t.repeat(pieces[last], least, most)
		}
	}
	var whole piece
	var text strings.Builder
	for _, p := range pieces {
		text.WriteString(p.text)
		whole.least, whole.most = bounded(int64(whole.least)+int64(p.least)), bounded(int64(whole.most)+int64(p.most))
	}
	whole.text = text.String()
	return whole
}

// skipInert passes over what matches nothing and cannot be repeated: comments, verbose space, global flags.
func (t *translator) skipInert() bool {
	switch start := t.rest; {
	case t.has('x') && t.span(" \t\n\r\v\f", endless) != "":
	case t.has('x') && t.at("#"):
		for len(t.rest) > 0 && t.next() != '\n' {
			continue
		}
	case t.take("(?#"):
		for t.err == nil && !t.take(")") {
			t.take(`\`)
			t.next()
		}
	case t.take("(?"):
		letters := t.span(flagLetters, endless)
		if letters == "" || !t.take(")") {
			t.rest = start
			return false
		}
		t.flags, t.global = t.withFlags(t.flags, letters), t.withFlags(t.global, letters)
	default:
		return false
	}
	return true
}

const digits = "0123456789"

// quantifier takes one if it is next. A brace that starts none is an ordinary character.
func (t *translator) quantifier() (least, most int, ok bool) {
	start := t.rest
	switch {
	case t.take("*"):
		return 0, endless, true
	case t.take("+"):
		return 1, endless, true
	case t.take("?"):
		return 0, 1, true
	case !t.take("{"):
		return 0, 0, false
	}
	low := t.span(digits, endless)
	high, ranged := low, t.take(",")
	if ranged {
		high = t.span(digits, endless)
	}
	if !t.take("}") || low == "" && !ranged {
		t.rest = start
		return 0, 0, false
	}
	if least, most = t.count(low, 0), t.count(high, endless); least > most {
		t.fail("min repeat greater than max repeat")
	}
	return least, most, true
}

func (t *translator) count(number string, absent int) int {
	if number == "" {
		return absent
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || n >= math.MaxUint32 {
		t.fail("the repetition number is too large")
	}
	return bounded(n)
}

func (t *translator) repeat(p piece, least, most int) piece {
	text := fmt.Sprintf("(?:%s){%d,%d}", p.text, least, most)
	if most == endless {
		text = fmt.Sprintf("(?:%s){%d,}", p.text, least)
	}
	if t.take("?") {
		text += "?"
	} else if t.take("+") {
		text = "(?>" + text + ")"
	}
	return piece{text, bounded(int64(p.least) * int64(least)), bounded(int64(p.most) * int64(most)), repeated}
}

func (t *translator) element() piece {
	switch r := t.next(); r {
	case '(':
		if t.depth++; t.depth > limit.Nesting {
			return t.stop(unsupported(t.pattern, limit.TooDeep("its groups").Error()))
		}
		defer func() { t.depth-- }()
		return t.group()
	case '[':
		return t.class()
	case '\\':
		return t.escape()
	case '.':
		return oneCharacter(t.byFlag('s', anyCharacter, `[^\n]`))
	case '^':
		return piece{text: t.byFlag('m', `(?m:^)`, `\A`), role: anchor}
	case '$':
		return piece{text: t.byFlag('m', `(?m:$)`, `\Z`), role: anchor}
	default:
		return oneCharacter(literal(r))
	}
}

func (t *translator) byFlag(flag rune, with, without string) string {
	if t.has(flag) {
		return with
	}
	return without
}
