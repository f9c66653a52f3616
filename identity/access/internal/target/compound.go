package target

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func isOperator(word string) bool {
	return slices.Contains([]string{"and", "or", "not", "(", ")"}, word)
}

// prefixes are the letters that give a word of a compound expression its type.
var prefixes = map[byte]Type{
	'G': Grain, 'P': GrainPCRE, 'I': Pillar, 'J': PillarPCRE,
	'L': List, 'S': IPCIDR, 'E': PCRE, 'N': Nodegroup, 'R': Range,
}

// cutPrefix reads a word such as G@os:Ubuntu, or G|@os|Ubuntu with its own delimiter.
func cutPrefix(word string) (kind Type, delimiter, pattern string, ok bool) {
	if word == "" {
		return "", "", "", false
	}
	if kind, ok = prefixes[word[0]]; !ok {
		return "", "", "", false
	}
	rest := word[1:]
	_, width := utf8.DecodeRuneInString(rest)
	takesDelimiter := kind == Grain || kind == GrainPCRE || kind == Pillar || kind == PillarPCRE
	if pattern, ok := strings.CutPrefix(rest[width:], "@"); ok && pattern != "" && takesDelimiter {
		return kind, rest[:width], pattern, true
	}
	pattern, ok = strings.CutPrefix(rest, "@")
	return kind, DefaultDelimiter, pattern, ok && pattern != ""
}

// compound parses the words of an expression. Salt turns them into Python's set
// operators and evaluates that; this grammar accepts what Python then would.
func (c *compiler) compound(words []string) (*node, error) {
	if c.Cache.IsOff && c.CompoundNeedsCache {
		c.NeedsCache = true
		return nil,
			malformed("minion_data_cache is False, and this version of Salt then fails on every compound expression")
	} else if c.Cache.IsOff {
		c.IgnoresText = true
		return everyone(), nil
	}
	var err error
	c.words, err = c.paste(words, func(name string) ([]string, error) { return c.nodegroup(name, nil) })
	if err != nil {
		return nil, err
	}
	if len(c.words) == 0 {
		return nil, malformed("the expression is empty")
	}
	root, err := c.union(0)
	if err == nil && len(c.words) > 0 {
		err = malformed("a ) has no matching (")
	}
	return root, err
}

func (c *compiler) peek() string {
	if len(c.words) == 0 {
		return ""
	}
	return c.words[0]
}

func (c *compiler) take(operator string) bool {
	if c.peek() != operator {
		return false
	}
	c.words = c.words[1:]
	return true
}

func (c *compiler) union(depth int) (*node, error) {
	if depth > limit.Nesting {
		return nil, limit.TooDeep("the expression")
	}
	union := &node{op: opOr}
	for more := true; more; more = c.take("or") {
		operand, err := c.intersection(depth)
		if err != nil {
			return nil, err
		}
		union.operands = append(union.operands, operand)
	}
	if len(c.words) > 0 && c.peek() != ")" {
		return nil, missingOperator(c.peek())
	}
	return union, nil
}

func missingOperator(word string) error {
	if isOperator(strings.ToLower(word)) && word != "(" {
		return malformed("%s is not an operator, because operators are written in lower case", word)
	}
	return malformed("an operator (and, or) is missing before %s. If a value contains a space, write ? in its place",
		word)
}

func (c *compiler) intersection(depth int) (*node, error) {
	intersection := &node{op: opAnd}
	// "a not b" is "a and not b".
	for more := true; more; more = c.take("and") || c.peek() == "not" {
		negated := c.take("not")
		operand, err := c.operand(depth)
		if err != nil {
			return nil, err
		}
		if negated {
			operand = &node{op: opNot, operands: []*node{operand}}
		}
		intersection.operands = append(intersection.operands, operand)
	}
	return intersection, nil
}

func (c *compiler) operand(depth int) (*node, error) {
	if len(c.words) == 0 {
		return nil, malformed("it ends with an operator")
	}
	if c.take("(") {
		inner, err := c.union(depth + 1)
		c.take(")") // Salt supplies one that is missing
		return inner, err
	}
	word := c.peek()
	c.words = c.words[1:]
	kind, delimiter, pattern, hasPrefix := cutPrefix(word)
	switch {
	case isOperator(word):
		return nil, malformed("%q appears where a target is expected", word)
	case c.HasResources && len(word) > 2 && strings.HasPrefix(word, "T@"):
		return nil, fmt.Errorf("%s names resources, and nodetrust does not read the master's index of those", word)
	case c.HasResources && len(word) > 2 && strings.HasPrefix(word, "M@"):
		return c.glob(word[2:]), nil
	case !hasPrefix:
		return c.glob(word), nil
	case kind == Range:
		return nil, malformed("the master fails on every R@ word")
	case c.exactPillar && (kind == Pillar || kind == PillarPCRE):
		kind = PillarExact
	}
	return c.term(kind, pattern, delimiter)
}
