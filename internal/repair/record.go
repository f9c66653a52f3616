package repair

import (
	"errors"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Record makes a run of the history out of a single-purpose change, so that Undo can take it back.
// The history lists it under id.
func Record(
	m *machine.Machine, id finding.ID, change func(*machine.Machine) (keydir.Repair, error),
) (keydir.Repair, error) {
	var r repairer
	r.m, r.journal = journal.Attach(m)
	done, err := change(r.m)
	if err == nil {
		r.noteRepaired(finding.Finding{ID: id, Subject: done.Dir})
	}
	for _, f := range done.Findings {
		r.noteRestart(f)
	}
	return done, errors.Join(err, r.journal.Close())
}
