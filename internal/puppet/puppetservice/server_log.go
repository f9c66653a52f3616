package puppetservice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// logTail is how much of a server's log is read.
const logTail = 256 << 10

// serverEntry is one message of a server's log. Its line ends in the exception, if one follows it.
type serverEntry struct {
	service.Failure
	isError bool
}

var (
	// entryStart is logback's pattern as the packages set it: the time, the level, the thread and the logger.
	entryStart = regexp.MustCompile(`^(\d{4}-\d\d-\d\dT\S+) +([A-Z]+) +(?:\[[^]]*\] +)*(.*)`)
	exception  = regexp.MustCompile(`^(?:Caused by: )?([\w.$]+(?:Exception|Error|ExceptionInfo)\b.*)`)
)

func parseServerLog(source string, lines []string) (entries []serverEntry) {
	message := ""
	for _, line := range lines {
		if strings.HasPrefix(line, "\t") { // Most of a log with errors is their stacks.
			continue
		}
		if match := entryStart.FindStringSubmatch(line); match != nil {
			logged, _ := time.Parse(time.RFC3339Nano, match[1]) // One with no time counts as old.
			message = match[3]
			entries = append(entries, serverEntry{service.Failure{File: source, Line: message, Time: logged},
				match[2] == "ERROR"})
		} else if match := exception.FindStringSubmatch(line); match != nil && len(entries) > 0 {
			entries[len(entries)-1].Line = message + ": " + match[1]
		}
	}
	return entries
}

// readServerLog reads the end of a server's log file, or of the journal if it logs there instead.
func readServerLog(m *machine.Machine, server puppetconf.JavaService) ([]serverEntry, error) {
	data, err := m.ReadTail(server.Log, logTail)
	if err == nil {
		return parseServerLog(server.Log, strings.Split(string(data), "\n")), nil
	}
	printed, _ := service.Journal(m, server.Name) // The failure to read the file is the one to report.
	var lines []string
	for _, entry := range printed {
		lines = append(lines, entry.Message)
	}
	if entries := parseServerLog(journalName, lines); len(entries) > 0 {
		return entries, nil
	}
	return nil, fmt.Errorf("the log of %s cannot be read: %w", server.Name, err)
}

var (
	// serverSuccess is work that the server has done for a client.
	serverSuccess = regexp.MustCompile(`Compiled (static )?catalog for|Signed (CSR|certificate request) for|` +
		`has a waiting certificate request|command processed|^\[[^]]*\] \[\d+ ms\] '[a-z ]+' `)
	// clientsFault is a request that the server was right to turn down, which anyone can send.
	clientsFault = regexp.MustCompile(`^Forbidden request|^Error 4\d\d on SERVER|already has a|ignoring certificate`)
	// serverFailure is an error of its own in connecting, in using a key, or in serving a request.
	serverFailure = regexp.MustCompile(`(?i)Server Error|autosign|Failed to execute '/pdb|SSLException|` +
		`SSLHandshakeException|AccessDeniedException|Permission denied|Operation not permitted`)
	// clientHungUp is a request that the client did not finish.
	clientHungUp = regexp.MustCompile(`Idle timeout expired|EofException|Early EOF|ClosedChannelException`)
)

// readServerWord returns the last that a server has said of its work since it read its files.
func readServerWord(m *machine.Machine, server puppetconf.JavaService, loaded time.Time) (Word, error) {
	entries, err := readServerLog(m, server)
	if err != nil {
		return Word{}, err
	}
	return lastServerWord(entries, service.Failure{File: server.Log, Time: loaded}), nil
}

func lastServerWord(entries []serverEntry, start service.Failure) Word {
	for _, entry := range slices.Backward(entries) {
		switch {
		case entry.Time.Before(start.Time):
			return Word{Succeeded, start}
		case !entry.isError && serverSuccess.MatchString(entry.Line):
			return Word{Succeeded, service.Failure{File: entry.File, Time: entry.Time}}
		case !entry.isError, clientsFault.MatchString(entry.Line), clientHungUp.MatchString(entry.Line):
		case isUnrelated(entry.Line):
			return Word{Unrelated, entry.Failure}
		case serverFailure.MatchString(entry.Line):
			return Word{Failed, entry.Failure}
		}
	}
	return Word{Succeeded, start}
}

// causeOfDeath returns the error with which a server's last start failed, if it did.
func causeOfDeath(entries []serverEntry) service.Failure {
	for _, entry := range slices.Backward(entries) {
		if strings.Contains(entry.Line, "successfully started") || strings.Contains(entry.Line, "finished starting") {
			break
		}
		if entry.isError && strings.Contains(entry.Line, "Error during service") {
			return entry.Failure
		}
	}
	return service.Failure{}
}
