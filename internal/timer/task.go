package timer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"html"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// taskText follows the Task Scheduler's schema. The trigger lies in the past, so the repetition starts at once and
// outlasts a reboot. S-1-5-18 is LocalSystem in every language.
const taskText = `<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Repairs the Salt, Puppet and Conjur identity of this machine.</Description>
  </RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <Repetition>
        <Interval>PT%[1]dS</Interval>
      </Repetition>
      <StartBoundary>2000-01-01T00:00:00</StartBoundary>
      <Enabled>true</Enabled>
      <RandomDelay>PT%[1]dS</RandomDelay>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>S-1-5-18</UserId>
      <RunLevel>HighestAvailable</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT30M</ExecutionTimeLimit>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>"%[2]s"</Command>
      <Arguments>repair --unattended</Arguments>
    </Exec>
  </Actions>
</Task>
`

var intervalElement = regexp.MustCompile(`<Interval>PT(\d+)S</Interval>`)

// task is the timer on Windows. Its definition lies beside the journal, where only administrators can change it.
type task struct{ m *machine.Machine }

func (t task) dir() string                   { return t.m.Join(journal.StateDir(t.m), "timer") }
func (t task) path() string                  { return t.m.Join(t.dir(), Name+".xml") }
func (task) shortestInterval() time.Duration { return time.Minute }
func (t task) isLive() bool                  { return !t.m.IsMounted() }

func (t task) planOn(p *plan.Plan, want Schedule) error {
	data, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		Bytes(fmt.Appendf(nil, taskText, want.Every/time.Second, html.EscapeString(want.Program)))
	if err != nil {
		return err
	}
	for _, dir := range []string{journal.StateDir(t.m), t.dir()} {
		if err := p.MakeDir(dir, 0o700, nil); err != nil {
			return err
		}
	}
	return p.Write(t.path(), machine.Content{Data: data, Secret: true},
		"runs "+want.Program+" repair --unattended about every "+Spell(want.Every))
}

func (t task) planOff(p *plan.Plan) error { return p.Remove(t.path(), "") }

func (t task) interval() (time.Duration, error) {
	return readInterval(t.m, t.path(), func(data []byte) string {
		if found := intervalElement.FindSubmatch(text.Decode(data)); found != nil {
			return string(found[1]) + "s"
		}
		return ""
	})
}

func (t task) schtasks(ctx context.Context, args ...string) error {
	_, err := service.Manage(ctx, t.m.Expand(`%SystemRoot%\System32\schtasks.exe`), args...)
	return err
}

// isActive goes by the Task Scheduler's own file, since schtasks answers in the system's language.
func (t task) isActive(context.Context) bool {
	data, err := t.m.ReadFile(t.m.Expand(`%SystemRoot%\System32\Tasks\`+Name), limit.Settings)
	return err == nil && !bytes.Contains(text.Decode(data), []byte("<Enabled>false</Enabled>"))
}

func (t task) sync(ctx context.Context, isOn bool) error {
	if !isOn {
		if !t.m.MayExist(t.m.Expand(`%SystemRoot%\System32\Tasks\` + Name)) {
			return nil
		}
		return t.schtasks(ctx, "/Delete", "/TN", Name, "/F")
	}
	// LocalSystem will run whatever the file says.
	for _, path := range []string{journal.StateDir(t.m), t.dir(), t.path()} {
		if writer, err := journal.ForeignWriter(t.m, path); err != nil || writer != "" {
			return cmp.Or(err, fmt.Errorf("%s cannot be trusted, because %s", path, writer))
		}
	}
	return t.schtasks(ctx, "/Create", "/TN", Name, "/XML", t.path(), "/F")
}
