package service

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// fields collects the words that a shell makes of its input.
type fields struct {
	words []string
	// isOpen means that more text goes on the end of the last word.
	isOpen bool
}

func (f *fields) add(text string) {
	if f.isOpen {
		f.words[len(f.words)-1] += text
	} else {
		f.words, f.isOpen = append(f.words, text), true
	}
}

// addSplit adds the value of a variable that no quotes enclose.
func (f *fields) addSplit(value string) {
	const spaces = " \t\n"
	f.isOpen = f.isOpen && strings.TrimLeft(value, spaces) == value
	for i, word := range strings.Fields(value) {
		f.isOpen = f.isOpen && i == 0
		f.add(word)
	}
	f.isOpen = f.isOpen && strings.TrimRight(value, spaces) == value
}

// expand returns the words of a command.
func (s *script) expand(words []*syntax.Word) ([]string, error) {
	var out fields
	for _, word := range words {
		out.isOpen = false
		if err := s.expandParts(&out, word.Parts, false); err != nil {
			return nil, err
		}
	}
	return out.words, nil
}

// expandWhole returns a word that is not split, such as the value of an assignment.
func (s *script) expandWhole(word *syntax.Word) (string, error) {
	if word == nil {
		return "", nil
	}
	var out fields
	err := s.expandParts(&out, word.Parts, true)
	return strings.Join(out.words, " "), err
}

var quotedEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")

func (s *script) expandParts(out *fields, parts []syntax.WordPart, isQuoted bool) error {
	for _, part := range parts {
		var err error
		switch part := part.(type) {
		case *syntax.Lit:
			switch {
			case isQuoted:
				out.add(quotedEscapes.Replace(part.Value))
			case strings.ContainsAny(part.Value, "*?"):
				err = cannotFollow(part)
			default:
				unescaped, _ := splitWords(part.Value, plainEscapes) // it has no quotes, and only escaped spaces
				out.add(strings.Join(unescaped, ""))
			}
		case *syntax.SglQuoted:
			if out.add(part.Value); part.Dollar {
				err = cannotFollow(part)
			}
		case *syntax.DblQuoted:
			if len(part.Parts) == 0 {
				out.add("")
			}
			err = s.expandParts(out, part.Parts, true)
		case *syntax.ParamExp:
			err = s.expandParameter(out, part, isQuoted)
		default:
			err = cannotFollow(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expandParameter knows $NAME, ${NAME:-default}, $1 and $@.
func (s *script) expandParameter(out *fields, p *syntax.ParamExp, isQuoted bool) error {
	hasDefault := p.Exp != nil && (p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.DefaultUnset)
	if p.Param == nil || p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil ||
		p.Exp != nil && !hasDefault || strings.ContainsAny(p.Param.Value, "*#?$!-") {
		return cannotFollow(p)
	}
	variable, isSet := s.start.variables[p.Param.Value]
	if number, err := strconv.Atoi(p.Param.Value); err == nil && number < len(s.parameters) {
		variable, isSet = Variable{Value: s.parameters[number]}, true
	}
	values := []string{variable.Value}
	switch {
	case p.Param.Value == "@":
		values = s.parameters[min(1, len(s.parameters)):]
	case hasDefault && (!isSet || variable.Value == "" && p.Exp.Op == syntax.DefaultUnsetOrNull):
		var err error
		if values[0], err = s.expandWhole(p.Exp.Word); err != nil {
			return err
		}
	case variable.Source != "":
		s.start.noteSource(variable, strings.Fields(variable.Value)...)
	}
	for i, value := range values {
		if s.expanded += len(value) + 1; s.expanded > longestCommand {
			return errTooLong
		}
		if out.isOpen = out.isOpen && i == 0; isQuoted {
			out.add(value)
		} else {
			out.addSplit(value)
		}
	}
	return nil
}
