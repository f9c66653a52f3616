package claims

import (
	"cmp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
)

// longestPath is PATH_MAX, which also bounds the depth of these calls.
const longestPath = 4096

// links resolves paths through the links that the catalog makes and those that are on the disk.
type links struct {
	m        *machine.Machine
	declared map[string]string
	resolved map[string]string
	onDisk   map[string]machine.Kind
}

func newLinks(m *machine.Machine, c *catalog.Catalog) *links {
	l := &links{m: m, declared: map[string]string{}, resolved: map[string]string{}, onDisk: map[string]machine.Kind{}}
	for _, r := range c.Resources {
		if target := linkTarget(r); target != "" {
			l.declared[m.PathKey(r.Path())] = target
		}
	}
	return l
}

// linkTarget is empty for anything but a File that makes a link.
func linkTarget(r *catalog.Resource) string {
	switch ensure := r.Text("ensure"); {
	case r.Type != "File":
	case ensure == "link" || ensure == "":
		return r.Text("target")
	case strings.Contains(ensure, "/"): // the old way to write a link
		return ensure
	}
	return ""
}

// resolve returns path without links, but for one in last place unless it is followed.
func (l *links) resolve(path string, follow bool) string {
	if !l.m.IsAbs(path) {
		return path // a title that is not a path, or a path of another system
	}
	path = l.m.Clean(path)
	if l.m.Dir(path) == path || len(path) > longestPath {
		return path
	}
	if known, ok := l.resolved[path]; ok && follow {
		return known
	}
	dir := l.resolve(l.m.Dir(path), true)
	own := l.m.Join(dir, l.m.Base(path))
	if !follow {
		return own
	}
	l.resolved[path] = own // where a loop of links ends
	if target := cmp.Or(l.declared[l.m.PathKey(path)], l.declared[l.m.PathKey(own)]); target != "" {
		l.resolved[path] = l.resolve(l.m.From(dir, target), true)
	} else if l.kindOnDisk(own) == machine.Link {
		if end, err := l.m.Resolve(own); err == nil {
			l.resolved[path] = l.resolve(end, true)
		}
	}
	return l.resolved[path]
}

// kindOnDisk is empty for a path that is absent, or that the caller may not look at.
func (l *links) kindOnDisk(path string) machine.Kind {
	kind, known := l.onDisk[path]
	if known || !l.m.IsAbs(path) {
		return kind
	}
	if dir := l.m.Dir(path); dir == path || len(path) <= longestPath && l.kindOnDisk(dir) != "" {
		info, _ := l.m.Lstat(path)
		kind = info.Kind
	}
	l.onDisk[path] = kind
	return kind
}

// resolvePattern resolves the directories that come before the first wildcard.
func (l *links) resolvePattern(pattern string) string {
	dir := strings.LastIndex(pattern[:max(strings.IndexAny(pattern, "*?["), 0)], "/")
	if dir <= 0 {
		return pattern
	}
	return l.m.Join(l.resolve(pattern[:dir], true), pattern[dir:])
}
