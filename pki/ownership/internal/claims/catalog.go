package claims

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

// UnknownExec is an Exec whose command was not understood.
type UnknownExec struct {
	Party
	// Reason quotes nothing of a Sensitive command.
	Reason string
	// SetsSomething says that it does set an owner, group or mode, of which files or to what is unknown.
	SetsSomething bool
}

// UnknownExecs lists the Execs of the catalog that were not understood, by title.
func (ix *Index) UnknownExecs() []UnknownExec {
	execs := slices.Collect(maps.Values(ix.unknownExecs))
	slices.SortStableFunc(execs, func(a, b UnknownExec) int { return cmp.Compare(a.Resource, b.Resource) })
	return execs
}

func (ix *Index) addFile(r *catalog.Resource) {
	// With links => manage, which is the default, a File at a link owns the link.
	isLink := linkTarget(r) != ""
	path := ix.links.resolve(r.Path(), r.Text("links") == "follow")
	key := ix.m.PathKey(path)
	ix.managed[key] = true
	depth := 0
	if r.Is("recurse") || r.Text("recurse") == "inf" {
		depth = anyDepth
		if limit, err := strconv.Atoi(r.Text("recurselimit")); err == nil {
			depth = limit
		}
	}
	switch ensure := r.Text("ensure"); {
	case ensure == "absent" || ensure == "false" || r.Is("noop"):
		return
	case isLink && r.Text("links") != "follow":
		ix.kinds[key], depth = machine.Link, 0
	case ensure == "file" || ensure == "directory":
		ix.kinds[key] = machine.Kind(ensure)
	case depth > 0 && ix.links.kindOnDisk(path) == "":
		ix.kinds[key] = machine.Directory
	}
	a := &actor{Party: resourceParty(r.Ref(), r.File, r.Line)}
	for _, attribute := range attributes {
		if values := r.Parameters[string(attribute)].Items; isSettable(attribute, values) {
			ix.add(claim{
				actor:     a,
				attribute: attribute,
				values:    values,
				root:      path,
				depth:     depth,
				isFile:    true,
				ignore:    r.Parameters["ignore"].Items,
			})
			ix.addNamedPath(path)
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

func (ix *Index) addNamedPath(path string) {
	if n := len(ix.namedPaths); n == 0 || ix.namedPaths[n-1] != path {
		ix.namedPaths = append(ix.namedPaths, path)
	}
}

func (ix *Index) addExec(r *catalog.Resource) {
	a := &actor{Party: resourceParty(r.Ref(), r.File, r.Line)}
	a.runsOnce, a.onRefresh = r.Text("creates") != "", r.Is("refreshonly")
	a.isGuarded = r.Text("unless")+r.Text("onlyif") != ""
	analysis := ix.read(r)
	ix.addEffects(a, analysis.Effects)
	if analysis.UnknownReason == "" {
		return
	}
	isSensitive := r.Parameters["command"].IsSensitive || r.Parameters["environment"].IsSensitive ||
		len(r.Sensitive) > 0
	if analysis.UnknownProgram != "" && !isSensitive {
		analysis.UnknownReason += " (" + analysis.UnknownProgram + ")"
	}
	// An Exec that runs once, or only on a refresh, cannot cause a change on every run, whatever it sets.
	ix.unknownExecs[a.Resource] = UnknownExec{
		Party:         a.Party,
		Reason:        analysis.UnknownReason,
		SetsSomething: analysis.SetsSomething && !a.runsOnce && !a.onRefresh,
	}
}

func (ix *Index) read(exec *catalog.Resource) command.Analysis {
	line, cwd, environment := exec.Parameters["command"], exec.Text("cwd"), exec.Parameters["environment"].Items
	switch provider := exec.Text("provider"); {
	case line.IsOpaque:
		return command.Analysis{UnknownReason: "its command is worked out on the agent"}
	case ix.m.IsWindows() || provider != "" && provider != "posix" && provider != "shell":
		return command.Analysis{UnknownReason: "its command is not for a Unix shell"}
	case line.IsList:
		return command.ReadArgs(line.Items, cwd, environment)
	}
	return command.ReadLine(cmp.Or(exec.Text("command"), exec.Title), cwd, environment)
}

func (ix *Index) addEffects(a *actor, effects []command.Effect) {
	for _, e := range effects {
		c := claim{actor: a, attribute: e.Attribute, values: []string{e.Value}, isGlob: e.IsGlob, filter: e.Filter}
		if e.OfUser {
			c.values[0] = ix.names.loginGroup(e.Value)
		}
		if e.Recursive {
			c.depth = anyDepth
		}
		if !e.IsGlob {
			c.root = ix.links.resolve(e.Path, e.Follows)
			if e.StopsAtLink && c.root != ix.links.resolve(e.Path, false) {
				c.depth = 0
			}
			ix.add(c)
			ix.addNamedPath(c.root)
			continue
		}
		c.root = ix.links.resolvePattern(e.Path)
		ix.add(c)
		// What the pattern matches on the disk may lead elsewhere.
		paths, _ := ix.m.Glob(c.root) // the pattern itself stands for what cannot be listed
		for _, match := range paths {
			if c.root, c.isGlob = ix.links.resolve(match, e.Follows), false; c.root != match {
				ix.add(c)
				ix.addNamedPath(c.root)
			}
		}
	}
}
