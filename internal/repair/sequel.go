package repair

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// SequelWord is the first argument of the process that finishes a repair which a service's own job has made.
const SequelWord = "__finish-repair"

// longestJob bounds the wait for the job. A minion without multiprocessing runs its jobs in a process that never ends.
const longestJob = time.Hour

// sequel is what that process is told. It names no command: those come from the journal, and from its own look.
type sequel struct {
	Job int
	// Recorded is the run's name in the history. HasChanges says that it can be undone.
	Recorded                 journal.RunName
	HasChanges, IsUnattended bool
	IsAgreed, IsUnprompted   bool
	Worked, Services, Checks []string
	Asked                    inquiry.Asked
	SaltVersion              string
	Timeout, Wait            time.Duration
}

// leaveToSequel hands the restarts and the proof to another process, if one of the services is running nodetrust.
// Otherwise it returns the restarts that can be made at once.
func (f *finisher) leaveToSequel(ctx context.Context, restarts []plan.Restart) (now []plan.Restart, isLeft bool) {
	names := lists.Map(restarts, func(r plan.Restart) string { return r.Service })
	for _, restart := range restarts {
		job, err := service.JobOf(restart.Service)
		if err != nil {
			err = fmt.Errorf("could not tell whether it is running nodetrust: %w", err)
		} else if job != 0 {
			err = f.startSequel(ctx, job, names)
		}
		switch {
		case err != nil:
			f.noteFailedRestart(restart, err)
		case job == 0:
			now = append(now, restart)
		default:
			for _, name := range names {
				f.dropRestartAdvice(name)
				f.remarks.Add(finding.Restart, name, name+" will be restarted and checked when the job that is "+
					"running nodetrust has ended. `nodetrust history` will then show the outcome", nil)
			}
			f.Restarted = names
			return nil, true
		}
	}
	return now, false
}

func (f *finisher) startSequel(ctx context.Context, job int, services []string) (err error) {
	o := f.options
	pending := journal.Run{Name: f.Run, Command: "repair", Outcome: journal.Pending, IsUnattended: o.IsUnattended}
	if f.Recorded, err = journal.Conclude(f.m, pending); err != nil {
		return err
	}
	told, err := json.Marshal(sequel{
		Job: job, Recorded: f.Recorded, HasChanges: f.Run != "", IsUnattended: o.IsUnattended, IsAgreed: f.isAgreed,
		Worked: f.worked, Services: services,
		Checks: lists.Map(o.Checks, func(c doctor.Check) string { return string(c.Name) }),
		Asked:  o.Asked, IsUnprompted: o.IsUnprompted, SaltVersion: o.SaltVersion, Timeout: o.Timeout, Wait: o.Wait,
	})
	if err == nil { // systemd would take some characters of the JSON for its own.
		err = startApart(ctx, f.m, SequelWord, base64.RawURLEncoding.EncodeToString(told))
	}
	if f.Result = journal.Unknown; err == nil {
		f.Result = journal.Pending
	}
	return err
}

// RunSequel is the whole life of the process that leaveToSequel starts.
func RunSequel(ctx context.Context, m *machine.Machine, encoded string) error {
	var s sequel
	told, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(told, &s)
	}
	if err != nil || s.Job < 1 {
		return errors.New("only repair --restart starts this command")
	}
	for deadline := time.Now().Add(longestJob); isAlive(s.Job); time.Sleep(time.Second / 4) {
		if time.Now().After(deadline) {
			_, err := journal.Conclude(m, journal.Run{
				Name: s.Recorded, Outcome: journal.Unknown, IsUnattended: s.IsUnattended,
				Verdict: "The job did not end within an hour, so nothing was restarted.",
			})
			return err
		}
	}
	run, err := journal.ReadRun(m, s.Recorded)
	if err != nil {
		return err
	}
	f := finisher{m: m, worked: s.Worked, isAgreed: s.IsAgreed, options: s.options()}
	f.Recorded, f.Restart = s.Recorded, run.Restart
	if s.HasChanges {
		f.Run = s.Recorded
	}
	// The job may have changed anything since, so what speaks against a restart is weighed again.
	last, err := examine(ctx, m, f.options.Options)
	if err != nil {
		return err
	}
	f.Result = journal.Unknown
	_, err = f.finish(ctx, last)
	return err
}

func (s sequel) options() Options {
	checks := slices.DeleteFunc(doctor.Checks(), func(c doctor.Check) bool {
		return !slices.Contains(s.Checks, string(c.Name))
	})
	return Options{
		Options: doctor.Options{
			Checks: checks, SaltVersion: s.SaltVersion,
			Inquiry: inquiry.Inquiry{Asked: s.Asked, IsUnprompted: s.IsUnprompted, Timeout: s.Timeout},
		},
		Restart: true, Wait: s.Wait, IsUnattended: s.IsUnattended, gate: onlyServices(s.Services),
	}
}

// onlyServices is the gate of a sequel, which restarts no more than its repair has chosen to.
type onlyServices []string

func (onlyServices) admitRepairs(finding.List) (finding.List, error) { return nil, nil }

func (o onlyServices) mayRevive(s finding.Service) bool { return slices.Contains(o, s.Name) }

func (o onlyServices) admitRestarts(restarts []plan.Restart) ([]plan.Restart, error) {
	return slices.DeleteFunc(restarts, func(r plan.Restart) bool { return !slices.Contains(o, r.Service) }), nil
}
