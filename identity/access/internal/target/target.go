// Package target matches Salt's target expressions as a master does: against its own keys
// and its own cache, oddities included.
package target

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Type is a kind of target, by Salt's name for it.
type Type string

// The types.
const (
	Glob                Type = "glob"
	List                Type = "list"
	PCRE                Type = "pcre"
	Grain               Type = "grain"
	GrainPCRE           Type = "grain_pcre"
	Pillar              Type = "pillar"
	PillarPCRE          Type = "pillar_pcre"
	PillarExact         Type = "pillar_exact"
	IPCIDR              Type = "ipcidr"
	Compound            Type = "compound"
	CompoundPillarExact Type = "compound_pillar_exact"
	Nodegroup           Type = "nodegroup"
	Range               Type = "range"
)

// Types lists them.
func Types() []Type {
	return []Type{
		Glob, List, PCRE, Grain, GrainPCRE, Pillar, PillarPCRE, PillarExact, IPCIDR, Compound,
		CompoundPillarExact, Nodegroup, Range,
	}
}

// DefaultDelimiter parts the steps of a path into grains or pillar.
const DefaultDelimiter = ":"

// Spec is a target as a job or a rule gives it.
type Spec struct {
	Type Type
	// Words is the expression. Several words are a list of ids, or a compound expression that is already split.
	Words     []string
	Delimiter string
	// Nodegroups, unless nil, are used in place of the Matcher's.
	Nodegroups *python.Value
	// ClientNodegroups are those of the salt command that the target is typed into. They are nil for a rule's target.
	ClientNodegroups *python.Value
}

// Dialect is where Salt's releases differ in matching. The zero value is 3006.0's.
type Dialect struct {
	// NeedsData makes a minion without cached data fail a grain or pillar test. It still passes an address test.
	NeedsData bool
	// PatternsMatchKeys lets globs and regexes match the keys of a mapping.
	PatternsMatchKeys bool
	// SplitsGlobs makes a glob with commas a list of globs.
	SplitsGlobs bool
	// FailsOnEmptyID makes a list with a spare comma match nobody.
	FailsOnEmptyID bool
	// HasResources adds T@ for a resource, and M@ for a glob on the minion that manages it.
	HasResources bool
	// CompoundNeedsCache makes a compound expression match nobody under minion_data_cache: False, and not everybody.
	CompoundNeedsCache bool
}

// Matcher is a master's way of matching.
type Matcher struct {
	Cache *miniondata.Cache
	// Nodegroups is a Dict.
	Nodegroups python.Value
	Dialect
	// HasRangeServer means that range targets may work, on a server that cannot be asked.
	HasRangeServer bool
	Regexes        *python.Regexes
}

// Expression is a compiled target.
type Expression struct {
	// Malformed, unless empty, says why Salt gives up and matches nobody.
	Malformed string
	// IsNeverSent is set when it is the salt command that gives up, so that no master sees the job.
	IsNeverSent bool
	// NeedsCache is set when it is Malformed only because minion_data_cache is False.
	NeedsCache bool
	// Pitfalls name the parts that do not mean what they seem to.
	Pitfalls []string
	// IgnoresText is set when minion_data_cache: False makes it match every key.
	IgnoresText bool
	// UnknownIDs are the ids in its lists that have no key.
	UnknownIDs []string

	root  *node
	tests []*node
}

// malformedError is why Salt gives up on an expression. Any other error is nodetrust's own.
type malformedError string

func (e malformedError) Error() string { return string(e) }

func malformed(format string, args ...any) error { return malformedError(fmt.Sprintf(format, args...)) }

func (m *Matcher) compile(spec Spec) (*Expression, error) {
	c := compiler{Matcher: m, Expression: &Expression{}}
	var err error
	if spec.ClientNodegroups != nil {
		c.nodegroups = *spec.ClientNodegroups
		spec, err = c.asSent(spec)
		c.IsNeverSent = err != nil
	}
	if err == nil {
		c.nodegroups = *cmp.Or(spec.Nodegroups, &m.Nodegroups)
		c.root, err = c.parse(spec)
	}
	if reason, ok := errors.AsType[malformedError](err); ok {
		c.Malformed, c.root, c.tests, c.UnknownIDs, err = string(reason), nobody(), nil, nil, nil
	}
	return c.Expression, err
}

type compiler struct {
	*Matcher
	*Expression
	nodegroups    python.Value
	exactPillar   bool
	words         []string // These are the words of a compound expression that are still to be read.
	expandedWords int
}

