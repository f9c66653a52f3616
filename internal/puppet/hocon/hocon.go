// Package hocon reads the format of Puppet Server's settings, as the Typesafe Config library does.
//
// No error quotes the file, since such files hold passwords.
package hocon

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Kind is the type of a value.
type Kind int

// The kinds.
const (
	// Absent is a setting that the file does not have.
	Absent Kind = iota
	Null
	// Scalar is a string, a number or a boolean.
	Scalar
	List
	Object
	// FromEnvironment is a value that depends on a variable of the program that reads the file.
	FromEnvironment
)

// Position is a line of a file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Value is a setting with its substitutions filled in.
type Value struct {
	Kind   Kind
	Text   string
	Items  []Value
	Fields map[string]Value
	Origin Position
	// IsBare marks a Scalar that is written without quotes.
	IsBare bool
}

// IsBoolean reports whether the value is true or false, and not a string with that text.
func (v Value) IsBoolean() bool { return v.IsBare && (v.Text == "true" || v.Text == "false") }

// Get returns the value at a path of names below an object.
func (v Value) Get(path ...string) Value {
	for _, name := range path {
		if v.Kind != FromEnvironment {
			v = v.Fields[name]
		}
	}
	return v
}

// SyntaxError is a fault that keeps the real library from loading a file.
type SyntaxError struct {
	Position
	Problem string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("%s: line %d: %s", e.File, e.Line, e.Problem)
}

// ErrNotFollowed is in the chain of the error for an include that only the running program can find.
var ErrNotFollowed = errors.New("it includes a URL, a resource or a file that nodetrust cannot follow")

// Include reads the file that the file at the path from names in an include.
// An error with fs.ErrNotExist in its chain means that there is no such file.
type Include func(from, name string) (path string, data []byte, err error)

// Parse returns the object that a file holds. Any error but a *SyntaxError leaves open whether the file is sound.
func Parse(path string, data []byte, include Include) (Value, error) {
	budget := &budget{file: path}
	root, err := (&parser{include: include, budget: budget}).document(path, data)
	if err != nil {
		return Value{}, err
	}
	return (&resolver{root: root, budget: budget}).value(root)
}

// budget bounds the work on one file, because includes and substitutions can double it at each step.
type budget struct {
	file         string
	depth, spent int
}

// mostWork is far beyond any real file. A value or an included file costs one unit, and so do 64 bytes of text.
const mostWork, bytesPerUnit = 500_000, 64

func (b *budget) spend(units int) error {
	if b.spent += units; b.spent > mostWork {
		return fmt.Errorf("%s, with its includes and substitutions, is %w of %d values",
			b.file, limit.ErrExceeded, mostWork)
	}
	return nil
}

// enter goes one level deeper. Each call is paired with one of leave.
func (b *budget) enter() error {
	if b.depth++; b.depth > limit.Nesting {
		return limit.TooDeep(b.file)
	}
	return b.spend(1)
}

func (b *budget) leave() { b.depth-- }
