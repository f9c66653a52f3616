package acl

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/argument"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// Rule is one entry of a user's list: a function pattern, or a target with its functions.
type Rule struct {
	// Owner is the user or group key that it stands under.
	Owner string
	Entry python.Value

	fromLDAP bool
}

// RulesOf returns the rules under a key, or false if Salt fails on them.
func RulesOf(owner, list python.Value) ([]Rule, bool) {
	entries, ok := iterate(list)
	return lists.Map(entries, func(entry python.Value) Rule { return Rule{Owner: owner.String(), Entry: entry} }), ok
}

// iterate is Python's for loop. Where a list was meant, text gives its characters and a mapping its keys.
func iterate(value python.Value) ([]python.Value, bool) {
	switch value.Kind {
	case python.List:
		return value.Items, true
	case python.Dict:
		return value.Keys, true
	}
	if value.Kind != python.Str {
		return nil, false
	}
	var characters []python.Value
	for _, r := range value.Text {
		characters = append(characters, python.Value{Kind: python.Str, Text: string(r), Origin: value.Origin})
	}
	return characters, true
}

// Pair returns the key and value of a mapping that has just one. Salt skips any other mapping.
func Pair(value python.Value) (key, item python.Value, ok bool) {
	if value.Kind != python.Dict || len(value.Keys) != 1 {
		return python.Value{}, python.Value{}, false
	}
	return value.Keys[0], value.Items[0], true
}

// IsRunnerOrWheel reports whether a name is for runners and wheels.
func IsRunnerOrWheel(name python.Value) bool { return strings.HasPrefix(name.Text, "@") }

// IsDirectoryQuery reports whether a target stands for computers in LDAP.
func IsDirectoryQuery(key python.Value) bool { return strings.HasPrefix(key.Text, "ldap(") }

// AsYAML writes a value on one line, as YAML would take it.
func AsYAML(value python.Value) string {
	if value.Kind == python.Str {
		return "'" + strings.ReplaceAll(value.Text, "'", "''") + "'"
	}
	parts := make([]string, len(value.Items))
	for i, item := range value.Items {
		if parts[i] = AsYAML(item); value.Kind == python.Dict {
			parts[i] = AsYAML(value.Keys[i]) + ": " + parts[i]
		}
	}
	switch value.Kind {
	case python.List:
		return "[" + strings.Join(parts, ", ") + "]"
	case python.Dict:
		return "{" + strings.Join(parts, ", ") + "}"
	case python.None:
		return "null"
	}
	return value.String()
}

// Grant is what a rule says to a function and its arguments.
type Grant uint8

// The grants.
const (
	OtherFunction Grant = iota
	OtherArguments
	// Breaks means that Salt raises an exception on the rule, which denies the job.
	Breaks
	Granted
)

// IsFinal reports whether Salt looks no further.
func (g Grant) IsFinal() bool { return g == Breaks || g == Granted }

// distance ranks a grant by how far it is from allowing the call, so that the nearest rule can be shown.
func (g Grant) distance() int {
	return slices.Index([]Grant{Granted, Breaks, OtherArguments, OtherFunction}, g)
}

func (s Settings) matches(pattern python.Value, text string) bool {
	return pattern.Kind == python.Str && s.Regexes.Match(pattern.Text, text)
}

// grant tests a call against a list of functions, and returns the item that came nearest.
func (s Settings) grant(functions python.Value, call argument.Call) (Grant, python.Value) {
	best, nearest := OtherFunction, functions
	for _, item := range functions.Members() {
		grant := OtherFunction
		if name, blocks, ok := Pair(item); ok && s.matches(name, call.Function) {
			grant = s.grantArguments(blocks, call)
		} else if s.matches(item, call.Function) {
			grant = Granted
		}
		if grant.IsFinal() {
			return grant, item
		} else if grant.distance() < best.distance() {
			best, nearest = grant, item
		}
	}
	return best, nearest
}

func (s Settings) grantArguments(blocks python.Value, call argument.Call) Grant {
	for _, block := range blocks.Members() {
		if block.Kind != python.Dict {
			continue
		}
		grant := s.grantPositions(block, call)
		if grant == Granted {
			grant = s.grantKeywords(block, call)
		}
		if grant.IsFinal() {
			return grant
		}
	}
	return OtherArguments
}

func (s Settings) accepts(pattern, value python.Value) bool {
	return pattern.Kind == python.None || s.matches(pattern, value.String())
}

func (s Settings) grantPositions(block python.Value, call argument.Call) Grant {
	args, listed := block.Lookup(python.NewStr("args"))
	patterns, ok := iterate(args)
	switch {
	case listed && !ok:
		return Breaks
	case len(patterns) > len(call.Args) || !slices.EqualFunc(patterns, call.Args[:len(patterns)], s.accepts):
		return OtherArguments
	}
	return Granted
}

func (s Settings) grantKeywords(block python.Value, call argument.Call) Grant {
	patterns, listed := block.Lookup(python.NewStr("kwargs"))
	if listed && patterns.Kind != python.Dict {
		return Breaks
	}
	for i, name := range patterns.Keys {
		if value, passed := call.Kwargs.Lookup(name); !passed || !s.accepts(patterns.Items[i], value) {
			return OtherArguments
		}
	}
	return Granted
}
