package service

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// script is a shell that is followed up to the command which starts the daemon. Nothing is run. It knows what wrappers
// usually do, and fails on anything else that could change the daemon's arguments, variables or directory.
type script struct {
	*follower
	// start has the directory, and all the variables. The daemon gets only those that are exported.
	start      Start
	exported   map[string]bool
	exportsAll bool
	// parameters are $0, $1 and so on.
	parameters []string
	// daemon is set once the command is found.
	daemon *Start
	// expanded counts the bytes that variables have stood for.
	expanded int
}

// followShell takes the arguments of a shell: options, and then -c with a command, or a file.
func (f *follower) followShell(start Start, words []string) (Start, error) {
	options := ""
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		options += words[0][1:]
	}
	if unknown := strings.Trim(options, "-aceux"); unknown != "" || len(words) == 0 {
		return start, fmt.Errorf("nodetrust cannot tell what a shell with the options -%s starts", options)
	}
	s := script{
		follower: f, start: start.withOwnVariables(), exported: map[string]bool{}, parameters: words,
		exportsAll: strings.Contains(options, "a"),
	}
	for name := range start.variables {
		s.exported[name] = true
	}
	var err error
	name := words[0]
	if strings.Contains(options, "c") {
		name, s.parameters = "a shell command", words[1:]
		err = s.runText([]byte(words[0]))
	} else {
		err = s.runFile(words[0])
	}
	switch {
	case err != nil:
		return start, fmt.Errorf("it runs %s: %w", name, err)
	case s.daemon == nil:
		return start, fmt.Errorf("it runs %s, and %w", name, errNotTheDaemon)
	}
	return *s.daemon, nil
}

func (s *script) runFile(path string) error {
	path = s.m.From(s.start.Dir, path)
	data, err := s.m.ReadFile(path, limit.Key)
	if err != nil {
		return err
	}
	outer := s.start.Source
	defer func() { s.start.Source = outer }()
	s.start.Source = path
	return s.runText(data)
}

func (s *script) runText(text []byte) error {
	if err := s.step(); err != nil {
		return err
	}
	// The parser goes one call deeper for each bracket.
	const mostBrackets = 1000
	if bytes.Count(text, []byte("("))+bytes.Count(text, []byte("{")) > mostBrackets {
		return errors.New("it is too long to follow")
	}
	file, err := syntax.NewParser().Parse(bytes.NewReader(text), "")
	if err != nil {
		return err
	}
	return s.runAll(file.Stmts)
}

func (s *script) runAll(statements []*syntax.Stmt) error {
	for _, statement := range statements {
		if s.daemon != nil {
			break
		}
		if err := s.run(statement); err != nil {
			return err
		}
	}
	return nil
}

// cannotFollow does not quote the line, which may hold a secret.
func cannotFollow(node syntax.Node) error {
	return fmt.Errorf("nodetrust cannot tell what line %d does without running it", node.Pos().Line())
}

func (s *script) run(statement *syntax.Stmt) error {
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		return s.call(command)
	case *syntax.DeclClause:
		if command.Variant.Value == "export" {
			return s.assign(command.Args, true)
		}
	case *syntax.Block:
		return s.runAll(command.Stmts)
	case *syntax.BinaryCmd:
		return s.runPair(command)
	case *syntax.IfClause:
		for ; command != nil; command = command.Else {
			if len(command.Cond) == 0 {
				return s.runAll(command.Then)
			}
			holds, isKnown := s.test(command.Cond[0])
			if !isKnown || len(command.Cond) > 1 {
				return cannotFollow(command)
			} else if holds {
				return s.runAll(command.Then)
			}
		}
		return nil
	}
	return cannotFollow(statement)
}

// preparations are the commands that are taken to succeed where && or || follows them.
var preparations = []string{
	"cd", ".", "source", "set", "umask", "ulimit", "sleep", "echo", "mkdir", "install", "chown", "chmod", "rm", "touch",
}

