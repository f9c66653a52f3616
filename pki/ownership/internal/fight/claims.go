package fight

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// Doubt is an Exec whose command was not understood.
type Doubt struct {
	Party
	// Reason quotes nothing of a Sensitive command.
	Reason string
	// SetsSomething says that it does set an owner, group or mode, of which files or to what is unknown.
	SetsSomething bool
}

// Doubts lists the Execs of the catalog that were not understood, by title.
func (f *Field) Doubts() []Doubt {
	return slices.SortedFunc(maps.Values(f.doubts), func(a, b Doubt) int { return cmp.Compare(a.Resource, b.Resource) })
}

func newActor(resource, file string, line int) *actor {
	return &actor{Party: Party{Resource: resource, File: file, Line: line}}
}

func (f *Field) addCatalog() {
	for _, r := range f.catalog.Resources {
		switch {
		case r.Type == "File":
			f.addFile(r)
		case r.Type == "Exec" && !r.Is("noop"):
			f.addExec(r)
		}
	}
}

func (f *Field) addFile(r *catalog.Resource) {
	// With links => manage, which is the default, a File at a link owns the link.
	isLink := linkTarget(r) != ""
	path := f.links.resolve(r.Path(), r.Text("links") == "follow")
	key := f.m.PathKey(path)
	f.managed[key] = true
	depth := 0
	if r.Is("recurse") || r.Text("recurse") == "inf" {
		if limit, err := strconv.Atoi(r.Text("recurselimit")); err == nil {
			depth = limit
		} else {
			depth = anyDepth
		}
	}
	switch ensure := r.Text("ensure"); {
	case ensure == "absent" || ensure == "false" || r.Is("noop"):
		return
	case isLink && r.Text("links") != "follow":
		f.kinds[key], depth = machine.Link, 0
	case ensure == "file" || ensure == "directory":
		f.kinds[key] = machine.Kind(ensure)
	case depth > 0 && f.links.kindOnDisk(path) == "":
		f.kinds[key] = machine.Directory
	}
	a := newActor(r.Ref(), r.File, r.Line)
	for _, attribute := range attributes {
		if values := r.Parameters[string(attribute)].Items; isSettable(attribute, values) {
			f.add(claim{actor: a, attribute: attribute, values: values, root: path, depth: depth, isFile: true, ignore: r.Parameters["ignore"].Items})
			f.probe(path)
		}
	}
}

func isSettable(attribute Attribute, values []string) bool {
	if len(values) == 0 || attribute != Mode {
		return len(values) > 0
	}
	_, err := chmod.Parse(values[0])
	return err == nil
}

func (f *Field) probe(path string) {
	if n := len(f.probes); n == 0 || f.probes[n-1] != path {
		f.probes = append(f.probes, path)
	}
}

func (f *Field) addExec(r *catalog.Resource) {
	a := newActor(r.Ref(), r.File, r.Line)
	a.runsOnce, a.onRefresh = r.Text("creates") != "", r.Is("refreshonly")
	a.isGuarded = r.Text("unless")+r.Text("onlyif") != ""
	reading := f.read(r)
	f.addEffects(a, reading.Effects)
	if reading.Doubt == "" {
		return
	}
	isSensitive := r.Parameters["command"].IsSensitive || r.Parameters["environment"].IsSensitive || len(r.Sensitive) > 0
	if reading.Program != "" && !isSensitive {
		reading.Doubt += " (" + reading.Program + ")"
	}
	// What runs once or on a refresh is no party to a fight on every run, whatever it sets.
	f.doubts[a.Resource] = Doubt{Party: a.Party, Reason: reading.Doubt, SetsSomething: reading.SetsSomething && !a.runsOnce && !a.onRefresh}
}

func (f *Field) read(exec *catalog.Resource) command.Reading {
	line, cwd, environment := exec.Parameters["command"], exec.Text("cwd"), exec.Parameters["environment"].Items
	switch provider := exec.Text("provider"); {
	case line.IsOpaque:
		return command.Reading{Doubt: "its command is worked out on the agent"}
	case f.m.IsWindows() || provider != "" && provider != "posix" && provider != "shell":
		return command.Reading{Doubt: "its command is not for a Unix shell"}
	case line.IsList:
		return command.ReadArgs(line.Items, cwd, environment)
	}
	return command.ReadLine(cmp.Or(exec.Text("command"), exec.Title), cwd, environment)
}

func (f *Field) addEffects(a *actor, effects []command.Effect) {
	for _, e := range effects {
		c := claim{actor: a, attribute: e.Attribute, values: []string{e.Value}, isGlob: e.IsGlob, filter: e.Filter}
		if e.OfUser {
			c.values[0] = f.names.loginGroup(e.Value)
		}
		if e.Recursive {
			c.depth = anyDepth
		}
		if !e.IsGlob {
			c.root = f.links.resolve(e.Path, e.Follows)
			if e.StopsAtLink && c.root != f.links.resolve(e.Path, false) {
				c.depth = 0
			}
			f.add(c)
			f.probe(c.root)
			continue
		}
		c.root = f.links.resolvePattern(e.Path)
		f.add(c)
		// What the pattern matches on the disk may lead elsewhere.
		matches, _ := f.m.Glob(c.root) // the pattern itself stands for what cannot be listed
		for _, match := range matches {
			if c.root, c.isGlob = f.links.resolve(match, e.Follows), false; c.root != match {
				f.add(c)
				f.probe(c.root)
			}
		}
	}
}
