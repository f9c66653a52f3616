// Package claims finds the parties that set one file's owner, group or mode to different
// values: from what a catalog and Puppet's settings ask for, and from what runs did.
//
// Each party makes claims on a path, a pattern or a tree. The claims are indexed by where
// they start, so the work on one path depends on its depth and not on the size of the catalog.
package claims

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// Attribute is what a claim sets.
type Attribute = command.Attribute

// The attributes.
const (
	Owner = command.Owner
	Group = command.Group
	Mode  = command.Mode
)

var attributes = []Attribute{Owner, Group, Mode}

// actor is a resource that makes claims.
type actor struct {
	Party
	// An Exec with creates runs once, and one with refreshonly when it is refreshed. A guard may keep one from running.
	runsOnce, onRefresh, isGuarded bool
	// seen is set for an actor that is known from runs alone.
	seen *runs.Series
}

// claim is the value that an actor gives to one attribute of some files.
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

// Index is all the claims on one machine. A nil Index has none.
type Index struct {
	m       *machine.Machine
	catalog *catalog.Catalog
	history *runs.History
	series  []*runs.Series
	names   *names
	links   *links

	// byRoot holds claims by their path, and byPrefix patterns by what comes before their first wildcard.
	byRoot, byPrefix map[string]*shelf
	claims           []*claim
	// duplicates counts the claims that ask the same of the same files.
	duplicates map[string]int
	// managed holds the paths that have a File of their own, and kinds what a path is known to be.
	managed map[string]bool
	kinds   map[string]machine.Kind
	// namedPaths are the paths that some party names.
	namedPaths []string
	// placed holds the whole path of each change that an Exec's output gave a relative one for.
	placed map[*runs.Series]string
	// unknownExecs are the Execs that were not understood.
	unknownExecs map[string]UnknownExec
	// comparisons counts how often a claim was held against a file or against another claim.
	comparisons int
}

// NewIndex gathers the claims of a catalog, of Puppet's settings and of past runs. Any of them may be absent.
// Settings after the first are other packagers' defaults, and count only if the catalog names their ssldir.
func NewIndex(m *machine.Machine, c *catalog.Catalog, history *runs.History, settings ...*puppetconf.Config) *Index {
	ix := &Index{
		m: m, catalog: cmp.Or(c, &catalog.Catalog{}), history: cmp.Or(history, &runs.History{}),
		byRoot: map[string]*shelf{}, byPrefix: map[string]*shelf{}, duplicates: map[string]int{},
		managed: map[string]bool{}, kinds: map[string]machine.Kind{}, unknownExecs: map[string]UnknownExec{},
		placed: map[*runs.Series]string{},
	}
	ix.names, ix.links = newNames(m, ix.catalog, ix.history), newLinks(m, ix.catalog)
	ix.series = ix.history.Series()
	for _, r := range ix.catalog.Resources {
		if r.Type == "File" {
			ix.addFile(r)
		} else if r.Type == "Exec" && !r.Is("noop") {
			ix.addExec(r)
		}
	}
	for i, config := range settings {
		if config != nil && (i == 0 || ix.namesSSLDir(config)) {
			ix.addSettings(config)
		}
	}
	ix.placeRelativePaths()
	ix.addHistory()
	return ix
}

func (ix *Index) add(c claim) {
	// Every pair of claims on a file is compared, so only the first few identical ones are kept.
	const enough = 8
	identity := fmt.Sprint(c.root, c.isGlob, c.depth, c.attribute, c.values, c.filter.Key(), c.runsOnce, c.onRefresh)
	if ix.duplicates[identity]++; ix.duplicates[identity] > enough {
		return
	}
	c.sequence = len(ix.claims)
	ix.claims = append(ix.claims, &c)
	shelves, key := ix.byRoot, ix.m.PathKey(c.root)
	if c.isGlob {
		shelves, key = ix.byPrefix, key[:max(strings.IndexAny(key, "*?["), 0)]
	}
	if shelves[key] == nil {
		shelves[key] = &shelf{}
	}
	shelves[key].add(&c)
}

