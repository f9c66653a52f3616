package puppetservice

import (
	"regexp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
)

// deniedFile finds the file that a server was not allowed to use, in the words of Java or Ruby. Where it rewrites
// one, it names its temporary file, which has a number and "tmp" after the name.
var deniedFile = regexp.MustCompile(`(/[^\s:]+?)(?:\d{6,}tmp)?(?:: Operation not permitted| \(Permission denied\))|` +
	`(?:AccessDeniedException: |Permission denied (?:@ \w+ )?- )(/[^\s:]+?)(?:\d{6,}tmp)?(?:[\s:]|$)`)

// isAllowedSince reports whether the failure is about a file that has since been opened to the server's account.
// Whether it can also write those that it must is for the check of owners to say.
func (w Word) isAllowedSince(m *machine.Machine, user string) bool {
	match := deniedFile.FindStringSubmatch(w.Line)
	if match == nil {
		return false
	}
	path := match[1] + match[2]
	// Behind a closed directory the server is denied even a file that does not exist, such as environment.conf.
	if dir := m.Dir(path); !m.MayExist(path) && w.isProtectedAnew(m, dir) {
		path = dir
	}
	trail, err := m.Trace(path)
	if err != nil {
		return false
	}
	hasChanged := slices.ContainsFunc(append(trail.Searched, trail.Place), func(place machine.Place) bool {
		changed, err := m.ChangeTime(place.Path)
		return err == nil && changed.After(w.Time)
	})
	account, err := permission.Lookup(m, user)
	if err != nil || !hasChanged {
		return false
	}
	obstacles, err := account.Obstacles(m, trail.Path)
	return err == nil && len(obstacles) == 0
}

// isProtectedAnew reports whether a directory's owner or mode has been set since the failure, and not its entries.
func (w Word) isProtectedAnew(m *machine.Machine, dir string) bool {
	changed, _ := m.ChangeTime(dir) // It is zero for one that cannot be seen.
	written, _ := m.ModTime(dir)
	return changed.After(w.Time) && changed.After(written)
}
