package repair

import (
	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// History visits the runs one at a time, oldest first, since each may have a great many steps.
// One that cannot be read is a finding, and does not hide the others.
func History(m *machine.Machine, visit func(journal.Record)) (findings finding.List, err error) {
	names, err := journal.Names(m)
	for _, name := range names {
		if record, err := journal.Read(m, name); err != nil {
			findings.Add(finding.Incomplete, "run "+string(name), err.Error(), finding.Manual(finding.Advice(err)))
		} else {
			visit(record)
		}
	}
	return findings, err
}

// runs returns those that can be read, oldest first, without their steps.
func runs(m *machine.Machine) (all []journal.Run, err error) {
	names, err := journal.Names(m)
	for _, name := range names {
		if run, err := journal.ReadRun(m, name); err == nil {
			all = append(all, run)
		}
	}
	return all, err
}