// targetFile is one file that claims may apply to.
type targetFile struct {
	path string
	kind machine.Kind
}

// appliedClaim is a claim that applies to a file, with the way from the claim's root down to that file.
type appliedClaim struct {
	*claim
	file command.File
}

// claimsOn returns the claims that apply to a file, whatever its owner and mode, in the order in which they were made.
func (ix *Index) claimsOn(at targetFile) []appliedClaim {
	var found []appliedClaim
	var names []string
	shadowed := false // A File further down takes the file out of a recursive File's tree.
	key := ix.m.PathKey(at.path)
	patterns := ix.patternsFor(key)
	for dir := key; ; dir = ix.m.Dir(dir) {
		for _, c := range slices.Concat(ix.byRoot[dir].candidates(key, names), patterns) {
			ix.comparisons++
			if len(names) > c.depth || c.isGlob && !ix.matchesPattern(c.root, dir) ||
				c.isFile && (shadowed || ignores(c.ignore, names)) {
				continue
			}
			r := appliedClaim{c, command.File{Start: dir, Names: names, Kind: at.kind}}
			if (c.attribute != Mode || at.kind != machine.Link) && c.filter.MaySelect(r.file) {
				found = append(found, r)
			}
		}
		if !ix.m.IsAbs(dir) || ix.m.Dir(dir) == dir {
			break
		}
		shadowed, names = shadowed || ix.managed[dir], append([]string{ix.m.Base(dir)}, names...)
	}
	slices.SortStableFunc(found, func(a, b appliedClaim) int { return a.sequence - b.sequence })
	return found
}

func (ix *Index) patternsFor(key string) []*claim {
	var patterns []*claim
	for end := 0; end <= len(key) && len(ix.byPrefix) > 0; end++ {
		patterns = append(patterns, ix.byPrefix[key[:end]].candidates(key, nil)...)
	}
	return patterns
}

// matchesPattern follows the shell: a wildcard stays within one name, and does not match a leading dot.
func (ix *Index) matchesPattern(pattern, path string) bool {
	return slices.EqualFunc(ix.m.Names(pattern), ix.m.Names(path), func(pattern, name string) bool {
		return pattern == name || glob.Match(pattern, name) && (name[0] != '.' || pattern[0] == '.')
	})
}

func ignores(patterns, names []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return glob.Match(pattern, name) })
	})
}

// fileAt decides what kind of file a path is: from the catalog, then from the disk, and then by a guess.
func (ix *Index) fileAt(path string) targetFile {
	key := ix.m.PathKey(path)
	if kind, known := ix.kinds[key]; known {
		return targetFile{path, kind}
	}
	if kind := ix.links.kindOnDisk(path); kind != "" {
		return targetFile{path, kind}
	}
	if !ix.managed[key] && ix.byRoot[key] != nil && ix.byRoot[key].hasTree {
		return targetFile{path, machine.Directory}
	}
	return targetFile{path, machine.File}
}

// WouldUndo lists the parties that would set an attribute of a file to something other than value.
func (ix *Index) WouldUndo(path string, kind machine.Kind, attribute Attribute, value string) []Party {
	if ix == nil || len(ix.claims) == 0 {
		return nil
	}
	at := targetFile{path, kind}
	proposed := actorClaims{
		applied: []appliedClaim{{claim: &claim{attribute: attribute, values: []string{value}}}},
		at:      at,
	}
	var parties []Party
	for _, s := range groupByActor(attribute, at, ix.claimsOn(at)) {
		if !s.runsOnce && !s.onRefresh && ix.undoes(s, proposed) != truth.No {
			parties = append(parties, ix.party(s))
		}
	}
	return parties
}

// HasCatalog reports whether there is more to the claims than Puppet's own settings and past runs.
func (ix *Index) HasCatalog() bool { return ix != nil && len(ix.catalog.Resources) > 0 }
