package command

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// word is one argument after the shell has expanded it.
type word struct {
	text   string
	isGlob bool
	// unknown says that part of it is known only when the command runs.
	unknown bool
	// found, unless nil, stands for the paths that a find prints.
	found *Target
}

func (w word) isPlain() bool { return !w.unknown && !w.isGlob && w.found == nil }

// The bounds on what one word may expand to.
const (
	mostWords   = 1000
	longestWord = 128 << 10
)

func (s *scope) words(written []*syntax.Word) []word {
	var out []word
	for _, w := range written {
		// Braces are bash's, which is the sh of the Red Hat family.
		split := *w
		syntax.SplitBraces(&split)
		out = append(out, s.expand(split.Parts, false)...)
	}
	return out
}

// expand joins the parts of one word. A part that stands for several words multiplies it.
func (s *scope) expand(parts []syntax.WordPart, quoted bool) []word {
	if len(parts) == 1 {
		return s.part(parts[0], quoted)
	}
	out := []word{{}}
	for _, part := range parts {
		var longer []word
		for _, next := range s.part(part, quoted) {
			for _, w := range out {
				if len(longer) == mostWords || len(w.text)+len(next.text) > longestWord {
					return []word{{unknown: true}}
				}
				longer = append(longer, word{
					text:    w.text + next.text,
					isGlob:  w.isGlob || next.isGlob,
					unknown: w.unknown || next.unknown || next.found != nil,
				})
			}
		}
		out = longer
	}
	return out
}

func (s *scope) part(part syntax.WordPart, quoted bool) []word {
	var known []word
	switch p := part.(type) {
	case *syntax.Lit:
		return []word{literal(p.Value, quoted)}
	case *syntax.SglQuoted:
		return []word{{text: p.Value, unknown: p.Dollar}}
	case *syntax.DblQuoted:
		return s.expand(p.Parts, true)
	case *syntax.BraceExp:
		for _, choice := range p.Elems {
			if !p.Sequence {
				known = append(known, s.expand(choice.Parts, quoted)...)
			}
		}
	case *syntax.ParamExp:
		if p.Param != nil && !p.Excl && !p.Length && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil {
			known = s.variable(p.Param.Value, quoted)
		}
	case *syntax.CmdSubst:
		known = s.subshell().block(p.Stmts, nil)
	}
	if len(known) == 0 || len(known) > mostWords {
		return []word{{unknown: true}}
	}
	return known
}

func (s *scope) variable(name string, quoted bool) []word {
	var out []word
	for _, value := range s.variables[name] {
		if quoted || !value.isPlain() {
			out = append(out, value)
			continue
		}
		for field := range strings.FieldsSeq(value.text) {
			out = append(out, word{text: field, isGlob: glob.HasMagic(field)})
		}
	}
	return out
}

func literal(written string, quoted bool) word {
	w := word{unknown: !quoted && strings.HasPrefix(written, "~")}
	var text []byte
	for i := 0; i < len(written); i++ {
		c := written[i]
		if c == '\\' && i+1 < len(written) && (!quoted || strings.IndexByte("$`\"\\", written[i+1]) >= 0) {
			i++
			c = written[i]
		} else if !quoted && (c == '*' || c == '?' || c == '[' && strings.Contains(written[i:], "]")) {
			w.isGlob = true
		}
		text = append(text, c)
	}
	w.text = string(text)
	return w
}
