package repair

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// gate decides how much of what could be done is done. What it admits is then carried out.
type gate interface {
	// admitRepairs chooses among faults whose remedies need nothing.
	admitRepairs(finding.List) (finding.List, error)
	// mayRevive is asked of a service whose files the run has not changed.
	mayRevive(finding.Service) bool
	admitRestarts([]plan.Restart) ([]plan.Restart, error)
}

// attended is the gate of a run that somebody has asked for.
type attended struct{}

func (attended) admitRepairs(all finding.List) (finding.List, error)      { return all, nil }
func (attended) mayRevive(finding.Service) bool                           { return true }
func (attended) admitRestarts(all []plan.Restart) ([]plan.Restart, error) { return all, nil }

// attemptsLast is how long an attempt counts against the next.
const attemptsLast = 24 * time.Hour

// pauses are the times to wait after the first and the second attempt. After a third there is none until the first
// no longer counts.
var pauses = []time.Duration{30 * time.Second, 5 * time.Minute}

// cautious is the gate of an unattended run.
type cautious struct {
	m        *machine.Machine
	memory   *journal.Memory
	isDryRun bool
	// attempts are those of earlier runs, oldest first, and noted those of this one.
	attempts map[journal.Fault][]time.Time
	noted    map[journal.Fault]bool
	// young are the faults that have not been waited out.
	young map[journal.Fault]bool
	// undone has the run that was undone for each subject. It is nil until it is needed.
	undone map[string]journal.RunName
	held   map[journal.Fault]string
}

func newCautious(m *machine.Machine, memory *journal.Memory, isDryRun bool) *cautious {
	memory.Attempts = slices.DeleteFunc(memory.Attempts, func(a journal.Attempt) bool {
		return m.Now().Sub(a.Time).Abs() > attemptsLast // The clock may have been put back.
	})
	c := &cautious{
		m: m, memory: memory, isDryRun: isDryRun, attempts: map[journal.Fault][]time.Time{},
		noted: map[journal.Fault]bool{}, held: map[journal.Fault]string{},
	}
	for _, a := range memory.Attempts {
		c.attempts[a.Fault] = append(c.attempts[a.Fault], a.Time)
	}
	return c
}

func faultOf(f finding.Finding) journal.Fault { return journal.Fault{ID: f.ID, Subject: f.Subject} }

// restartFault stands for a service's need of a restart.
func restartFault(service string) journal.Fault {
	return journal.Fault{ID: finding.Restart, Subject: service}
}

// workOf is the same for the faults that one change cures.
func workOf(f finding.Finding) string { return cmp.Or(f.Remedy.Work, string(f.ID)+" "+f.Subject) }

// whyPause is empty if a fault may be dealt with again. verb is "repaired" or "restarted".
func (c *cautious) whyPause(fault journal.Fault, verb string) string {
	times := c.attempts[fault]
	if len(times) == 0 {
		return ""
	}
	last := times[len(times)-1]
	if len(times) > len(pauses) {
		return fmt.Sprintf("it was %s %s since %s, and that has not lasted. The timer will not try again before %s",
			verb, text.Count(len(times), "time"), text.Timestamp(times[0]), text.Timestamp(times[0].Add(attemptsLast)))
	}
	if pause := pauses[len(times)-1]; c.m.Now().Sub(last).Abs() < pause {
		return fmt.Sprintf("it was %s at %s, and that has not lasted. The timer will try again after %s",
			verb, text.Timestamp(last), text.Timestamp(last.Add(pause)))
	}
	return ""
}

// whyLeave is empty if a fault may be repaired.
func (c *cautious) whyLeave(f finding.Finding) (string, error) {
	if c.undone == nil {
		var err error
		if c.undone, err = undoneSubjects(c.m); err != nil {
			return "", err
		}
	}
	switch run := c.undone[f.Subject]; {
	case f.Remedy.IsNewIdentity:
		return "the repair would give this machine another identity", nil
	case run != "":
		return fmt.Sprintf("run %s changed that, and was undone", run), nil
	}
	return c.whyPause(faultOf(f), "repaired"), nil
}

