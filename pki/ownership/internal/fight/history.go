package fight

import (
	"cmp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// addHistory adds what runs show of the resources that the catalog does not explain.
func (f *Field) addHistory() {
	// Only the last value that a resource set is still its wish.
	latest := map[runs.Key]*runs.Series{}
	place := func(s *runs.Series) runs.Key {
		return runs.Key{Resource: s.Resource, Attribute: s.Attribute, Path: s.Path}
	}
	for _, s := range f.series {
		latest[place(s)] = s
	}
	for _, s := range f.series {
		_, isDoubted := f.doubts[s.Resource]
		declared := f.catalog.Find(s.Resource)
		if latest[place(s)] != s || declared != nil && !isDoubted {
			continue
		}
		a := f.actorOf(s)
		switch {
		case s.Attribute == "" && declared == nil:
			f.addEffects(a, effectsOfTitle(titleOf(s.Resource)))
		case s.Attribute != "" && isSettable(s.Attribute, []string{s.To}) && f.generatorOf(s) == nil:
			f.add(claim{actor: a, attribute: s.Attribute, values: []string{s.To}, root: f.pathOf(s)})
			f.probe(f.pathOf(s))
		}
	}
}

func (f *Field) actorOf(s *runs.Series) *actor {
	a := newActor(s.Resource, s.File, s.Line)
	if r := f.catalog.Find(s.Resource); r != nil {
		a.File, a.Line = r.File, r.Line
	} else if generator := f.generatorOf(s); generator != nil {
		a.Party = generator.Party
	}
	a.seen = s
	return a
}

// generatorOf returns the recursive File whose work a run shows under the name of a file in its tree.
func (f *Field) generatorOf(s *runs.Series) *actor {
	if s.Path != "" || s.Attribute == "" {
		return nil
	}
	for _, r := range f.reaching(spot{f.pathOf(s), machine.File}) {
		if r.isFile && len(r.file.Names) > 0 && r.attribute == s.Attribute {
			return r.actor
		}
	}
	return nil
}

func titleOf(resource string) string {
	_, title, _ := strings.Cut(strings.TrimSuffix(resource, "]"), "[")
	return title
}

// pathOf is the file that a change was made to. Runs give a File's title, which is all there is without a catalog.
func (f *Field) pathOf(s *runs.Series) string {
	if r := f.catalog.Find(s.Resource); r != nil && r.Type == "File" {
		return f.links.resolve(r.Path(), r.Text("links") == "follow")
	}
	return f.links.resolve(cmp.Or(s.Path, titleOf(s.Resource)), true)
}

// effectsOfTitle reads the titles that Puppet Enterprise gives its Execs, and a title that is the command.
func effectsOfTitle(title string) []command.Effect {
	for prefix, program := range map[string]string{"Set user/group of ": "chown", "Set perms of ": "chmod"} {
		rest, isEnterprise := strings.CutPrefix(title, prefix)
		if path, value, ok := strings.Cut(rest, " contents to "); ok && isEnterprise {
			if program == "chmod" {
				return command.ReadArgs([]string{"find", path, "-type", "f", "-exec", program, value, "{}", ";"}, "", nil).Effects
			}
			return command.ReadArgs([]string{program, "-R", value, path}, "", nil).Effects
		}
	}
	return command.ReadLine(title, "", nil).Effects
}
