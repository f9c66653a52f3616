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
	all, err := normalizeEach(m, paths, keydir.Mode{DryRun: true, Journal: mode.Journal})
	if err != nil {
		return keydir.Repair{}, err
	}
	if !mode.DryRun {
		all, err = normalizeEach(m.ForManyWrites(), paths, mode)
	}
	if err == nil && len(all.Changes) > 0 {
		all.Findings.Add(finding.Restart, "",
			"if you changed a minion's own key, restart that minion, because it reads its keys only when it starts. "+
				"A master needs no restart", nil)
	}
	return all, err
}

func normalizeEach(m *machine.Machine, paths []string, mode keydir.Mode) (keydir.Repair, error) {
	var all keydir.Repair
	progress := "keys normalized"
	if mode.DryRun {
		progress = "reading keys"
	}
	for done, path := range paths {
		m.Report(progress, done)
		dir := lockDirOf(m, path)
		repair, err := edit(m, dir, mode, func(e editor) error { return e.normalize(path, dir) })
		all.Changes, all.Findings = append(all.Changes, repair.Changes...), append(all.Findings, repair.Findings...)
		if err != nil {
			return all, err
		}
	}
	return all, nil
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

func (e editor) normalize(path, beside string) error {
	old, err := e.Normalize(path, beside)
	e.warnOfTextChange(old)
	return err
}
