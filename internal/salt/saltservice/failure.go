package saltservice

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// Complaint is what a failure is about, and so what can show that it is over.
type Complaint string

// The complaints.
const (
	// Unreachable is over once the master answers.
	Unreachable Complaint = "unreachable"
	// Unanswered is a request that got no reply, and Unadmitted a key that is pending or refused.
	// Each is over once a sign-in and a request succeed.
	Unanswered Complaint = "unanswered"
	Unadmitted Complaint = "unadmitted"
	// SignInFailed is any other error of a sign-in or a request. It may come from what the daemon has in memory.
	SignInFailed Complaint = "sign-in"
	// Crashed is an exception that has ended the daemon, or its attempts to connect.
	Crashed Complaint = "crash"
	// JobsLost is a job or a result that could not be written, and JobsUnsigned a job that was dropped for its
	// signature. No question to a master can show that either is over.
	JobsLost     Complaint = "jobs"
	JobsUnsigned Complaint = "unsigned"
)

// Failure is an error in a daemon's log.
type Failure struct {
	service.Failure
	About Complaint
}

// complaints sort the messages of a minion, a syndic or a proxy minion by how they start. They need not be complete:
// isAboutMaster finds the rest. Only the start counts, since Salt also logs the output of jobs, which may quote one.
var complaints = []struct {
	start *regexp.Regexp
	about Complaint
}{
	{startsWith("The Salt Master has cached the public key", "The Salt Master has rejected this minion's"), Unadmitted},
	{startsWith("Master hostname: ", "Master address: ", "No master could be resolved", "Error while bringing up ",
		"Minion unable to successfully connect"), Unreachable},
	{startsWith("The minion failed to return the job information", "No master could be reached", "Request timed out",
		"Master is unavailable", "Timeout encountered while sending", "Pillar data could not be refreshed",
		"Unable to call "), Unanswered},
	{startsWith("The master key has changed", "The Salt Master server's public key did not authenticate",
		"The specified fingerprint in the master", "The payload signature did not validate",
		"The master failed to decrypt", "The masters? .*(signature|verified)", "Received signed public-key from",
		"Verification public key", "This minion is using a \\w+ algorithm", "Sign-in attempt failed"), SignInFailed},
}

func startsWith(starts ...string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + strings.Join(starts, "|") + ")")
}

var (
	crash = startsWith("An un-handled exception was caught", "Unexpected error while connecting",
		`An error \w+ while setting up`, "Failed to create environment", "Proxy Minion failed to start")
	// exception is the last line of a traceback.
	exception = regexp.MustCompile(`^[\w.]+(Error|Exception|Exit)\b`)
	// unsignedJob is the exception with which a minion drops a job.
	unsignedJob = regexp.MustCompile(`^[\w.]+Error: Message sign(ing is enabled|ature failed)`)
	// resultLost is how a master fails to keep a job or its result.
	resultLost = startsWith("Error in function _(syndic_)?return", "Could not store job information",
		"Failed to allocate a jid", "prep_jid could not store", "Could not write job invocation cache")
	// processEnded and systemError are how a job fails before it can run, as on a full disk.
	processEnded    = startsWith("An un-handled exception from the .* process '(ProcessPayload|.*_thread_)")
	systemError     = regexp.MustCompile(`^\w+Error: \[Errno`)
	scheduleUnsaved = startsWith("Failed to persist the updated schedule")
	// startingUp and success are logged only at the level info or below.
	startingUp = startsWith("Starting up the Salt ")
	success    = startsWith("(Proxy )?Minion is ready to receive requests", "Syndic successfully connected")

	// wireLogger and wireFrame name the code that talks to a master. The daemon's own code is in daemonLogger.
	wireLogger   = regexp.MustCompile(`^salt\.(crypt|channel|transport\.(zeromq|tcp|ws|base))`)
	wireFrame    = regexp.MustCompile(`^\s+File ".*salt[/\\](crypt\.py|channel[/\\])`)
	daemonLogger = regexp.MustCompile(
		`^(salt\.(minion|metaproxy|pillar|cli\.daemons|scripts|_logging|ext\.tornado)|tornado|asyncio|$)`)
	wireWords = regexp.MustCompile(
		`(?i)sign.?in|authenticat|(connect|reach|request).*master|master.*(connect|reach|respond)`)
	// jobOutput is for the journal, which does not say what code has logged a line.
	jobOutput = startsWith("stdout: ", "stderr: ", "output: ", "Command ", "A command in ", "Problem executing ",
		"The return failed for job", `\{`, ".*Got new master aes key")
)

// isAboutMaster reports whether an error that is on no list has come from connecting or signing in.
func (r record) isAboutMaster() bool {
	switch {
	case !r.isError() || jobOutput.MatchString(r.lines[0]):
		return false
	case wireLogger.MatchString(r.logger):
		return true
	}
	return daemonLogger.MatchString(r.logger) &&
		(wireWords.MatchString(r.lines[0]) || slices.ContainsFunc(r.lines, wireFrame.MatchString))
}

// isCrash passes over those of salt-call and the other commands, which share a daemon's log file.
func (r record) isCrash() bool {
	isCommands := func(line string) bool {
		return strings.Contains(line, ", in salt_call") || strings.Contains(line, ", in salt_main") ||
			strings.Contains(line, ", in salt_run")
	}
	return crash.MatchString(r.lines[0]) && !slices.ContainsFunc(r.lines, isCommands)
}

// clientComplaint is empty for a record that is no failure of a minion, a syndic or a proxy minion.
func clientComplaint(r record) Complaint {
	for _, known := range complaints {
		if known.start.MatchString(r.lines[0]) {
			return known.about
		}
	}
	switch {
	case r.isCrash():
		return Crashed
	case processEnded.MatchString(r.lines[0]) && slices.ContainsFunc(r.lines, systemError.MatchString):
		return JobsLost
	case !r.isAboutMaster():
		return ""
	case slices.ContainsFunc(r.lines, unsignedJob.MatchString):
		return JobsUnsigned
	}
	return SignInFailed
}

// ownComplaint is for a master or a masterless minion. What a master logs about one of its minions is no failure.
func ownComplaint(r record) Complaint {
	switch {
	case r.isCrash():
		return Crashed
	case r.isError() && resultLost.MatchString(r.lines[0]):
		return JobsLost
	}
	return ""
}

// quotation is the line that says most: the message, or the exception of one that says only that there was one.
func (r record) quotation(about Complaint) string {
	isTelling := slices.Contains([]Complaint{Unreachable, Unanswered, Unadmitted}, about) ||
		about == SignInFailed && wireWords.MatchString(r.lines[0])
	for _, line := range slices.Backward(r.lines[1:]) {
		if !isTelling && exception.MatchString(line) {
			return line
		}
	}
	return r.lines[0]
}

// oneAttempt is the time within which the errors of one sign-in are logged.
const oneAttempt = 500 * time.Millisecond

// lastFailure returns the first error of the last failed attempt, which is the one that names the cause, with the time
// of the attempt's end. It is nil if the log has none, or a success after it.
func (l logTail) lastFailure(complaintOf func(record) Complaint) (failure *Failure) {
	var last time.Time
	for _, r := range slices.Backward(l.records) {
		if success.MatchString(r.lines[0]) || failure != nil && last.Sub(r.time).Abs() > oneAttempt {
			break
		}
		about := complaintOf(r)
		if about == "" {
			continue
		}
		if failure == nil {
			last = r.time
		}
		failure = &Failure{service.Failure{File: l.source, Line: r.quotation(about), Time: last}, about}
	}
	return failure
}
