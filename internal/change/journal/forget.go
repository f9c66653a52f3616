package journal

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Forget takes one tool's steps at or below some paths out of the journal, and removes each run that has no others.
// What cannot be read or trusted stays as it is, since no undo would follow it.
func Forget(m *machine.Machine, tool finding.Tool, paths []string, dryRun bool) (changes []plan.Change, err error) {
	if !dryRun {
		// A journal that has nothing to forget need not be writable.
		if changes, _ := Forget(m, tool, paths, true); len(changes) == 0 {
			return nil, nil
		}
		unlock, err := Lock(m)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	isBelow := func(file string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return m.Within(path, file) })
	}
	isForgotten := func(s plan.Transition) bool { return isBelow(s.Target.Path) }
	names, _ := Names(m)
	for _, name := range names {
		record, err := Read(m, name)
		if err != nil || !slices.ContainsFunc(record.Steps, isForgotten) {
			continue
		}
		record.Steps = slices.DeleteFunc(record.Steps, isForgotten)
		record.Repaired = slices.DeleteFunc(record.Repaired, func(f Fault) bool { return isBelow(f.Subject) })
		change := plan.Change{Action: plan.Remove, Path: m.Join(Dir(m), string(name)), Detail: "a repair of these keys"}
		if len(record.Steps) > 0 {
			change.Action, change.Detail = plan.Replace, "the same run, without its changes to these keys"
		}
		if !dryRun {
			if err := rewrite(m, record, tool); err != nil {
				return changes, err
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// rewrite stores a run that has lost the steps of a tool.
func rewrite(m *machine.Machine, record Record, tool finding.Tool) error {
	run, dir := record.Run, m.Join(Dir(m), string(record.Name))
	if len(record.Steps) == 0 {
		return removeTree(m, dir)
	}
	run.Repaired = slices.DeleteFunc(run.Repaired, func(f Fault) bool {
		return strings.HasPrefix(string(f.ID), string(tool)+".")
	})
	run.Restart = slices.DeleteFunc(run.Restart, func(r plan.Restart) bool {
		return strings.Contains(r.Service, string(tool))
	})
	run.Parts = 0
	run, err := writeSteps(m, run, partOf(record.Steps, record.Locks, nil))
	for number := run.Parts + 1; number <= record.Parts && err == nil; number++ {
		err = m.Remove(m.Join(dir, partFile(number)))
	}
	return err
}
