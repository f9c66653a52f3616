package service

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

var (
	bracedVariable = regexp.MustCompile(`\$\$|\$\{[^}:]*\}`)
	specifier      = regexp.MustCompile(`%[%a-zA-Z0-9]`)
)

// escapes reads the escape at the start of text, and returns what it stands for and the text after it.
type escapes func(text string) (value, rest string)

// plainEscapes takes the character after a backslash as it is.
func plainEscapes(text string) (value, rest string) {
	end := min(2, len(text))
	return text[1:end], text[end:]
}

// cEscapes are those of a unit file. One that systemd does not know stays as it is.
func cEscapes(text string) (value, rest string) {
	if len(text) > 1 && (text[1] == '"' || text[1] == '\'') {
		return plainEscapes(text)
	}
	if rest, isSpace := strings.CutPrefix(text, `\s`); isSpace {
		return " ", rest
	}
	character, isRune, rest, err := strconv.UnquoteChar(text, 0)
	switch end := min(2, len(text)); {
	case err != nil:
		return text[:end], text[end:]
	case isRune:
		return string(character), rest
	}
	return string([]byte{byte(character)}), rest
}

// splitWords parts text at the spaces that no quotes enclose. If a quote is left open, it still returns the words.
func splitWords(text string, unescape escapes) (words []string, err error) {
	var word strings.Builder
	var quote byte
	isInWord := false
	for text != "" {
		value, rest := text[:1], text[1:]
		switch c := text[0]; {
		case c == '\\':
			value, rest = unescape(text)
		case quote != 0 && c == quote:
			value, quote = "", 0
		case quote == 0 && (c == '"' || c == '\''):
			value, quote = "", c
		case quote == 0 && strings.ContainsAny(value, " \t\r\n"):
			if isInWord {
				words = append(words, word.String())
			}
			word.Reset()
			text, isInWord = rest, false
			continue
		}
		word.WriteString(value)
		text, isInWord = rest, true
	}
	if isInWord {
		words = append(words, word.String())
	}
	if quote != 0 {
		err = errors.New("a quote is not closed")
	}
	return words, err
}

// fixedSpecifiers are those that stand for the same in every service of the system, whatever its User= is.
var fixedSpecifiers = map[string]string{
	"%%": "%", "%E": "/etc", "%S": "/var/lib", "%C": "/var/cache", "%L": "/var/log", "%t": "/run", "%T": "/tmp",
	"%V": "/var/tmp", "%D": "/usr/share", "%h": "/root", "%u": "root", "%U": "0", "%g": "root", "%G": "0",
}

// fillSpecifiers replaces %i and its kin in a setting of the service name.
func fillSpecifiers(m *machine.Machine, name, text string) (filled string, err error) {
	prefix, instance, _ := strings.Cut(name, "@")
	last := prefix[strings.LastIndexByte(prefix, '-')+1:]
	ofName := map[string]string{
		"%n": name + ".service", "%N": name, "%p": prefix, "%P": unescapeName(prefix),
		"%i": instance, "%I": unescapeName(instance), "%j": last, "%J": unescapeName(last),
	}
	filled = specifier.ReplaceAllStringFunc(text, func(match string) string {
		if value, isOfName := ofName[match]; isOfName {
			return value
		}
		value := fixedSpecifiers[match]
		switch match {
		case "%H":
			value = m.Hostname()
		case "%l":
			value, _, _ = strings.Cut(m.Hostname(), ".")
		}
		if value == "" {
			err = fmt.Errorf("nodetrust does not know what %s stands for", match)
		}
		return value
	})
	return filled, err
}

// unescapeName undoes systemd-escape.
func unescapeName(name string) string {
	words, _ := splitWords(strings.ReplaceAll(name, "-", "/"), cEscapes) // a unit's name has no quotes or spaces
	return strings.Join(words, "")
}

// ReadVariables reads a file such as /etc/default/puppet as systemd's EnvironmentFile= does, which is not as a shell
// would: nothing is expanded, a comment cannot follow a value, and a line with "export" sets nothing.
// A file that is absent has none.
func ReadVariables(m *machine.Machine, path string) (map[string]string, error) {
	lines, err := m.ServiceLines(path)
	variables := map[string]string{}
	for text := strings.Join(lines, "\n"); text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		name, _, isAssignment := strings.Cut(line, "=")
		if start := strings.TrimSpace(name); isAssignment && start != "" && start[0] != '#' && start[0] != ';' {
			variables[start], rest = cutValue(text[len(name)+1:])
		}
		text = rest
	}
	return variables, err
}

// cutValue reads a variable's value. Quotes count at its start and after other quotes, and may enclose several lines.
func cutValue(text string) (value, rest string) {
	var out strings.Builder
	for text = strings.TrimLeft(text, " \t"); text != "" && (text[0] == '"' || text[0] == '\''); {
		quote := text[0]
		for text = text[1:]; text != "" && text[0] != quote; text = text[1:] {
			if quote == '"' && text[0] == '\\' && len(text) > 1 && strings.ContainsAny(text[1:2], "\"\\`$\n") {
				if text = text[1:]; text[0] == '\n' {
					continue
				}
			}
			out.WriteByte(text[0])
		}
		text = strings.TrimLeft(strings.TrimPrefix(text, string(quote)), " \t")
	}
	end := out.Len() // the length without the spaces at the end
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		isEscaped := text[0] == '\\' && len(text) > 1
		if isEscaped {
			text = text[1:]
		}
		if text[0] != '\n' {
			out.WriteByte(text[0])
		}
		if isEscaped || text[0] != ' ' && text[0] != '\t' {
			end = out.Len()
		}
	}
	return out.String()[:end], text
}
