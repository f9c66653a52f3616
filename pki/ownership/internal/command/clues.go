package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// Clue holds pieces of text in lower case. A path has the clue if it contains one of them, in any case.
type Clue []string

// Start is the path that find was given, as it is written, or "" if that is a pattern.
func (f *Filter) Start() string { return f.start }

// Clues returns clues that the path of every selected file has, where that path begins with Start.
// They let a caller pass over most of the filters that cannot select a file.
func (f *Filter) Clues() []Clue {
	clues, _ := cluesOnTheWay(f.expression, f.action)
	return clues
}

// cluesOnTheWay returns the clues of the tests that a file must pass before find gets to the action.
func cluesOnTheWay(t, action *term) (clues []Clue, holdsAction bool) {
	for _, operand := range t.operands {
		if inner, found := cluesOnTheWay(operand, action); found {
			return append(clues, inner...), true
		}
		if t.name == "-a" {
			clues = append(clues, operand.clues()...)
		}
	}
	return clues, t == action
}

// clues returns those of every file that passes t.
func (t *term) clues() []Clue {
	var clues []Clue
	switch t.name {
	case "-name", "-iname", "-path", "-wholename":
		return CluesOfPattern(t.argument)
	case "-a":
		for _, operand := range t.operands {
			clues = append(clues, operand.clues()...)
		}
	case "-o":
		if len(t.operands) == 1 {
			return t.operands[0].clues()
		}
		var either Clue
		for _, operand := range t.operands {
			own := operand.clues()
			if len(own) == 0 {
				return nil
			}
			longest := slices.MaxFunc(own, func(a, b Clue) int { return cmp.Compare(len(a[0]), len(b[0])) })
			either = append(either, longest...)
		}
		return []Clue{either}
	}
	return clues
}

// CluesOfPattern returns the text between the wildcards of a pattern, as far as its first bracket.
func CluesOfPattern(pattern string) []Clue {
	pattern, _, _ = strings.Cut(strings.ToLower(pattern), "[")
	pieces := strings.FieldsFunc(pattern, func(r rune) bool { return r == '*' || r == '?' })
	return lists.Map(pieces, func(piece string) Clue { return Clue{piece} })
}
