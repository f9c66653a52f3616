package command

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
)

// File is what is known of a file below the start of a find.
type File struct {
	// Start is the path that find was given, and Names lead from there to the file.
	Start string
	Names []string
	Kind  machine.Kind
	// Has, unless nil, tells whether the file has an owner or a group.
	Has func(Attribute, string) truth.Value
	// Mode is nil if unknown.
	Mode *machine.Mode
}

// Filter is one action of a find, and the expression that leads to it.
type Filter struct {
	expression, action *term
	minDepth, maxDepth int
	// start is the path as it is written, which is what -path sees.
	start string
	// descendants says that the action is itself recursive.
	descendants bool
}

// Key is equal for two filters that select alike, as far as can be told without the files.
// It holds the command's own words, so it is not for showing.
func (f *Filter) Key() string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%q %d %d %t %s", f.start, f.minDepth, f.maxDepth, f.descendants, f.keyOf(f.expression))
}

// testsOfArgument are the tests whose argument File.passes looks at.
var testsOfArgument = []string{
	"-name", "-iname", "-path", "-wholename", "-type", "-user", "-uid", "-group", "-gid", "-perm",
}

func (f *Filter) keyOf(t *term) string {
	words := []string{t.name}
	if t == f.action {
		words = append(words, "here")
	} else if slices.Contains(testsOfArgument, t.name) {
		words = append(words, strconv.Quote(t.argument))
	}
	for _, operand := range t.operands {
		words = append(words, f.keyOf(operand))
	}
	return "(" + strings.Join(words, " ") + ")"
}

// Names returns the patterns of its -name tests, which tell what files it is meant for.
func (f *Filter) Names() []string {
	var names []string
	var collect func(*term)
	collect = func(t *term) {
		if (t.name == "-name" || t.name == "-iname") && !strings.Contains(t.argument, "/") {
			names = append(names, t.argument)
		}
		for _, operand := range t.operands {
			collect(operand)
		}
	}
	if f != nil {
		collect(f.expression)
	}
	return names
}

// MaySelect reports whether the action can reach the file. A nil Filter selects all.
func (f *Filter) MaySelect(file File) bool {
	if f == nil {
		return true
	}
	if f.start != "" {
		file.Start = f.start
	}
	for depth := 0; depth <= min(len(file.Names), f.maxDepth); depth++ {
		v, isLast := visit{action: f.action, file: file}, depth == len(file.Names)
		if !isLast {
			v.file = File{Start: file.Start, Names: file.Names[:depth], Kind: machine.Directory}
		}
		if depth >= f.minDepth {
			v.evaluate(f.expression, truth.Yes)
		}
		if v.reached != truth.No && (isLast || f.descendants) {
			return true
		}
		if v.pruned == truth.Yes {
			break
		}
	}
	return false
}

// visit is the evaluation of an expression on one file.
type visit struct {
	action          *term
	file            File
	reached, pruned truth.Value
}

// evaluate returns t's truth, given how sure it is that find gets as far as t.
func (v *visit) evaluate(t *term, isReached truth.Value) truth.Value {
	if t == v.action {
		v.reached = isReached
	}
	switch t.name {
	case "!":
		return v.evaluate(t.operands[0], isReached).Not()
	case "-a":
		all := truth.Yes
		for _, operand := range t.operands {
			all = all.And(v.evaluate(operand, isReached.And(all)))
		}
		return all
	case "-o":
		some := truth.No
		for _, operand := range t.operands {
			some = some.Or(v.evaluate(operand, isReached.And(some.Not())))
		}
		return some
	case "-prune":
		v.pruned = v.pruned.Or(isReached)
		return truth.Yes
	}
	return v.file.passes(t)
}

// path is as find prints it.
func (f File) path() string {
	return strings.Join(append([]string{strings.TrimSuffix(f.Start, "/")}, f.Names...), "/")
}

func (f File) passes(t *term) truth.Value {
	switch t.name {
	case "-true", "-print", "-print0", "-depth", "-xdev", "-mount":
		return truth.Yes
	case "-false":
		return truth.No
	case "-name":
		return truth.Of(glob.Match(t.argument, path.Base(f.path())))
	case "-iname":
		return truth.Of(glob.Match(strings.ToLower(t.argument), strings.ToLower(path.Base(f.path()))))
	case "-path", "-wholename":
		return truth.Of(glob.Match(t.argument, f.path()))
	case "-type":
		letter := map[machine.Kind]string{machine.File: "f", machine.Directory: "d", machine.Link: "l"}[f.Kind]
		return truth.Of(slices.Contains(strings.Split(t.argument, ","), letter))
	case "-user", "-uid":
		return f.has(Owner, t.argument)
	case "-group", "-gid":
		return f.has(Group, t.argument)
	case "-perm":
		return f.hasPermissions(t.argument)
	}
	return truth.Maybe
}

func (f File) has(attribute Attribute, value string) truth.Value {
	if f.Has == nil || strings.IndexAny(value, "+-") == 0 {
		return truth.Maybe
	}
	return f.Has(attribute, value)
}

func (f File) hasPermissions(argument string) truth.Value {
	spec, err := chmod.Parse(strings.TrimLeft(argument, "-/+"))
	if err != nil || f.Mode == nil {
		return truth.Maybe
	}
	switch bits := spec.Apply(0, f.Kind == machine.Directory); argument[0] {
	case '-':
		return truth.Of(*f.Mode&bits == bits)
	case '/', '+':
		return truth.Of(*f.Mode&bits != 0 || bits == 0)
	default:
		return truth.Of(*f.Mode == bits)
	}
}