func (c *compiler) notePitfall(format string, args ...any) {
	c.Pitfalls = append(c.Pitfalls, fmt.Sprintf(format, args...))
}

func (c *compiler) parse(spec Spec) (*node, error) {
	expression := strings.Join(spec.Words, " ")
	switch spec.Type {
	case Compound, CompoundPillarExact:
		c.exactPillar = spec.Type == CompoundPillarExact
		if len(spec.Words) == 1 {
			return c.compound(python.Fields(expression))
		}
		return c.compound(spec.Words)
	case Nodegroup:
		return c.compound([]string{"N@" + expression})
	case List:
		if c.FailsOnEmptyID && len(spec.Words) > 1 && slices.Contains(spec.Words, "") {
			return nil,
				malformed("the list has an empty id, which makes this version of Salt fail. Remove the extra comma")
		}
		if len(spec.Words) != 1 {
			return c.list(spec.Words), nil
		}
	}
	return c.term(spec.Type, expression, spec.Delimiter)
}

func (c *compiler) term(kind Type, pattern, delimiter string) (*node, error) {
	switch kind {
	case Glob:
		return c.glob(pattern), nil
	case List:
		return c.list(strings.Split(pattern, ",")), nil
	case PCRE:
		if err := c.Regexes.Check(pattern); err != nil {
			return nil, malformed("%s is not a valid regex (%v)", pattern, err)
		}
		return byID(func(id string) bool { return c.Regexes.Match(pattern, id) }), nil
	case Grain, GrainPCRE, Pillar, PillarPCRE, PillarExact, IPCIDR:
		return c.dataTerm(kind, pattern, delimiter), nil
	case Range:
		if c.HasRangeServer {
			return nil, errors.New("a range target is resolved by the range server, which cannot be asked offline")
		}
		return nil, malformed("a range target needs a range_server, and this master sets none")
	}
	return nil, malformed("Salt has no target type %q, only %s", kind,
		strings.Join(lists.Convert[string](Types()), ", "))
}

func (c *compiler) glob(pattern string) *node {
	_, _, _, hasPrefix := cutPrefix(pattern)
	switch {
	case hasPrefix:
		c.notePitfall("%s is read as a glob on the minion id. Its prefix works only in a compound target", pattern)
	case c.SplitsGlobs && strings.Contains(pattern, "{") && strings.Contains(pattern, ","):
		c.notePitfall("%s is split into globs at each comma, and its braces are ordinary characters", pattern)
	case !c.SplitsGlobs && strings.Contains(pattern, ",") && !strings.Contains(pattern, "["):
		c.notePitfall("%s is read as one glob, in which commas and braces are ordinary characters", pattern)
	case strings.HasPrefix(pattern, "(") || strings.HasSuffix(pattern, ")") && !strings.Contains(pattern, "("):
		c.notePitfall("%s is read as a glob, because a parenthesis needs a space on each side", pattern)
	case strings.Index(pattern, "@") == 1:
		c.notePitfall("%s is read as a glob, because the prefixes are %s, with a pattern after them", pattern,
			text.Join(strings.Fields("G@ P@ I@ J@ L@ S@ E@ N@")))
	}
	patterns := []string{pattern}
	if c.SplitsGlobs {
		patterns = strings.Split(pattern, ",")
	}
	return byID(func(id string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return glob.Match(pattern, id) })
	})
}

func (c *compiler) list(ids []string) *node {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		if id != "" && !wanted[id] && !c.Cache.Lists(id) {
			c.UnknownIDs = append(c.UnknownIDs, id)
		}
		wanted[id] = true
	}
	return byID(func(id string) bool { return wanted[id] })
}

func (c *compiler) dataTerm(kind Type, pattern, delimiter string) *node {
	n := &node{op: opData, slot: len(c.tests), bank: miniondata.Grains, byAddress: kind == IPCIDR}
	n.withoutData = truth.Of(n.byAddress || !c.NeedsData)
	switch {
	case c.Cache.IsOff:
		c.IgnoresText = true
		return &node{op: opKey, byAddress: n.byAddress}
	case kind == IPCIDR:
		test, key, ok := addressTest(pattern)
		if !ok {
			c.notePitfall("%s is neither an address nor a network (whose host bits must be zero), so it matches nobody",
				pattern)
			return nobody()
		}
		n.test, n.keys = test, []string{key}
	default:
		if kind != Grain && kind != GrainPCRE {
			n.bank = miniondata.Pillar
		}
		n.test, n.keys = c.pathTest(kind, pattern, delimiter)
	}
	c.tests = append(c.tests, n)
	return n
}
