package python

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	anyCharacter = `(?s:.)`
	octalDigits  = "01234567"
	categories   = "dDsSwW"
)

func isASCIIAlphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// literal spells a character so that it is itself, inside a class or outside.
func literal(r rune) string {
	if isASCIIAlphanumeric(r) || r > 0xffff {
		return string(r)
	}
	return fmt.Sprintf(`\u%04x`, r)
}

// category is the class that \d, \s, \w or their capitals stand for.
func (t *translator) category(letter rune) string {
	var members string
	switch unicode.ToLower(letter) {
	case 'd':
		members = t.byFlag('a', `0-9`, `\p{Nd}`)
	case 's':
		members = t.byFlag('a', `\t-\r `, `\t-\r\x1c-\x1f\x85\p{Z}`)
	default:
		members = t.byFlag('a', `a-zA-Z0-9_`, `\p{L}\p{N}_`)
	}
	if unicode.IsUpper(letter) {
		members = "^" + members
	}
	return "(?-i:[" + members + "])"
}

// escape translates what follows a backslash outside a class.
func (t *translator) escape() piece {
	word := t.category('w')
	boundary := fmt.Sprintf(`(?<=%[1]s)(?!%[1]s)|(?<!%[1]s)(?=%[1]s)`, word)
	switch {
	case t.take("A"):
		return piece{text: `\A`, role: anchor}
	case t.take("Z"):
		return piece{text: `\z`, role: anchor}
	case t.take("b"):
		return piece{text: "(?:" + boundary + ")", role: anchor}
	case t.take("B"):
		return piece{text: `(?!\A\z|` + boundary + ")", role: anchor}
	case t.at(categories):
		return oneCharacter(t.category(t.next()))
	case t.at(digits[1:]):
		// Three octal digits are a character, and fewer name a group.
		start := t.rest
		isOctal := len(t.span(octalDigits, 3)) == 3
		if t.rest = start; !isOctal {
			number, _ := strconv.Atoi(t.span(digits, 2))
			return t.reference(number)
		}
	}
	return oneCharacter(literal(t.escapedCharacter()))
}

func (t *translator) escapedCharacter() rune {
	if t.at(octalDigits) {
		return t.code(t.span(octalDigits, 3), 8, 0xff)
	}
	r := t.next()
	if i := strings.IndexRune("abfnrtv", r); i >= 0 {
		return rune("\a\b\f\n\r\t\v"[i])
	}
	if i := strings.IndexRune("xuU", r); i >= 0 {
		number := t.span(digits+"abcdefABCDEF", 2<<i)
		if len(number) < 2<<i {
			t.fail(`incomplete escape \` + string(r))
		}
		return t.code(number, 16, unicode.MaxRune)
	}
	if r == 'N' && t.at("{") {
		t.stop(unsupported(t.pattern, "characters are not looked up by name"))
	} else if isASCIIAlphanumeric(r) {
		t.fail(`bad escape \` + string(r))
	}
	return r
}

func (t *translator) code(number string, base int, most int64) rune {
	n, err := strconv.ParseInt(number, base, 32)
	if err != nil || n > most {
		t.fail("escape value out of range")
	}
	return rune(n)
}

// class translates what follows an opening bracket.
func (t *translator) class() piece {
	negated := t.take("^")
	var characters strings.Builder
	var choices []string
	for first := true; first || !t.take("]"); first = false {
		if len(t.rest) == 0 {
			return t.fail("unterminated character set")
		}
		low, category := t.member()
		switch isRange := len(t.rest) > 1 && t.rest[1] != ']' && t.take("-"); {
		case isRange:
			high, highCategory := t.member()
			if category != "" || highCategory != "" || high < low {
				return t.fail("bad character range")
			}
			characters.WriteString(literal(low) + "-" + literal(high))
		case category != "":
			choices = append(choices, category)
		default:
			characters.WriteString(literal(low))
		}
	}
	if characters.Len() > 0 {
		choices = append(choices, "["+characters.String()+"]")
	}
	if negated {
		return oneCharacter("(?!" + strings.Join(choices, "|") + ")" + anyCharacter)
	}
	// Atomic, so that members which overlap give nothing to backtrack into.
	return oneCharacter("(?>" + strings.Join(choices, "|") + ")")
}

func (t *translator) member() (character rune, category string) {
	switch {
	case !t.take(`\`):
		return t.next(), ""
	case t.at(categories):
		return 0, t.category(t.next())
	}
	return t.escapedCharacter(), ""
}
