package claims

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// addHistory adds what runs show of the resources that the catalog does not explain.
func (ix *Index) addHistory() {
	// Only the last value that a resource set is what it still asks for.
	latest := map[runs.Key]*runs.Series{}
	withoutValue := func(s *runs.Series) runs.Key {
		return runs.Key{Resource: s.Resource, Attribute: s.Attribute, Path: s.Path}
	}
	for _, s := range ix.series {
		latest[withoutValue(s)] = s
	}
	for _, s := range ix.series {
		_, isUnknown := ix.unknownExecs[s.Resource]
		declared := ix.catalog.Find(s.Resource)
		if latest[withoutValue(s)] != s || declared != nil && !isUnknown || ix.isUnplaced(s) {
			continue
		}
		a := ix.actorOf(s)
		switch {
		case s.Attribute == "" && declared == nil:
			ix.addEffects(a, effectsOfTitle(a.Title))
		case s.Attribute != "" && isSettable(s.Attribute, []string{s.To}) && ix.generatorOf(s) == nil:
			ix.add(claim{actor: a, attribute: s.Attribute, values: []string{s.To}, root: ix.pathOf(s)})
			ix.addNamedPath(ix.pathOf(s))
		}
	}
}

func (ix *Index) actorOf(s *runs.Series) *actor {
	a := &actor{Party: resourceParty(s.Resource, s.File, s.Line)}
	if r := ix.catalog.Find(s.Resource); r != nil {
		a.File, a.Line = r.File, r.Line
	} else if generator := ix.generatorOf(s); generator != nil {
		a.Party = generator.Party
	}
	a.seen = s
	return a
}

// generatorOf returns the recursive File whose work a run shows under the name of a file in its tree.
func (ix *Index) generatorOf(s *runs.Series) *actor {
	if s.Path != "" || s.Attribute == "" {
		return nil
	}
	for _, r := range ix.claimsOn(targetFile{ix.pathOf(s), machine.File}) {
		if r.isFile && len(r.file.Names) > 0 && r.attribute == s.Attribute {
			return r.actor
		}
	}
	return nil
}

// pathOf is the file that a change was made to. Runs give a File's title, which is all there is without a catalog.
func (ix *Index) pathOf(s *runs.Series) string {
	if r := ix.catalog.Find(s.Resource); r != nil && r.Type == "File" {
		return ix.links.resolve(r.Path(), r.Text("links") == "follow")
	}
	if ix.isUnplaced(s) {
		return s.Path
	}
	return ix.links.resolve(cmp.Or(ix.placed[s], s.Path, resourceParty(s.Resource, "", 0).Title), true)
}
