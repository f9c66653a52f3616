// Package timer has the system run repair --unattended from time to time: a systemd timer, or a scheduled task of
// LocalSystem. Files say whether it is on, so that a disk can be prepared, and undo can take it back.
// Sync then tells the running system what they say.
package timer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Name is that of the systemd units, and of the scheduled task.
const Name = "nodetrust-repair"

// The time between two runs, unless another is given, and its bounds.
const (
	DefaultInterval = 5 * time.Minute
	longestInterval = 24 * time.Hour
)

// Kind names what runs the timer.
type Kind string

// The kinds. Cron stands for every system on which the operator has to add the job.
const (
	Systemd       Kind = "systemd"
	TaskScheduler Kind = "task-scheduler"
	Cron          Kind = "cron"
)

// Schedule is what runs, and how often on average.
type Schedule struct {
	Program string
	Every   time.Duration
}

// scheduler is one system's way to run a Schedule.
type scheduler interface {
	// dir holds its files.
	dir() string
	shortestInterval() time.Duration
	planOn(*plan.Plan, Schedule) error
	planOff(*plan.Plan) error
	// interval is what the files say, and zero if they leave the timer off.
	interval() (time.Duration, error)
	// isLive reports whether there is a running scheduler to tell and to ask.
	isLive() bool
	isActive(context.Context) bool
	sync(ctx context.Context, isOn bool) error
}

// schedulerOf returns no scheduler with Cron.
func schedulerOf(m *machine.Machine) (scheduler, Kind) {
	hasSystemd := service.IsUnderSystemd(m) || m.Exists("/usr/lib/systemd/systemd") || m.Exists("/lib/systemd/systemd")
	switch {
	case m.IsWindows():
		return task{m}, TaskScheduler
	case hasSystemd || m.IsMounted() && m.IsDir(unitDir):
		return units{m}, Systemd
	}
	return nil, Cron
}

// State is how the timer stands.
type State struct {
	Kind Kind
	// Every is zero if it is off.
	Every time.Duration
	// IsActive means that the running system will start the next run.
	IsActive bool
	// IsLive is false on a disk and in an image build, where the timer starts with the machine.
	IsLive bool
}

// Read returns how the timer stands.
func Read(ctx context.Context, m *machine.Machine) (state State, err error) {
	s, kind := schedulerOf(m)
	if state.Kind = kind; s == nil {
		return state, nil
	}
	state.Every, err = s.interval()
	state.IsLive = s.isLive()
	state.IsActive = state.IsLive && s.isActive(ctx)
	return state, err
}

// Enable turns the timer on, or gives it another schedule.
func Enable(ctx context.Context, m *machine.Machine, want Schedule, mode plan.Mode) (done plan.Done, err error) {
	s, _ := schedulerOf(m)
	shortest := time.Minute
	if s != nil {
		shortest = s.shortestInterval()
	}
	if want.Every < shortest || want.Every > longestInterval || want.Every%time.Second != 0 {
		return done, finding.Invalidf("--every takes whole seconds from %s to %s, such as 5m",
			Spell(shortest), Spell(longestInterval))
	}
	if err := checkProgram(m, want.Program); err != nil && !mode.Force {
		return done, err
	}
	cron := finding.NeedsPerson.Remedy(finding.Step{Text: "add this line to root's crontab", Command: want.CronLine()})
	switch {
	case s == nil:
		return done, finding.Refuse(finding.Refused, "timer",
			"this system has neither systemd nor the Task Scheduler, so the timer was not enabled", cron)
	case m.IsWindows() && !s.isLive():
		return done, finding.Refuse(finding.Refused, "timer", "only a running Windows can register a scheduled task",
			finding.Manual("run `nodetrust timer enable` on that machine, as from its userdata"))
	case !s.isLive() && !m.IsMounted():
		done.Findings.AddAs(finding.Warning, finding.ServiceStopped, Name,
			"systemd is not running, so "+Name+" starts only once this machine boots with it",
			cron.WithCaveat("This is needed only if the machine never does."))
	}
	done.Changes, err = change(ctx, m, s, mode, true, func(p *plan.Plan) error { return s.planOn(p, want) })
	return done, err
}

// Disable turns the timer off. A run that is at work goes on to its end.
func Disable(ctx context.Context, m *machine.Machine, mode plan.Mode) ([]plan.Change, error) {
	s, _ := schedulerOf(m)
	if s == nil {
		return nil, nil
	}
	return change(ctx, m, s, mode, false, s.planOff)
}

// change brings first the files and then the running scheduler into line.
func change(
	ctx context.Context, m *machine.Machine, s scheduler, mode plan.Mode, isOn bool, build plan.Builder,
) ([]plan.Change, error) {
	changes, err := plan.Run(m, mode, func(p *plan.Plan) error {
		p.Lock(s.dir())
		return build(p)
	})
	if err != nil || !s.isLive() || len(changes) == 0 && s.isActive(ctx) == isOn {
		return changes, err
	}
	told := plan.Change{Action: "stop", Path: Name}
	if isOn {
		told.Action = "start"
	}
	if !mode.DryRun {
		if err := s.sync(ctx, isOn); err != nil {
			return changes, err
		}
		mode.Note(told)
	}
	return append(changes, told), nil
}

// Sync tells the running scheduler what the timer's files say, as after an undo.
func Sync(ctx context.Context, m *machine.Machine) error {
	s, _ := schedulerOf(m)
	if s == nil || !s.isLive() {
		return nil
	}
	every, err := s.interval()
	if err != nil {
		return err
	}
	return s.sync(ctx, every > 0)
}

// CronLine runs the schedule at a minute and a second of its own, so that a fleet's nodes do not run together.
func (s Schedule) CronLine() string {
	minutes, hours := int(s.Every/time.Minute), int(s.Every/time.Hour)
	when := fmt.Sprintf("%d %d-23/%d", rand.N(60), rand.N(max(hours, 1)), hours)
	if hours == 0 {
		when = fmt.Sprintf("%d-59/%d *", rand.N(max(minutes, 1)), max(minutes, 1))
	}
	return fmt.Sprintf("%s * * * sleep %d; %s", when, rand.N(60),
		escapeForCron.Replace(shell.POSIX.Command(s.Program, "repair", "--unattended")))
}

var escapeForCron = strings.NewReplacer("%", `\%`)

// Spell writes a time as --every takes it, without the zeros that Go adds.
func Spell(d time.Duration) string {
	spelt := d.String()
	if d%time.Minute == 0 {
		spelt = strings.TrimSuffix(spelt, "0s")
	}
	if d%time.Hour == 0 {
		spelt = strings.TrimSuffix(spelt, "0m")
	}
	return spelt
}