// undoneSubjects returns what the runs that were undone had changed, unless a person has had it changed again since.
func undoneSubjects(m *machine.Machine) (map[string]journal.RunName, error) {
	undone := map[string]journal.RunName{}
	isUndone := func(run journal.Run) bool {
		return run.Status == journal.Undone || run.Status == journal.PartlyUndone
	}
	if all, err := runs(m); !slices.ContainsFunc(all, isUndone) {
		return undone, err
	}
	_, err := History(m, func(record journal.Record) { // No undo follows a run that cannot be read.
		var subjects []string
		for _, fault := range record.Repaired {
			subjects = append(subjects, fault.Subject)
		}
		for _, change := range plan.Changes(record.Steps) {
			subjects = append(subjects, change.Path)
		}
		for _, subject := range subjects {
			if isUndone(record.Run) {
				undone[subject] = record.Name
			} else if !record.IsUnattended {
				delete(undone, subject)
			}
		}
	})
	return undone, err
}

// permitted returns the faults that may be repaired, and remembers why the others may not.
func (c *cautious) permitted(all finding.List) (finding.List, error) {
	isLeft := map[string]bool{}
	for _, f := range all {
		if isLeft[workOf(f)] {
			continue
		}
		why, err := c.whyLeave(f)
		if err != nil {
			return nil, err
		}
		if why != "" {
			c.held[faultOf(f)] = why
		}
		isLeft[workOf(f)] = why != "" || c.young[faultOf(f)]
	}
	return slices.DeleteFunc(slices.Clone(all), func(f finding.Finding) bool { return isLeft[workOf(f)] }), nil
}

func (c *cautious) admitRepairs(all finding.List) (finding.List, error) {
	admitted, err := c.permitted(all)
	if err != nil {
		return nil, err
	}
	// One fault stands for all that the same change cures, since a tree may have a hundred thousand.
	var firsts []journal.Fault
	isSeen := map[string]bool{}
	for _, f := range admitted {
		if !isSeen[workOf(f)] {
			firsts, isSeen[workOf(f)] = append(firsts, faultOf(f)), true
		}
	}
	return admitted, c.note(firsts)
}

// mayRevive leaves a daemon that works, since whoever has changed its settings may not have finished.
func (c *cautious) mayRevive(s finding.Service) bool {
	return s.State == finding.Down && !c.young[restartFault(s.Name)]
}

func (c *cautious) admitRestarts(all []plan.Restart) (admitted []plan.Restart, err error) {
	var faults []journal.Fault
	for _, restart := range all {
		fault := restartFault(restart.Service)
		if why := c.whyPause(fault, "restarted"); why != "" {
			c.held[fault] = why
		} else {
			admitted, faults = append(admitted, restart), append(faults, fault)
		}
	}
	return admitted, c.note(faults)
}

// note stores attempts before they are made, so that a run which is killed still counts.
func (c *cautious) note(faults []journal.Fault) error {
	known := len(c.memory.Attempts)
	for _, fault := range faults {
		if !c.noted[fault] {
			c.noted[fault] = true
			c.memory.Attempts = append(c.memory.Attempts, journal.Attempt{Fault: fault, Time: c.m.Now().UTC()})
		}
	}
	if c.isDryRun || len(c.memory.Attempts) == known {
		return nil
	}
	return c.memory.Save(c.m)
}

// holds returns what has been left, in a fixed order.
func (c *cautious) holds() (holds []journal.Hold) {
	for fault, why := range c.held {
		holds = append(holds, journal.Hold{Fault: fault, Why: why})
	}
	slices.SortFunc(holds, func(a, b journal.Hold) int { return compareFaults(a.Fault, b.Fault) })
	return holds
}

func compareFaults(a, b journal.Fault) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Subject, b.Subject))
}
