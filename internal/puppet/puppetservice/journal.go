package puppetservice

import (
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

const journalName = "The journal"

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// consoleLevel starts the lines of an agent that prints them, as it does with --verbose.
	consoleLevel = regexp.MustCompile(`^(Error|Warning|Notice|Info|Debug): `)
	// ofResource starts a line about a resource, or from Facter.
	ofResource = regexp.MustCompile(`^(\(|/Stage\[|/File\[)`)
	// lastLine is the error with which a run ends.
	lastLine = regexp.MustCompile(`^(Could not retrieve catalog; skipping run|Failed to apply catalog|` +
		`Could not run Puppet configuration client|Execution of \S+ did not complete)`)
	// carriesOn follows errors that the agent can do without, such as those of a CA that is out of reach.
	carriesOn = regexp.MustCompile(`^(Failed to refresh |Unable to automatically renew|Could not send report)`)
)

// journalRun is the last run in the journal.
type journalRun struct {
	run
	pid int
	// isUnfinished means that it has only errors, as when the agent never gets past its certificate.
	isUnfinished bool
}

// lastRunIn finds the last run in the agent's messages. The daemon makes each in a process of its own, but sees to its
// certificate in the parent. runningPID is a run that is still going on, and so has not had its last word.
func lastRunIn(entries []machine.LogEntry, runningPID int) (last journalRun) {
	var current journalRun
	for _, entry := range entries {
		line := colour.ReplaceAllString(entry.Message, "")
		isError := entry.IsError || strings.HasPrefix(line, "Error: ") ||
			strings.HasPrefix(line, "Couldn't fetch certificate")
		line, _, _ = strings.Cut(consoleLevel.ReplaceAllString(line, ""), "\n")
		isApplied := strings.HasPrefix(line, "Applied catalog")
		isKnown := entry.PID != 0
		switch {
		case entry.PID == 1, isKnown && (entry.PID == runningPID || entry.PID == last.pid):
			continue
		case carriesOn.MatchString(line):
			current = journalRun{}
			continue
		case !isError && !isApplied:
			continue
		case entry.PID != current.pid:
			current = journalRun{pid: entry.PID}
		}
		current.source, current.end, current.isApplied = journalName, entry.Time, isApplied
		if failure := (service.Failure{File: journalName, Line: line, Time: entry.Time}); ofResource.MatchString(line) {
			current.resourceErrors = append(current.resourceErrors, failure)
		} else if isError {
			current.errors = append(current.errors, failure)
		}
		if isApplied || lastLine.MatchString(line) {
			last, current = current, journalRun{}
		}
	}
	if len(current.errors) > 0 {
		current.isUnfinished = true
		return current
	}
	return last
}
