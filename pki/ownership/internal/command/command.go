// Package command reads an Exec's command for what it does to owners, groups and modes.
// It parses, and never runs anything.
package command

import "github.com/nodetrust/nodetrust/internal/lists"

// Attribute is what is set.
type Attribute string

// The attributes.
const (
	Owner Attribute = "owner"
	Group Attribute = "group"
	Mode  Attribute = "mode"
)

// Effect is one attribute set on one operand.
type Effect struct {
	Attribute Attribute
	// Value is a name, a number or a mode, as it is written.
	Value string
	// OfUser says that Value is a user, whose login group is meant.
	OfUser bool
	Target
}

// Target is the files that an effect reaches.
type Target struct {
	// Path is absolute. It is a pattern if IsGlob.
	Path   string
	IsGlob bool
	// Follows says that a link at Path is followed.
	Follows   bool
	Recursive bool
	// Filter, unless nil, is the expression by which find chooses among the files.
	Filter *Filter
	// StopsAtLink says that if Path is a link, nothing below what it leads to is reached.
	StopsAtLink bool
}

// Analysis is what a command was found to do.
type Analysis struct {
	// Effects are in the order in which they happen.
	Effects []Effect
	// Doubt, unless empty, says what was not understood. It quotes nothing of the command.
	UnknownReason string
	// UnknownProgram is the program behind UnknownReason, if there is one.
	UnknownProgram string
	// SetsSomething says that the part which was not understood does set an owner, group or mode.
	SetsSomething bool
}

// ReadLine reads a command that the shell runs in cwd, which is empty if unknown.
func ReadLine(line, cwd string, environment []string) Analysis {
	s := newScope(cwd, environment)
	s.line(line)
	return s.Analysis
}

// ReadArgs reads a command that is given as an array, and so meets no shell.
func ReadArgs(args []string, cwd string, environment []string) Analysis {
	s := newScope(cwd, environment)
	s.run(lists.Map(args, func(arg string) word { return word{text: arg} }), nil)
	return s.Analysis
}
