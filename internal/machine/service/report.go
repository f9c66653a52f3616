// Package service tells how a daemon is started, finds its process, and has the words for one that is stopped
// or failing. Salt and Puppet share it.
package service

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Report is what is known of a tool's services.
type Report struct {
	Findings finding.List
	// Services are those that the machine uses.
	Services []finding.Service
	// HasEvidence means that some service should be running, or has left a log or a report.
	HasEvidence bool
}

// Result is the report as a check returns it.
func (r Report) Result() (Report, error) {
	if !r.HasEvidence && len(r.Findings)+len(r.Services) == 0 {
		return r, finding.ErrNotApplicable
	}
	return r, nil
}

// CheckState returns the service with its running link, for the caller to complete and list if the machine uses it.
// It warns of one that is enabled and has been stopped, or whose unit has changed under it.
// effect says what it breaks that the service is not running.
func (r *Report) CheckState(m *machine.Machine, service Service, effect string) finding.Service {
	proof := service.proveRunning(m)
	isExpected, err := service.IsExpected(m)
	running := proof.Link(finding.RunningLink)
	r.HasEvidence = r.HasEvidence || isExpected
	switch {
	case err != nil:
		r.Findings.CouldNotCheck(service.Name, fmt.Errorf("whether it is running: %w", err))
	case isExpected && running.Status == finding.Undecided:
		r.Findings.CouldNotCheck(service.Name, fmt.Errorf("whether it is running: %s", running.Detail))
	case isExpected && proof.IsStopped:
		r.Findings.Add(finding.ServiceStopped, service.Name,
			fmt.Sprintf("%s is enabled but is not running, so %s", service.Name, effect), proof.Remedy)
	default:
		r.checkStale(m, service)
	}
	return proof
}

// checkStale warns of a running daemon whose next start will lead it to other settings or keys.
func (r *Report) checkStale(m *machine.Machine, service Service) {
	if m.Processes == nil {
		return
	}
	state, err := service.Read(m) // Whoever loads the settings reports a failure.
	if err != nil || !state.IsRunning {
		return
	}
	if now, next := service.Place(m, state.Start), service.Place(m, state.Next); now != next &&
		now != "" && next != "" {
		r.Findings.Add(finding.ServiceStale, service.Name,
			fmt.Sprintf("%s runs with %s, which is what was checked. Its unit has changed since, and will next start "+
				"it with %s", service.Name, now, next),
			finding.NeedsPerson.Remedy(finding.Do("see whether the change is meant, and take it back if it is not").
				By(m.Shell().Call("systemctl", "cat", service.Name))))
	}
}

// Failure is an identity error that a daemon has recorded.
type Failure struct {
	// File is the log or report, and Line is what it says.
	File, Line string
	Time       time.Time
}

// Describe is the detail of the working link that the failure breaks.
func (f Failure) Describe() string {
	return fmt.Sprintf("it failed at %s, and there is no sign that it has worked since. %s says: %s",
		text.Timestamp(f.Time), f.File, Quote(f.Line))
}

// Finding is the error for a failure that no success has followed.
func (f Failure) Finding(service string, remedy *finding.Remedy) finding.Finding {
	return finding.New(finding.ServiceFailing, service, service+strings.TrimPrefix(f.Describe(), "it"), remedy)
}

// WarnFailing warns of a failure that is not known to stop the service now, such as one on a mounted disk.
func (r *Report) WarnFailing(service string, failure Failure, remedy *finding.Remedy) {
	r.Findings = append(r.Findings, failure.Finding(service, remedy).As(finding.Warning))
}

// AskServer is the remedy that asks the server for the cause, as far as is needed and has not been done.
func AskServer(m *machine.Machine, asked, needed inquiry.Asked) *finding.Remedy {
	live := finding.NeedsPerson.Remedy(
		finding.Do("contact the server to find the cause").By(m.Nodetrust("doctor").Switch("live", true)))
	signIn := m.Nodetrust("doctor").Switch("sign-in", true)
	switch {
	case asked == inquiry.SignIn || asked == needed:
		return finding.Manual("read the lines before that one, and the server's own log from the same time")
	case asked == inquiry.Live:
		return finding.NeedsPerson.Remedy(finding.Do("ask whether the master accepts this machine's key").By(signIn))
	case needed == inquiry.SignIn:
		return live.Then(finding.Do("if that finds no cause, ask whether the master accepts this machine's key").
			By(signIn))
	}
	return live
}

// Script returns the name of the program that a command line runs, and its arguments.
// An interpreter is passed over with its own options, so "less salt-minion" is not the daemon.
func Script(words []string) (name string, arguments []string) {
	isInterpreter := func(name string) bool { return strings.Contains(path.Base(words[0]), name) }
	start := 0
	if slices.ContainsFunc([]string{"python", "ruby"}, isInterpreter) {
		start = 1 + slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	}
	return path.Base(words[start]), words[start+1:]
}
