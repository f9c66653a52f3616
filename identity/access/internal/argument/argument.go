// Package argument reads functions and their arguments as Salt's command line does.
package argument

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Call is one function with its values.
type Call struct {
	Function string
	Args     []python.Value
	// Kwargs is a Dict.
	Kwargs python.Value
}

const separator = ","

// ParseJob reads a job for minions. Commas part several functions, and their arguments too.
func ParseJob(functions string, words []string) ([]Call, error) {
	names := strings.Split(functions, separator)
	groups := [][]string{words}
	if len(names) > 1 {
		groups = split(words, len(names))
	}
	if len(groups) != len(names) {
		return nil, finding.Invalidf(
			"%s need as many lists of arguments, separated by commas, but there are %d. "+
				"For example: test.ping,cmd.run , uptime",
			text.Count(len(names), "function"), len(groups))
	}
	calls := make([]Call, len(names))
	for i, name := range names {
		calls[i] = ParseCall(name, groups[i])
	}
	return calls, nil
}

// split parts words at commas that stand alone or, if those do not give n groups, at every comma.
func split(words []string, n int) [][]string {
	if len(words) == 0 {
		return make([][]string, n)
	}
	alone := len(words) - len(slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		return word == separator
	}))
	groups := [][]string{nil}
	for _, word := range words {
		parts := []string{word}
		if word == separator || alone != n-1 {
			parts = strings.Split(word, separator)
		}
		for i, part := range parts {
			if i > 0 {
				groups = append(groups, nil)
			}
			if part != "" || len(parts) == 1 {
				groups[len(groups)-1] = append(groups[len(groups)-1], part)
			}
		}
	}
	return groups
}

// ParseCall reads one function's arguments, of which name=value is a keyword.
func ParseCall(function string, words []string) Call {
	call := Call{Function: function}
	var kwargs python.DictBuilder
	for _, word := range words {
		name, value, hasEquals := strings.Cut(word, "=")
		value = strings.TrimSuffix(value, "\n")
		if hasEquals && keyword.MatchString(name) && !strings.HasPrefix(value, "=") && !strings.Contains(value, "\n") {
			kwargs.Set(python.NewStr(name), Value(value))
		} else {
			call.Args = append(call.Args, Value(word))
		}
	}
	call.Kwargs = kwargs.Value()
	return call
}

var keyword = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// Value reads a word as YAML, except where Salt fears that something would be lost.
func Value(word string) python.Value {
	original := python.NewStr(word)
	trimmed := strings.TrimFunc(word, python.IsSpace)
	isGroupedDigits := strings.Contains(word, "_") && strings.Trim(trimmed, "0123456789_") == ""
	if trimmed == "" || trimmed == "=" || isGroupedDigits || word == "|" || word == "!" {
		return original
	}
	if word == "None" {
		return python.Value{}
	}
	value, err := python.LoadYAML("", []byte(word))
	value.Origin = nil
	switch {
	case err != nil:
		return original
	case strings.Contains(word, "#"):
		if value.Kind == python.Str || value.Kind == python.None {
			return original
		}
	case value.Kind == python.Dict && word[0] != '{',
		value.Kind == python.List && word[0] != '[', value.Kind == python.Bytes:
		return original
	}
	return value
}
