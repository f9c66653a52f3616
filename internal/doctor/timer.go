package doctor

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// recallTimer adds what repair --unattended last did, and returns a warning for each fault that it is leaving.
func (d *Diagnosis) recallTimer(m *machine.Machine, findings finding.List) finding.List {
	memory, err := journal.Remember(m)
	if err != nil {
		return finding.List{finding.New(finding.RepairHeld, journal.StateDir(m),
			"the timer can repair nothing, because it cannot read its memory: "+err.Error(), nil)}
	}
	d.Unattended = memory.Last
	return HeldFindings(m, memory.Held, *d, findings)
}

// Persists reports whether a look still shows a fault.
func Persists(fault journal.Fault, d Diagnosis, findings finding.List) bool {
	if fault.ID == finding.Restart {
		return slices.Contains(d.ServicesThat(finding.Down), fault.Subject)
	}
	return slices.ContainsFunc(findings, func(f finding.Finding) bool {
		return f.ID == fault.ID && f.Subject == fault.Subject
	})
}

// HeldFindings warns of the faults that the timer leaves, as far as they are still there.
func HeldFindings(m *machine.Machine, holds []journal.Hold, d Diagnosis, findings finding.List) (held finding.List) {
	for _, hold := range holds {
		if Persists(hold.Fault, d, findings) {
			held = append(held, HeldFinding(m, hold))
		}
	}
	return held
}

// HeldFinding is the warning for one such fault.
func HeldFinding(m *machine.Machine, hold journal.Hold) finding.Finding {
	what := fmt.Sprintf("repairing %s of %s", hold.ID, hold.Subject)
	if hold.ID == finding.Restart {
		what = "restarting " + hold.Subject
	}
	return finding.New(finding.RepairHeld, hold.Subject, "the timer is not "+what+", because "+hold.Why,
		finding.NeedsDecision.Remedy(finding.Do("if that reason no longer holds, repair it yourself").
			By(m.Nodetrust("repair").Switch("restart", true))))
}
