package command

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// term is a node of find's expression: an operator with its operands, a test or an action.
type term struct {
	name, argument string
	operands       []*term
	// command is that of -exec.
	command []word
}

type findParser struct {
	args               []word
	actions            []*term
	minDepth, maxDepth int
	depth              int
	broken             bool
}

// find reads the commands that find runs, and returns the paths that it prints.
func (s *scope) find(args []word) (printed []word) {
	follows := false
	for len(args) > 0 && slices.Contains([]string{"-H", "-L", "-P"}, args[0].text) {
		follows, args = args[0].text != "-P", args[1:]
	}
	end := slices.IndexFunc(args, func(w word) bool {
		return strings.HasPrefix(w.text, "-") || w.text == "(" || w.text == "!"
	})
	if end < 0 {
		end = len(args)
	}
	starts := args[:end]
	if len(starts) == 0 {
		starts = []word{{text: "."}}
	}
	p := &findParser{args: args[end:], maxDepth: math.MaxInt}
	expression := p.whole()
	if p.broken {
		s.markUnknown("the expression of its find is not understood", "find",
			slices.ContainsFunc(args, func(w word) bool { return mentionsSetter(w.text) }))
		return nil
	}
	for _, action := range p.actions {
		filter := Filter{expression: expression, action: action, minDepth: p.minDepth, maxDepth: p.maxDepth}
		if found := s.found(starts, filter, follows); action.command == nil {
			printed = append(printed, found...)
		} else {
			s.subshell().run(substitute(action.command, "{}", found), nil)
		}
	}
	return printed
}

func (s *scope) found(starts []word, filter Filter, follows bool) []word {
	var found []word
	for _, start := range starts {
		// An unknown start matters only if the files are changed, so it is not recorded yet.
		target, ok := (&scope{sharedState: &sharedState{}, cwd: s.cwd}).target(start, "find")
		if !ok || start.found != nil {
			found = append(found, word{text: start.text, unknown: start.unknown || start.found != nil})
			continue
		}
		own := filter
		if !start.isGlob {
			own.start = start.text
		}
		target.Recursive, target.Follows, target.Filter = true, target.Follows || follows, &own
		found = append(found, word{found: &target})
	}
	return found
}

func (p *findParser) whole() *term {
	expression := &term{name: "-true"}
	if len(p.args) > 0 {
		expression = p.alternatives()
	}
	p.broken = p.broken || len(p.args) > 0
	if len(p.actions) == 0 {
		p.actions = []*term{{name: "-print"}}
		return &term{name: "-a", operands: []*term{expression, p.actions[0]}}
	}
	return expression
}

func (p *findParser) nextIs(names ...string) bool {
	return len(p.args) > 0 && slices.Contains(names, p.args[0].text)
}

func (p *findParser) take() word {
	if len(p.args) == 0 {
		p.broken = true
		return word{}
	}
	next := p.args[0]
	p.args = p.args[1:]
	return next
}

func (p *findParser) alternatives() *term {
	either := &term{name: "-o", operands: []*term{p.conjunction()}}
	for p.nextIs("-o", "-or") {
		p.take()
		either.operands = append(either.operands, p.conjunction())
	}
	return either
}

func (p *findParser) conjunction() *term {
	both := &term{name: "-a", operands: []*term{p.primary()}}
	for len(p.args) > 0 && !p.broken && !p.nextIs("-o", "-or", ")") {
		if p.nextIs("-a", "-and") {
			p.take()
		}
		both.operands = append(both.operands, p.primary())
	}
	return both
}

// The tests and options that take no argument. All others take one.
var termsWithoutArgument = []string{
	"-true", "-false", "-prune", "-empty", "-nouser", "-nogroup", "-readable", "-writable", "-executable", "-quit",
	"-depth", "-xdev", "-mount", "-follow", "-noleaf", "-daystart", "-ignore_readdir_race", "-nowarn", "-delete", "-ls",
}

func (p *findParser) primary() *term {
	t := &term{name: p.take().text}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > limit.Nesting || t.name == "" || !strings.ContainsAny(t.name[:1], "-!("):
		p.broken = true
	case t.name == "!" || t.name == "-not":
		t.name, t.operands = "!", []*term{p.primary()}
	case t.name == "(":
		t = p.alternatives()
		p.broken = p.take().text != ")" || p.broken
	case t.name == "-exec" || t.name == "-execdir":
		for t.command = []word{}; !p.broken && !p.nextIs(";", "+"); {
			t.command = append(t.command, p.take())
		}
		p.take()
		p.actions = append(p.actions, t)
	case t.name == "-print" || t.name == "-print0":
		p.actions = append(p.actions, t)
	case !slices.Contains(termsWithoutArgument, t.name):
		p.argument(t)
	}
	return t
}

func (p *findParser) argument(t *term) {
	argument := p.take()
	t.argument = argument.text
	if depth := map[string]*int{"-mindepth": &p.minDepth, "-maxdepth": &p.maxDepth}[t.name]; depth != nil {
		n, err := strconv.Atoi(t.argument)
		*depth, p.broken, t.name = n, p.broken || err != nil, "-true"
	} else if argument.unknown {
		t.name = "-unknown"
	}
}
