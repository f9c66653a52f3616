package command

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// scope is the state of one shell.
type scope struct {
	*sharedState
	cwd       string
	variables map[string][]word
}

// sharedState is shared by a shell and all that it starts.
type sharedState struct {
	Analysis
	steps, depth int
}

func newScope(cwd string, environment []string) *scope {
	s := &scope{sharedState: &sharedState{}, cwd: cwd, variables: map[string][]word{}}
	for _, setting := range environment {
		name, value, _ := strings.Cut(setting, "=")
		s.variables[name] = []word{{text: value}}
	}
	return s
}

func (s *scope) subshell() *scope {
	return &scope{sharedState: s.sharedState, cwd: s.cwd, variables: maps.Clone(s.variables)}
}

// markUnknown records why the command is not understood. The first reason is kept, unless a later
// one shows that the command does set an owner, group or mode.
func (s *scope) markUnknown(why, program string, setsSomething bool) {
	if s.UnknownReason == "" || setsSomething && !s.SetsSomething {
		s.UnknownReason, s.UnknownProgram, s.SetsSomething = why, program, setsSomething
	}
}

var mentionsSetter = regexp.MustCompile(`chown|chgrp|chmod`).MatchString

func (s *scope) line(line string) {
	const longest = 128 << 10 // Linux passes no longer argument to a shell
	if len(line) > longest {
		s.markUnknown("its command is too long to pass to a shell", "", mentionsSetter(line))
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		s.markUnknown("it does not parse as a shell command", "", mentionsSetter(line))
		return
	}
	s.block(file.Stmts, nil)
}

// enter bounds the work, which loops and nested shells multiply. The caller must leave.
func (s *scope) enter() bool {
	const mostSteps = 20_000
	s.steps, s.depth = s.steps+1, s.depth+1
	if s.steps+len(s.Effects) > mostSteps || s.depth > 10*limit.Nesting {
		s.markUnknown("it is too complex to follow", "", true)
		return false
	}
	return true
}

func (s *scope) leave() { s.depth-- }

// block returns the paths that its last statement prints, if they are known.
func (s *scope) block(statements []*syntax.Stmt, input []word) (output []word) {
	for _, statement := range statements {
		output = s.statement(statement, input)
	}
	return output
}

// statement takes every branch, since any of them may be the one that runs.
func (s *scope) statement(statement *syntax.Stmt, input []word) []word {
	defer s.leave()
	if !s.enter() {
		return nil
	}
	switch c := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(c.Args) == 0 {
			s.assign(c.Assigns)
		}
		return s.run(s.words(c.Args), input)
	case *syntax.BinaryCmd:
		if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
			return s.subshell().statement(c.Y, s.subshell().statement(c.X, input))
		}
		s.block([]*syntax.Stmt{c.X, c.Y}, input)
	case *syntax.Block:
		s.block(c.Stmts, input)
	case *syntax.Subshell:
		s.subshell().block(c.Stmts, input)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			s.block(slices.Concat(c.Cond, c.Then), input)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			s.block(item.Stmts, input)
		}
	case *syntax.WhileClause:
		s.block(slices.Concat(c.Cond, c.Do), input)
	case *syntax.ForClause:
		s.loop(c)
	case *syntax.DeclClause:
		s.assign(c.Args)
	case *syntax.TestClause, nil:
	default:
		var printed strings.Builder
		_ = syntax.NewPrinter().Print(&printed, statement) // a Builder does not fail
		s.markUnknown("it uses shell syntax that nodetrust does not follow", "", mentionsSetter(printed.String()))
	}
	return nil
}

func (s *scope) loop(c *syntax.ForClause) {
	each, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		s.block(c.Do, nil)
		return
	}
	for _, item := range s.words(each.Items) {
		s.variables[each.Name.Value] = []word{item}
		s.block(c.Do, nil)
	}
}

func (s *scope) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		switch {
		case a.Name == nil || a.Naked:
		case a.Value == nil || a.Append:
			delete(s.variables, a.Name.Value)
		default:
			s.variables[a.Name.Value] = s.expand(a.Value.Parts, true)
		}
	}
}