func (s *script) runPair(pair *syntax.BinaryCmd) error {
	if pair.Op == syntax.Pipe || pair.Op == syntax.PipeAll {
		piped := *s // a shell of its own, whose variables are lost
		piped.start, piped.exported = s.start.withOwnVariables(), maps.Clone(s.exported)
		err := piped.run(pair.X)
		s.daemon = piped.daemon
		return err
	}
	holds, isTest := s.test(pair.X)
	if !isTest {
		if err := s.run(pair.X); err != nil || s.daemon != nil {
			return err
		}
		if holds = isPreparation(pair.X); !holds {
			return cannotFollow(pair)
		}
	}
	if holds == (pair.Op == syntax.AndStmt) {
		return s.run(pair.Y)
	}
	return nil
}

func isPreparation(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		return len(command.Args) == 0 || slices.Contains(preparations, command.Args[0].Lit())
	case *syntax.BinaryCmd:
		return isPreparation(command.X) && isPreparation(command.Y)
	case *syntax.DeclClause:
		return true
	}
	return false
}

// test answers the likes of [ -f FILE ] and [ -n "$NAME" ].
func (s *script) test(statement *syntax.Stmt) (holds, isKnown bool) {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall {
		return false, false
	}
	words, err := s.expand(call.Args)
	isBracketed := len(words) == 4 && words[0] == "[" && words[3] == "]"
	if err != nil || !isBracketed && (len(words) != 3 || words[0] != "test") {
		return false, false
	}
	switch operand := words[2]; words[1] {
	case "-n", "-z":
		holds = (operand == "") == (words[1] == "-z")
	case "-e", "-f", "-r", "-d":
		info, err := s.m.Stat(s.m.From(s.start.Dir, operand))
		if err != nil && !machine.IsAbsent(err) {
			return false, false
		}
		wanted, hasKind := map[string]machine.Kind{"-f": machine.File, "-d": machine.Directory}[words[1]]
		holds = err == nil && (!hasKind || info.Kind == wanted)
	default:
		return false, false
	}
	return holds != statement.Negated, true
}

func (s *script) assign(assignments []*syntax.Assign, exports bool) error {
	for _, assignment := range assignments {
		if assignment.Name == nil || assignment.Append || assignment.Array != nil || assignment.Index != nil {
			return cannotFollow(assignment)
		}
		name := assignment.Name.Value
		s.exported[name] = s.exported[name] || exports || s.exportsAll
		if assignment.Naked {
			continue
		}
		value, err := s.expandWhole(assignment.Value)
		if err != nil {
			return err
		}
		s.start.variables[name] = Variable{value, s.start.Source}
	}
	return nil
}

// unknownBuiltins change a shell in ways that are not followed.
var unknownBuiltins = []string{
	"eval", "read", "shift", "getopts", "pushd", "popd", "alias", "exit", "return", "command",
}

func (s *script) call(call *syntax.CallExpr) error {
	words, err := s.expand(call.Args)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return s.assign(call.Assigns, false)
	}
	switch name, arguments := words[0], words[1:]; {
	case name == "cd" && len(arguments) == 1:
		s.start.Dir = s.m.From(s.start.Dir, arguments[0])
	case (name == "." || name == "source") && len(arguments) == 1:
		return s.runFile(arguments[0])
	case name == "unset":
		for _, variable := range arguments {
			delete(s.start.variables, variable)
		}
	case name == "set" && len(arguments) > 0 && arguments[0] != "--" && strings.IndexAny(arguments[0], "-+") == 0:
		if strings.Contains(arguments[0], "a") || slices.Contains(arguments, "allexport") {
			s.exportsAll = arguments[0][0] == '-'
		}
	case name == "cd" || name == "set" || slices.Contains(unknownBuiltins, name):
		return cannotFollow(call)
	case name == "exec" && len(arguments) > 0:
		return s.runProgram(call, arguments)
	default:
		// Another program cannot change the shell that runs it.
		if err := s.runProgram(call, words); !errors.Is(err, errNotTheDaemon) {
			return err
		}
	}
	return nil
}

func (s *script) runProgram(call *syntax.CallExpr, words []string) error {
	child := *s
	child.start, child.exported = s.start.withOwnVariables(), maps.Clone(s.exported)
	if err := child.assign(call.Assigns, true); err != nil {
		return err
	}
	maps.DeleteFunc(child.start.variables, func(name string, _ Variable) bool { return !child.exported[name] })
	daemon, err := s.follow(child.start, words)
	if err == nil {
		s.daemon = &daemon
	}
	return err
}
