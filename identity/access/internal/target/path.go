package target

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/argument"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// maxSteps bounds the search of one minion, which many * steps can make exponential.
const maxSteps = 1_000_000

// pathTest returns the test for path:pattern, and the top-level keys that it can reach (nil for all).
func (c *compiler) pathTest(kind Type, expression, delimiter string) (test dataTest, keys []string) {
	s := &search{kind: kind, regexes: c.Regexes, patternsMatchKeys: c.PatternsMatchKeys && kind != PillarExact}
	steps := strings.Split(expression, delimiter)
	if len(steps) == 1 {
		c.notePitfall("%s has no %s between a name and a value, so no minion's data matches it", expression, delimiter)
	} else if s.usesRegex() {
		c.checkRegex(steps[1:], delimiter)
	}
	if steps[0] != "*" {
		keys = []string{steps[0], s.asYAML(steps[0]).Text}
	}
	return func(data python.Value) (bool, error) {
		if len(steps) > limit.Nesting {
			return false, limit.TooDeep("a path into grains or pillar")
		}
		w := walk{search: s}
		matched := w.subdict(data, expression, delimiter)
		if w.steps > maxSteps {
			return false, finding.Invalidf("the search for %s is %w of %d steps in one minion", expression,
				limit.ErrExceeded, maxSteps)
		}
		return matched, nil
	}, keys
}

func (c *compiler) checkRegex(steps []string, delimiter string) {
	var err error
	for i := range min(len(steps), limit.Nesting) {
		pattern := strings.Join(steps[i:], delimiter)
		if err = c.Regexes.Check(python.Lower(pattern)); err == nil {
			isInPattern := func(escape string) bool { return strings.Contains(pattern, escape) }
			if slices.ContainsFunc([]string{`\D`, `\S`, `\W`, `\B`, `\A`}, isInPattern) {
				c.notePitfall(`Salt lower-cases the regex %s, which turns \D into \d and so on`, pattern)
			}
			return
		}
	}
	c.notePitfall("%s is not a valid regex once Salt has lower-cased it (%v), so no value matches it",
		strings.Join(steps, delimiter), err)
}

// search is what all minions share of one test.
type search struct {
	kind              Type
	regexes           *python.Regexes
	patternsMatchKeys bool
	parsed            parallel.Memo[string, python.Value] // This holds the value of each step as YAML.
}

func (s *search) usesRegex() bool { return s.kind == GrainPCRE || s.kind == PillarPCRE }

func (s *search) asYAML(step string) python.Value {
	value, _ := s.parsed.Get(step, func() (python.Value, error) { return argument.Value(step), nil })
	return value
}

// walk is a search of one minion's data.
type walk struct {
	*search
	steps int
}

// subdict tries every way to cut expression into a path and a pattern, longest path first.
func (w *walk) subdict(data python.Value, expression, delimiter string) bool {
	steps := strings.Split(expression, delimiter)
	for n := len(steps) - 1; n > 0 && w.steps <= maxSteps; n-- {
		w.steps++
		found, pattern, ok := data, expression, true
		if n > 1 || steps[0] != "*" {
			found, ok = w.follow(data, steps[:n])
			pattern = strings.Join(steps[n:], delimiter)
		}
		if ok && w.matchesFound(found, pattern) {
			return true
		}
	}
	return false
}

func (w *walk) matchesFound(found python.Value, pattern string) bool {
	switch found.Kind {
	case python.Dict:
		return len(found.Items) > 0 && w.matchesMapping(found, pattern)
	case python.List:
		return slices.ContainsFunc(found.Items, func(member python.Value) bool {
			return member.Kind == python.Dict && w.matchesMapping(member, pattern) || w.matchesText(member, pattern)
		})
	}
	return w.matchesText(found, pattern)
}

func (w *walk) matchesMapping(mapping python.Value, pattern string) bool {
	if w.steps++; w.steps > maxSteps {
		return false
	}
	// Below the first mapping Salt forgets a custom delimiter.
	pattern, anyKey := strings.CutPrefix(pattern, "*"+DefaultDelimiter)
	matchesText := func(value python.Value) bool { return w.matchesText(value, pattern) }
	if _, isKey := mapping.Lookup(python.NewStr(pattern)); isKey || pattern == "*" ||
		w.patternsMatchKeys && slices.ContainsFunc(mapping.Keys, matchesText) ||
		w.subdict(mapping, pattern, DefaultDelimiter) {
		return true
	}
	return anyKey && slices.ContainsFunc(mapping.Items, func(item python.Value) bool {
		switch item.Kind {
		case python.Dict:
			return w.matchesMapping(item, pattern)
		case python.List:
			return slices.ContainsFunc(item.Items, matchesText)
		}
		return matchesText(item)
	})
}

// matchesText compares what Python prints for a value. Salt lower-cases both sides, even a regex.
func (w *walk) matchesText(value python.Value, pattern string) bool {
	text, pattern := python.Lower(value.String()), python.Lower(pattern)
	switch {
	case w.usesRegex():
		return w.regexes.Match(pattern, text)
	case w.kind == PillarExact:
		return text == pattern
	}
	return glob.Match(pattern, text)
}

func (w *walk) follow(at python.Value, path []string) (python.Value, bool) {
	for _, step := range path {
		var next python.Value
		var ok bool
		switch at.Kind {
		case python.List:
			next, ok = stepInList(at.Items, step)
		case python.Dict:
			if next, ok = at.Lookup(python.NewStr(step)); !ok {
				next, ok = at.Lookup(w.asYAML(step)) // This reaches keys that are numbers.
			}
		}
		if !ok {
			return python.Value{}, false
		}
		at = next
	}
	return at, true
}

// stepInList looks for the step in the members that are mappings, and then takes a number for an index.
func stepInList(members []python.Value, step string) (python.Value, bool) {
	key := python.NewStr(step)
	index, err := strconv.Atoi(strings.TrimFunc(step, python.IsSpace))
	if err == nil {
		key = python.Value{Kind: python.Int, Text: fmt.Sprint(index)}
	}
	for _, member := range members {
		if found, ok := member.Lookup(key); ok {
			return found, true
		}
	}
	if index < 0 {
		index += len(members)
	}
	if err != nil || index < 0 || index >= len(members) {
		return python.Value{}, false
	}
	return members[index], true
}
