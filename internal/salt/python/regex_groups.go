package python

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const flagLetters = "aiLmsux"

func (t *translator) withFlags(flags, letters string) string {
	for _, letter := range letters {
		if !strings.ContainsRune(flags, letter) {
			flags += string(letter)
		}
	}
	if strings.Contains(flags, "L") || strings.Contains(flags, "a") && strings.Contains(flags, "u") {
		t.fail("bad inline flags")
	}
	return flags
}

// group translates what follows an opening parenthesis.
func (t *translator) group() piece {
	switch {
	case !t.take("?"):
		return t.capture()
	case t.take("P<"):
		name := t.until(">")
		if _, taken := t.names[name]; taken || !identifier.MatchString(name) {
			return t.fail("bad or repeated group name")
		}
		t.names[name] = len(t.groups) + 1
		return t.capture()
	case t.take("P="):
		return t.reference(t.names[t.until(")")])
	case t.take("("):
		return t.condition()
	case t.at(flagLetters + "-"):
		return t.scopedFlags()
	case t.at(":>"):
		return t.enclosed("(?" + string(t.next()))
	case t.at("=!"):
		return piece{text: t.enclosed("(?" + string(t.next())).text}
	case t.take("<") && t.at("=!"):
		behind := t.enclosed("(?<" + string(t.next()))
		if behind.least != behind.most {
			return t.fail("look-behind requires fixed-width pattern")
		}
		return piece{text: behind.text}
	}
	return t.fail("unknown extension")
}

var identifier = regexp.MustCompile(`^[\pL_][\pL\p{Nd}_]*$`)

func (t *translator) enclosed(opening string) piece {
	body, _ := t.alternatives()
	return t.close(opening, body)
}

func (t *translator) close(opening string, body piece) piece {
	if !t.take(")") {
		return t.fail("missing ), unterminated subpattern")
	}
	body.text = opening + body.text + ")"
	return body
}

// capture drops a group's name, because .NET would number a named group after all the others.
func (t *translator) capture() piece {
	index := len(t.groups)
	t.groups = append(t.groups, nil)
	body := t.enclosed("(")
	t.groups[index] = &body
	return body
}

func (t *translator) reference(number int) piece {
	if number < 1 || number > len(t.groups) || t.groups[number-1] == nil {
		return t.fail("invalid group reference")
	}
	group := t.groups[number-1]
	return piece{text: fmt.Sprintf(`\k<%d>`, number), least: group.least, most: group.most}
}

func (t *translator) condition() piece {
	name := t.until(")")
	number, named := t.names[name]
	if !named {
		number, _ = strconv.Atoi(name)
	}
	t.lastNamed = max(t.lastNamed, number)
	body, branches := t.alternatives()
	if number < 1 || branches > 2 {
		return t.fail("bad conditional group")
	}
	if branches == 1 {
		body.text, body.least = body.text+"|", 0
	}
	return t.close(fmt.Sprintf("(?(%d)", number), body)
}

func (t *translator) scopedFlags() piece {
	on, off := t.span(flagLetters, endless), ""
	if t.take("-") {
		if off = t.span("imsx", endless); off == "" {
			return t.fail("missing flag")
		}
	}
	if !t.take(":") || strings.ContainsAny(on, off) {
		return t.fail("bad inline flags")
	}
	if strings.ContainsAny(on, "au") {
		off += "au"
	}
	outer := t.flags
	defer func() { t.flags = outer }()
	t.flags = t.withFlags(strings.Join(strings.FieldsFunc(outer,
		func(r rune) bool { return strings.ContainsRune(off, r) }), ""), on)
	return t.enclosed(t.byFlag('i', "(?i:", "(?-i:"))
}
