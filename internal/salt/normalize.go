package salt

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
)

// Normalize rewrites key files in the text that every Salt accepts. If one of them
// cannot be read or parsed, none is changed.
func Normalize(m *machine.Machine, paths []string, mode keydir.Mode) (keydir.Repair, error) {
	var dirs []string
	pathsIn := map[string][]string{}
	for _, path := range paths {
		dir := lockDirOf(m, path)
		if pathsIn[dir] = append(pathsIn[dir], path); len(pathsIn[dir]) == 1 {
			dirs = append(dirs, dir)
		}
	}
	normalizeEach := func(mode keydir.Mode) (all keydir.Repair, err error) {
		for _, dir := range dirs {
			repair, err := edit(m, dir, mode, func(e editor) error { return e.normalize(dir, pathsIn[dir]...) })
			all.Changes, all.Findings = append(all.Changes, repair.Changes...), append(all.Findings, repair.Findings...)
			if err != nil {
				return all, err
			}
		}
		return all, nil
	}
	if len(dirs) > 1 && !mode.DryRun {
		if _, err := normalizeEach(keydir.Mode{DryRun: true, Journal: mode.Journal}); err != nil {
			return keydir.Repair{}, err
		}
	}
	all, err := normalizeEach(mode)
	if err != nil && (mode.DryRun || len(all.Changes) == 0) {
		return keydir.Repair{}, err
	}
	if err == nil && len(all.Changes) > 0 {
		all.Findings.Add(finding.Restart, "",
			"if you changed a minion's own key, restart that minion, because it reads its keys only when it starts. "+
				"A master needs no restart", nil)
	}
	return all, err
}

// lockDirOf is where the lock and the backup of a key file go. In a master's state directory
// every name is an id, so they go beside that directory.
func lockDirOf(m *machine.Machine, path string) string {
	dir := m.Dir(m.Abs(path))
	if slices.Contains(keystore.DirNames(), m.Base(dir)) {
		return m.Dir(dir)
	}
	return dir
}

func (e editor) normalize(beside string, paths ...string) error {
	replaced, err := e.Normalize(beside, paths...)
	for _, old := range replaced {
		e.warnOfTextChange(old)
	}
	return err
}
