package commands

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// changes prints a line for each change, and one for all the backups.
// After a failure it prints each backup too, since someone may have to finish the work by hand.
func (p *printer) changes(changes []plan.Change) {
	if len(changes) == 0 && p.ok {
		p.line("nothing to do")
	}
	if p.isCutShort {
		p.eachChange(changes)
		return
	}
	p.eachChange(withoutBackups(changes))
	var made, removed []string
	for _, change := range changes {
		if change.Action == plan.BackUp {
			made = append(made, change.Path)
		} else if isBackupRemoval(change) {
			removed = append(removed, change.Path)
		}
	}
	if len(made) > 0 {
		p.line("%sback up to %s", p.would(), whereBackupsAre(made))
	}
	if len(removed) == 1 {
		p.line("%sremove %s", p.would(), removed[0])
	} else if len(removed) > 1 {
		p.line("%sremove %d backups from %s", p.would(), len(removed), whereBackupsAre(removed))
	}
}

func (p *printer) would() string {
	if p.dryRun {
		return "would "
	}
	return ""
}

func (p *printer) eachChange(changes []plan.Change) {
	counts, hidden := map[plan.Action]int{}, 0
	for _, change := range changes {
		if counts[change.Action]++; counts[change.Action] > mostOfOneKind {
			hidden++
			continue
		}
		detail := ""
		if change.Detail != "" {
			detail = " (" + change.Detail + ")"
		}
		p.line("%s%s %s%s", p.would(), strings.ReplaceAll(string(change.Action), "-", " "), change.Path, detail)
	}
	if hidden > 0 {
		p.line("... and %s of the same kinds. Add --json to see them all.", text.Count(hidden, "more change"))
	}
}

// withoutBackups leaves out the coming and going of backups, and of their directories if anything else changes.
func withoutBackups(changes []plan.Change) []plan.Change {
	isOfDirectory := func(c plan.Change) bool {
		return strings.HasSuffix(c.Path, plan.BackupDir) && (c.Action == plan.MakeDir || c.Action == plan.Remove)
	}
	rest := slices.DeleteFunc(slices.Clone(changes), isOfDirectory)
	if len(rest) == 0 {
		return changes
	}
	return slices.DeleteFunc(rest, func(c plan.Change) bool { return c.Action == plan.BackUp || isBackupRemoval(c) })
}

// isBackupRemoval reports whether a change removes a backup, from a disk or a vault.
func isBackupRemoval(c plan.Change) bool {
	return c.Action == plan.Remove && strings.HasSuffix(strings.TrimRight(backupPlace(c.Path), `/\:*`), plan.BackupDir)
}

// whereBackupsAre names a single backup, or else the places of all.
func whereBackupsAre(paths []string) string {
	if len(paths) == 1 {
		return paths[0]
	}
	return text.Join(slices.Compact(slices.Sorted(slices.Values(lists.Map(paths, backupPlace)))))
}

// backupPlace is the directory of a backup, or the pattern of the names of those in a vault.
func backupPlace(path string) string {
	if strings.HasPrefix(path, plan.VaultBackupPrefix) {
		return plan.VaultBackupPrefix + "*"
	}
	return path[:strings.LastIndexAny(path, `/\`)+1]
}
