package service

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

type journalKey struct{ service string }

// Journal returns the last messages of a unit since the machine started, oldest first, with those of systemd about
// it. On Windows they are the events of the source with that name. Where there is no such log, or on a mounted disk,
// the error is machine.ErrNoSystemLog.
func Journal(m *machine.Machine, service string) ([]machine.LogEntry, error) {
	if m.SystemLog == nil {
		return nil, machine.ErrNoSystemLog
	}
	return machine.Cached(m, journalKey{service}, func() ([]machine.LogEntry, error) { return m.SystemLog(service) })
}

// IsObservable reports whether the machine's daemons can be seen, which those of a mounted disk cannot.
func IsObservable(m *machine.Machine) bool { return m.Processes != nil || !m.IsMounted() }

// proveRunning gives the service with its running link.
func (s Service) proveRunning(m *machine.Machine) finding.Service {
	proof := finding.Service{Name: s.Name}
	if !IsObservable(m) {
		return proof
	}
	run, err := s.Running(m)
	start := m.Shell().Call("systemctl", "start", s.Name)
	if m.IsWindows() {
		start = m.Shell().Call("Restart-Service", s.Name) // It also starts one that is paused.
	}
	switch {
	case err != nil:
		proof.Set(finding.RunningLink, finding.Undecided, err.Error())
	case run.IsFrozen:
		proof.Set(finding.RunningLink, finding.Broken, "its process is frozen, by SIGSTOP or in its control group")
		proof.Remedy = finding.NeedsPerson.Remedy(
			finding.Do("let it go on").By(m.Shell().Call("systemctl", "kill", "--signal=CONT", s.Name)),
			finding.Do("if it stays frozen, thaw its unit").By(m.Shell().Call("systemctl", "thaw", s.Name)))
	case run.IsRunning && run.Since.IsZero():
		proof.Set(finding.RunningLink, finding.Proven, "its service runs")
	case run.IsRunning:
		proof.Set(finding.RunningLink, finding.Proven, "since "+text.Timestamp(run.Since))
	case run.HasDied || HasDied(m, s.Name):
		proof.Set(finding.RunningLink, finding.Broken, "it has exited, and nobody stopped it"+s.lastWords(m))
		proof.Remedy = finding.ByRestart("start it", start)
	default:
		proof.Set(finding.RunningLink, finding.Broken, "it was stopped, or has not been started")
		proof.IsStopped = true
		proof.Remedy = finding.NeedsPerson.Remedy(finding.Do("unless it was stopped on purpose, start it").By(start))
	}
	return proof
}

// HasDied tells of a daemon that does not run whether systemd has started it, and has not been told to stop it.
// The unit's state does not say: a stop that is too slow leaves it failed, and a SIGTERM leaves it inactive.
func HasDied(m *machine.Machine, name string) bool {
	unit, _ := m.Unit(name) // Whoever loads the settings reports a failure.
	if unit.Setting("Type").Value == "oneshot" || m.IsWindows() {
		return false
	}
	entries, _ := Journal(m, name) // systemd is asked instead.
	lastJob := ""
	for _, entry := range entries {
		if entry.PID == 1 && entry.Job != "" {
			lastJob = entry.Job
		}
	}
	switch {
	case lastJob == "stop":
		return false
	case lastJob != "" && unit.Enabled || m.UnitHasFailed == nil:
		return lastJob != ""
	}
	return m.UnitHasFailed(name)
}

// LastStart is when systemd last began to start a service. It is zero if the journal does not say.
func LastStart(m *machine.Machine, name string) (at time.Time) {
	entries, _ := Journal(m, name)
	isUnderWay := false // A start that takes time has a second message, "Started" or "Failed to start", at its end.
	for _, entry := range entries {
		if entry.PID != 1 || entry.Job != "start" {
			continue
		}
		begins := strings.HasPrefix(entry.Message, "Starting ")
		if begins || !isUnderWay {
			at = entry.Time
		}
		isUnderWay = begins
	}
	return at
}

// lastWords quotes the daemon's last line in the journal, and how systemd saw it end.
func (s Service) lastWords(m *machine.Machine) string {
	entries, _ := Journal(m, s.Name) // There is then nothing to quote.
	var quoted []string
	hasEnd := false
	for _, entry := range slices.Backward(entries) {
		if entry.Job != "" && len(quoted) > 0 {
			break
		}
		if entry.PID != 1 && strings.TrimSpace(entry.Message) != "" {
			quoted = slices.Insert(quoted, 0, Quote(entry.Message))
			break
		}
		if !hasEnd && strings.Contains(entry.Message, " process exited") {
			quoted, hasEnd = append(quoted, Quote(strings.TrimPrefix(entry.Message, s.Name+".service: "))), true
		}
	}
	if len(quoted) == 0 {
		return ""
	}
	return fmt.Sprintf(". The journal says %s", text.Join(quoted))
}

// mostQuoted bounds a quotation, since a line may hold whatever a server sent.
const mostQuoted = 400

// Quote puts a daemon's or a server's own words in quotation marks.
func Quote(said string) string {
	line := []rune(strings.TrimSpace(said))
	if len(line) > mostQuoted {
		line = append(line[:mostQuoted], []rune("...")...)
	}
	return `"` + string(line) + `"`
}
