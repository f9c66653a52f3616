package service

import (
	"cmp"
	"maps"
	"strings"
)

// Start is how a daemon is started, once every wrapper has done its work.
type Start struct {
	// Arguments are those of the daemon itself.
	Arguments []string
	// IsTitle means that the arguments come from a process title, so one with a space in it has been cut in two.
	IsTitle bool
	// Dir is its working directory.
	Dir string
	// User is the name of the account that starts it, and is empty if nothing names one. It may change to another.
	User string
	// Group replaces the account's own group, and Groups add to its others. Each is a name or a number.
	Group  string
	Groups []string
	// Source is the file that has the command, or else names the process. It is empty if there is neither.
	Source string

	variables map[string]Variable
	// wordSources holds the file of each argument that came from a variable.
	wordSources map[string]string
	// lookUp, unless nil, answers for the variables in place of the map.
	lookUp func(name string) (Variable, error)
}

// Variable is one of a daemon's environment. That of a name which is not set is the zero value.
type Variable struct {
	Value string
	// Source is the file that sets it, or else names the process. It is empty for one of the caller's.
	Source string
}

// Getenv reads the daemon's environment. It fails if the value cannot be told.
func (s Start) Getenv(name string) (Variable, error) {
	if s.lookUp != nil {
		return s.lookUp(name)
	}
	return s.variables[name], nil
}

// SourceOf says where an operator finds one of the arguments.
func (s Start) SourceOf(argument string) string { return cmp.Or(s.wordSources[argument], s.Source) }

// IsRoot reports whether root starts the daemon.
func (s Start) IsRoot() bool { return s.User == "" || s.User == "root" }

// Option returns the last value of an option that is given as "--name VALUE" or "--name=VALUE".
func (s Start) Option(name string) (value string) {
	for i, argument := range s.Arguments {
		if attached, isAttached := strings.CutPrefix(argument, name+"="); isAttached {
			value = attached
		} else if argument == name && i+1 < len(s.Arguments) {
			value = s.Arguments[i+1]
		}
	}
	return value
}

// withOwnVariables returns a Start whose variables can be changed without changing those of s.
func (s Start) withOwnVariables() Start {
	s.variables = maps.Clone(s.variables)
	return s
}

// noteSource records that words are the value of a variable.
func (s Start) noteSource(variable Variable, words ...string) {
	for _, word := range words {
		s.wordSources[word] = variable.Source
	}
}
