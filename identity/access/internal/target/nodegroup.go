package target

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// maxExpanded bounds nodegroups that name each other many times over without looping.
const maxExpanded = 1_000_000

// Nodegroups reads the setting, which may also be a list of mappings with one key each.
func Nodegroups(setting python.Value) python.Value {
	var groups python.DictBuilder
	for _, mapping := range setting.Members() {
		for i, name := range mapping.Keys {
			groups.Set(name, mapping.Items[i])
		}
	}
	return groups.Value()
}

func groupName(word string) (string, bool) {
	name, ok := strings.CutPrefix(word, "N@")
	return name, ok && name != ""
}

// paste replaces each N@ word with its group's words. Salt puts no brackets around them.
func (c *compiler) paste(words []string, wordsOf func(name string) ([]string, error)) ([]string, error) {
	var pasted []string
	for _, word := range words {
		name, isGroup := groupName(word)
		if !isGroup {
			pasted = append(pasted, word)
			continue
		}
		group, err := wordsOf(name)
		if err != nil {
			return nil, err
		}
		hasTighterOperator := slices.Contains(words, "and") || slices.Contains(words, "not")
		if bindsLoosely(group) && hasTighterOperator && !isBracketed(words, word) {
			c.notePitfall("%s is expanded without parentheses, so the operators around it apply only to its first or "+
				"last part. Write ( %s )", word, word)
		}
		pasted = append(pasted, group...)
	}
	return pasted, nil
}

// bindsLoosely reports whether words have an "or" outside all brackets.
func bindsLoosely(words []string) bool {
	depth := 0
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "(":
			depth++
		case ")":
			depth--
		}
		return word == "or" && depth == 0
	})
}

func isBracketed(words []string, word string) bool {
	i := slices.Index(words, word)
	return i > 0 && i+1 < len(words) && words[i-1] == "(" && words[i+1] == ")"
}

// nodegroup returns a group's words. within lists the groups that are being expanded.
func (c *compiler) nodegroup(name string, within []string) ([]string, error) {
	definition, known := c.nodegroups.Lookup(python.NewStr(name))
	switch {
	case len(within) > limit.Nesting:
		return nil, limit.TooDeep("the nodegroup " + within[0])
	case slices.Contains(within, name):
		c.notePitfall("the nodegroup %s refers to itself, and Salt drops that reference", name)
	case !known:
		c.notePitfall("there is no nodegroup %s", name)
	case definition.Kind != python.Str && definition.Kind != python.List:
		c.notePitfall("the nodegroup %s is neither a string nor a list", name)
	default:
		return c.expand(name, definition, within)
	}
	return nil, nil
}

func (c *compiler) expand(name string, definition python.Value, within []string) ([]string, error) {
	words, allText := python.Fields(definition.Text), true
	for _, item := range definition.Items {
		words, allText = append(words, item.String()), allText && item.Kind == python.Str
	}
	if c.expandedWords += len(words) + 1; c.expandedWords > maxExpanded {
		return nil, finding.Invalidf("what the nodegroup %s expands to is %w of %d words", name,
			limit.ErrExceeded, maxExpanded)
	}
	isNested := len(within) > 0
	namesGroups := slices.ContainsFunc(words, func(word string) bool { _, ok := groupName(word); return ok })
	if !allText && (isNested && !slices.ContainsFunc(words, isOperator) || !isNested && !namesGroups) {
		return nil, malformed("the nodegroup %s lists a value that is not a YAML string, which makes Salt fail. "+
			"Put it in quotes",
			name)
	}
	if word, ok := bareNames(words); ok {
		return []string{word}, nil
	}
	if !isNested && !namesGroups {
		return words, nil
	}
	expanded := []string{"("}
	for _, word := range words {
		part := []string{word}
		if inner, isGroup := groupName(word); isGroup {
			var err error
			if part, err = c.nodegroup(inner, append(slices.Clip(within), name)); err != nil {
				return nil, err
			}
		}
		expanded = append(expanded, part...)
	}
	if len(expanded) == 1 {
		return nil, nil
	}
	return append(expanded, ")"), nil
}

// bareNames turns words with no operator, star or prefix into one list, or one regex if they look like it.
func bareNames(words []string) (string, bool) {
	prefix := "L@"
	for _, word := range words {
		hasPrefix := len(word) > 1 && word[0] >= 'A' && word[0] <= 'Z' && word[1] == '@'
		if isOperator(word) || strings.Contains(word, "*") || hasPrefix {
			return "", false
		}
		if strings.ContainsAny(word, `([{\?}])`) {
			prefix = "E@"
		}
	}
	return prefix + strings.Join(words, ","), true
}
