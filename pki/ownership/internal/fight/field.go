// Package fight finds the parties that set one file's owner, group or mode to different
// values: from what a catalog and Puppet's settings ask for, and from what runs did.
//
// Each party makes claims on a path, a pattern or a tree. The claims are indexed by where
// they start, so the work on one path depends on its depth and not on the size of the catalog.
package fight

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// Attribute is what is fought over.
type Attribute = command.Attribute

// The attributes.
const (
	Owner = command.Owner
	Group = command.Group
	Mode  = command.Mode
)

var attributes = []Attribute{Owner, Group, Mode}

// Party is one side of a fight.
type Party struct {
	// Resource is Type[title], Setting[name] for one of Puppet's settings, or empty for a party outside Puppet.
	Resource string
	Value    string
	File     string
	Line     int
}

// IsSetting reports whether the party is Puppet itself.
func (p Party) IsSetting() bool { return strings.HasPrefix(p.Resource, "Setting[") }

// IsExec reports whether the party is an Exec.
func (p Party) IsExec() bool { return strings.HasPrefix(p.Resource, "Exec[") }

// Describe names the party and where it is declared.
func (p Party) Describe() string {
	switch {
	case p.Resource == "":
		return "something else"
	case p.IsSetting():
		return "Puppet's own setting " + strings.TrimSuffix(strings.TrimPrefix(p.Resource, "Setting["), "]")
	case p.File != "":
		return fmt.Sprintf("%s (%s:%d)", p.Resource, p.File, p.Line)
	}
	return p.Resource
}

// actor is a resource that makes claims.
type actor struct {
	Party
	// An Exec with creates runs once, and one with refreshonly when it is refreshed. A guard may keep one from running.
	runsOnce, onRefresh, isGuarded bool
	// seen is set for an actor that is known from runs alone.
	seen *runs.Series
}

// claim is an actor's wish for one attribute of some files.
type claim struct {
	*actor
	attribute Attribute
	// values holds what it sets, and then any others that it would leave alone.
	values []string
	// root is without links. It is a pattern if isGlob.
	root   string
	isGlob bool
	// depth is how many levels below root it reaches.
	depth  int
	filter *command.Filter
	// isFile marks a File, which leaves alone what it ignores and what another File manages.
	isFile bool
	ignore []string
	// sequence orders the claims of one actor.
	sequence int
}

const anyDepth = math.MaxInt

// Field is all the claims on one machine. A nil Field has none.
type Field struct {
	m       *machine.Machine
	catalog *catalog.Catalog
	history *runs.History
	series  []*runs.Series
	names   *names
	links   *links

	// byRoot holds claims by their path, and byPrefix patterns by what comes before their first wildcard.
	byRoot, byPrefix map[string][]*claim
	claims           []*claim
	alike            map[string]int
	// managed holds the paths that have a File of their own, and kinds what a path is known to be.
	managed map[string]bool
	kinds   map[string]machine.Kind
	// probes are the paths that some party names.
	probes []string
	// doubts are the Execs that were not understood.
	doubts map[string]Doubt
}

// NewField gathers the claims of a catalog, of Puppet's settings and of past runs. Any of them may be absent.
// Settings after the first are other packagers' defaults, and count only if the catalog names their ssldir.
func NewField(m *machine.Machine, c *catalog.Catalog, history *runs.History, settings ...*puppetconf.Config) *Field {
	f := &Field{
		m: m, catalog: cmp.Or(c, &catalog.Catalog{}), history: cmp.Or(history, &runs.History{}),
		byRoot: map[string][]*claim{}, byPrefix: map[string][]*claim{}, alike: map[string]int{},
		managed: map[string]bool{}, kinds: map[string]machine.Kind{}, doubts: map[string]Doubt{},
	}
	f.names, f.links = newNames(m, f.catalog, f.history), newLinks(m, f.catalog)
	f.series = f.history.Series()
	f.addCatalog()
	for i, config := range settings {
		if config != nil && (i == 0 || f.namesSSLDir(config)) {
			f.addSettings(config)
		}
	}
	f.addHistory()
	return f
}

