package timer

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

const (
	unitDir     = "/etc/systemd/system"
	timerUnit   = Name + ".timer"
	servicePath = unitDir + "/" + Name + ".service"
	timerPath   = unitDir + "/" + timerUnit
	// wantedPath is the link that `systemctl enable` would make.
	wantedPath = unitDir + "/timers.target.wants/" + timerUnit
)

// serviceText has the two log settings so that a run which prints nothing leaves no line, not even systemd's own.
const serviceText = `# Written by nodetrust timer enable.
[Unit]
Description=Repair this machine's Salt, Puppet and Conjur identity
Documentation=man:nodetrust(1)
After=network.target
ConditionFileIsExecutable=%s

[Service]
Type=oneshot
User=root
ExecStart="%[1]s" repair --unattended
TimeoutStartSec=30min
# What is left for a person is for doctor to report.
SuccessExitStatus=1 3
SyslogLevel=notice
LogLevelMax=notice
`

// timerText spreads the first run over a whole interval, and the others around it.
const timerText = `# Written by nodetrust timer enable.
[Unit]
Description=Run nodetrust repair --unattended about every %s

[Timer]
OnActiveSec=1s
OnUnitInactiveSec=%dms
RandomizedDelaySec=%ds
AccuracySec=1s

[Install]
WantedBy=timers.target
`

var delayLine = regexp.MustCompile(`(?m)^RandomizedDelaySec=(\d+s)\s*$`)

// units is the timer under systemd.
type units struct{ m *machine.Machine }

func (units) dir() string                     { return unitDir }
func (units) shortestInterval() time.Duration { return time.Second }
func (u units) isLive() bool                  { return service.IsUnderSystemd(u.m) }

// isMask reports whether a unit's file is the link that `systemctl mask` makes.
func (u units) isMask(path string) bool {
	trail, _ := u.m.Trace(path) // A disk may have no /dev/null.
	return trail.Path == "/dev/null"
}

func (u units) planOn(p *plan.Plan, want Schedule) error {
	if strings.ContainsAny(want.Program, "\"'\\$%\n\r") {
		return finding.Invalidf("systemd cannot run %+q, because of a character in its path. "+
			"Install nodetrust in /usr/local/bin", want.Program)
	}
	for _, unit := range []struct{ path, text, detail string }{
		{servicePath, fmt.Sprintf(serviceText, want.Program), "runs " + want.Program + " repair --unattended"},
		{
			timerPath,
			fmt.Sprintf(timerText, Spell(want.Every), (want.Every / 2).Milliseconds(), want.Every/time.Second),
			"about every " + Spell(want.Every),
		},
	} {
		if name := u.m.Base(unit.path); u.isMask(unit.path) {
			return finding.Refuse(finding.Refused, name, "somebody has masked "+name+", so the timer was not enabled",
				finding.NeedsDecision.Remedy(finding.Do("if that is no longer meant, unmask it").
					By(u.m.Shell().Call("systemctl", "unmask", name))))
		}
		if old, _ := u.m.ReadFile(unit.path, limit.Settings); string(old) != unit.text { // Write reports a failure.
			if err := u.backUp(p, unit.path); err != nil {
				return err
			}
		}
		if err := p.Write(unit.path, machine.Content{Data: []byte(unit.text)}, unit.detail); err != nil {
			return err
		}
	}
	return p.Link(wantedPath, timerPath, "starts the timer at boot")
}

func (u units) planOff(p *plan.Plan) error {
	err := p.Remove(wantedPath, "")
	for _, path := range []string{timerPath, servicePath} {
		if err == nil && !u.isMask(path) {
			err = cmp.Or(u.backUp(p, path), p.Remove(path, ""))
		}
	}
	return err
}

// backUp keeps a unit's copy beside the journal, so that nothing is left among systemd's files.
func (u units) backUp(p *plan.Plan, path string) error {
	if beside := journal.StateDir(u.m); u.m.IsDir(beside) {
		return p.BackUp(path, beside)
	}
	return nil
}

func (u units) interval() (time.Duration, error) {
	if _, err := u.m.Lstat(wantedPath); machine.IsAbsent(err) || u.isMask(timerPath) || u.isMask(servicePath) {
		return 0, nil
	}
	return readInterval(u.m, timerPath, func(data []byte) string {
		if found := delayLine.FindSubmatch(data); found != nil {
			return string(found[1])
		}
		return ""
	})
}

// readInterval is zero if the file is not there. find returns the time in it as Go spells one.
func readInterval(m *machine.Machine, path string, find func([]byte) string) (time.Duration, error) {
	data, err := m.ReadFile(path, limit.Settings)
	if machine.IsAbsent(err) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	every, err := time.ParseDuration(find(data))
	if err != nil {
		return 0, fmt.Errorf("%s is not as nodetrust wrote it. `nodetrust timer enable` writes it again", path)
	}
	return every, nil
}

func (units) isActive(ctx context.Context) bool { return service.IsActive(ctx, timerUnit) }

func (u units) sync(ctx context.Context, isOn bool) error {
	if !isOn && u.isActive(ctx) {
		if err := service.Systemctl(ctx, "stop", timerUnit); err != nil {
			return err
		}
	}
	if err := service.Systemctl(ctx, "daemon-reload"); err != nil || !isOn {
		return err
	}
	return service.Systemctl(ctx, "restart", timerUnit)
}
