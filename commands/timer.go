package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/timer"
	"github.com/nodetrust/nodetrust/pki"
)

var everyFlag = &cli.DurationFlag{
	Name: "every", Value: timer.DefaultInterval, Usage: "the average `DURATION` between two runs",
}

func timerCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:  "enable",
			Usage: "Have the system run repair --unattended from time to time",
			Description: describe(`It installs a systemd timer, or a scheduled task of LocalSystem, with a random delay.
On any other system it prints the line for root's crontab, and exits 1. It refuses a
nodetrust that an ordinary account could replace, unless you give --force.`,
				example{"Let this node heal itself", "nodetrust timer enable"},
				example{"In an image that is being built", "nodetrust timer enable --every 15m --root /mnt/image"},
			),
			Flags:  []cli.Flag{everyFlag, forceFlag, checkFlag},
			Action: action(runTimerEnable),
		},
		{
			Name:  "disable",
			Usage: "Remove the timer",
			Description: describe(`A run that is at work goes on to its end. The history stays.`,
				example{"Stop all unattended repairs", "nodetrust timer disable"},
			),
			Flags:  []cli.Flag{checkFlag},
			Action: action(runTimerDisable),
		},
		{
			Name:  "status",
			Usage: "Say whether the timer is on, and what it last did",
			Description: describe(`It also lists the faults that the timer is leaving alone, each with the reason.
Exit 0: the timer is on. 1: it is off, or has been stopped.`,
				example{"Has this node repaired itself?", "nodetrust timer status"},
			),
			Action: action(runTimerStatus),
		},
	}
}

func runTimerEnable(c *call) (outcome, error) {
	program, err := timer.Program(c.m)
	if err != nil {
		return outcome{}, err
	}
	done, err := timer.Enable(c.ctx, c.m, timer.Schedule{Program: program, Every: c.duration(everyFlag)}, c.mode())
	if master, masterErr := salt.OpenMaster(c.m, pki.Scope{}); masterErr == nil && err == nil && !c.dryRun() &&
		!c.m.IsMounted() {
		master.RememberKey()
	}
	return changeOutcome(done.Changes, done.Findings), err
}

func runTimerDisable(c *call) (outcome, error) {
	changes, err := timer.Disable(c.ctx, c.m, c.mode())
	return changeOutcome(changes, nil), err
}

type timerResult struct {
	Scheduler timer.Kind `json:"scheduler"`
	Enabled   bool       `json:"enabled"`
	Active    bool       `json:"active"`
	// Every is empty if the timer is off.
	Every string         `json:"every"`
	Last  journal.Deed   `json:"last,omitzero"`
	Held  []journal.Hold `json:"held"`

	isLive, isUsersOwn bool
	// nextLook is zero unless the timer is pausing over a trouble that it cannot cure.
	nextLook time.Time
}

func runTimerStatus(c *call) (outcome, error) {
	state, err := timer.Read(c.ctx, c.m)
	if err != nil {
		return outcome{}, err
	}
	memory, err := journal.Remember(c.m)
	if err != nil {
		return outcome{}, err
	}
	result := timerResult{
		Scheduler: state.Kind, Enabled: state.Every > 0, Active: state.IsActive, Last: memory.Last, Held: memory.Held,
		isLive: state.IsLive, isUsersOwn: journal.IsUsersOwn(c.m),
	}
	if result.Enabled {
		result.Every = timer.Spell(state.Every)
	}
	if memory.Trouble.Next.After(c.m.Now()) {
		result.nextLook = memory.Trouble.Next
	}
	var findings finding.List
	for _, hold := range memory.Held {
		findings = append(findings, doctor.HeldFinding(c.m, hold))
	}
	isOn := result.Enabled && state.IsActive == state.IsLive
	return outcome{result: result, findings: findings, answer: answerOf(isOn)}, nil
}

func (r timerResult) print(p *printer) {
	switch {
	case r.Scheduler == timer.Cron:
		p.line("This system has neither systemd nor the Task Scheduler. Look in root's crontab.")
	case !r.Enabled:
		p.line("The timer is off. To turn it on: nodetrust timer enable")
	case r.isLive && !r.Active:
		p.line("The timer is enabled, but has been stopped. To start it: nodetrust timer enable --every %s", r.Every)
	case r.isLive:
		p.line("The timer is on, and runs about every %s.", r.Every)
	default:
		p.line("The timer starts at the next boot, and then runs about every %s.", r.Every)
	}
	switch {
	case !r.Last.Time.IsZero():
		p.prose("", text.Capitalised(describeDeed(r.Last)))
	case r.isUsersOwn:
		p.line("Only root, or an elevated administrator, can see what it has done.")
	case r.Enabled:
		p.line("It has not changed or restarted anything.")
	}
	if !r.nextLook.IsZero() {
		p.prose("", "It has seen a trouble that it has not cured, and asks the servers again after "+
			text.Timestamp(r.nextLook)+". `nodetrust doctor` says what that is.")
	}
}

var outcomeSentences = map[journal.Outcome]string{
	journal.Working: " The services then worked.",
	journal.Down:    " A service was still down.",
	journal.Unknown: " It could not tell whether that helped.",
}

// describeDeed says what the timer last did.
func describeDeed(deed journal.Deed) string {
	return "at " + text.Timestamp(deed.Time) + " it " + deed.Summary + " (run " + string(deed.Run) + ")." +
		outcomeSentences[deed.Outcome]
}