func (f *Field) add(c claim) {
	// More than a few parties that ask the same of the same files tell nothing new, and would cost their square.
	const enough = 8
	likeness := fmt.Sprint(c.root, c.isGlob, c.depth, c.attribute, c.values, c.filter.Key())
	if f.alike[likeness]++; f.alike[likeness] > enough {
		return
	}
	c.sequence = len(f.claims)
	f.claims = append(f.claims, &c)
	if key := f.m.PathKey(c.root); c.isGlob {
		prefix := key[:max(strings.IndexAny(key, "*?["), 0)]
		f.byPrefix[prefix] = append(f.byPrefix[prefix], &c)
	} else {
		f.byRoot[key] = append(f.byRoot[key], &c)
	}
}

// spot is one file that claims may reach.
type spot struct {
	path string
	kind machine.Kind
}

// reach is a claim that reaches a spot, and the way down from its root.
type reach struct {
	*claim
	file command.File
}

// reaching returns the claims that reach a spot, whatever its owner and mode, in the order in which they were made.
func (f *Field) reaching(at spot) []reach {
	var found []reach
	var names []string
	shadowed := false // by a File further down
	key := f.m.PathKey(at.path)
	patterns := f.patternsFor(key)
	for dir := key; ; dir = f.m.Dir(dir) {
		for _, c := range slices.Concat(f.byRoot[dir], patterns) {
			if len(names) > c.depth || c.isGlob && !f.matches(c.root, dir) || c.isFile && (shadowed || ignores(c.ignore, names)) {
				continue
			}
			r := reach{c, command.File{Start: dir, Names: names, Kind: at.kind}}
			if (c.attribute != Mode || at.kind != machine.Link) && c.filter.MaySelect(r.file) {
				found = append(found, r)
			}
		}
		if !f.m.IsAbs(dir) || f.m.Dir(dir) == dir {
			break
		}
		shadowed, names = shadowed || f.managed[dir], append([]string{f.m.Base(dir)}, names...)
	}
	slices.SortFunc(found, func(a, b reach) int { return a.sequence - b.sequence })
	return found
}

func (f *Field) patternsFor(key string) []*claim {
	var patterns []*claim
	for end := 0; end <= len(key) && len(f.byPrefix) > 0; end++ {
		patterns = append(patterns, f.byPrefix[key[:end]]...)
	}
	return patterns
}

// matches follows the shell: a wildcard stays within one name, and does not match a leading dot.
func (f *Field) matches(pattern, path string) bool {
	return slices.EqualFunc(f.m.Names(pattern), f.m.Names(path), func(pattern, name string) bool {
		return pattern == name || glob.Match(pattern, name) && (name[0] != '.' || pattern[0] == '.')
	})
}

func ignores(patterns, names []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return glob.Match(pattern, name) })
	})
}

// spotAt goes by the catalog, then by the disk, and then by a guess.
func (f *Field) spotAt(path string) spot {
	key := f.m.PathKey(path)
	if kind, known := f.kinds[key]; known {
		return spot{path, kind}
	}
	if kind := f.links.kindOnDisk(path); kind != "" {
		return spot{path, kind}
	}
	if !f.managed[key] && slices.ContainsFunc(f.byRoot[key], func(c *claim) bool { return c.depth > 0 }) {
		return spot{path, machine.Directory}
	}
	return spot{path, machine.File}
}

// Undoers lists the parties that would set an attribute of a file to something other than value.
func (f *Field) Undoers(path string, kind machine.Kind, attribute Attribute, value string) []Party {
	if f == nil || len(f.claims) == 0 {
		return nil
	}
	at := spot{path, kind}
	wish := stance{reaches: []reach{{claim: &claim{attribute: attribute, values: []string{value}}}}, at: at}
	var parties []Party
	for _, s := range stancesOn(attribute, at, f.reaching(at)) {
		if !s.runsOnce && !s.onRefresh && f.undoes(s, wish) != command.No {
			parties = append(parties, f.party(s))
		}
	}
	return parties
}
