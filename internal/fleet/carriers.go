package fleet

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/text"
)

// mostWrappings is as many as any carrier puts around a report.
const mostWrappings = 4

// boltStatuses are the values of "status" in one of Bolt's results.
var boltStatuses = []string{"success", "failure"}

var errSomethingElse = errors.New("it sent something else")

// decode returns the host that has sent the answer, or nil for an event that is about something else.
func (a answer) decode(options Options) *Host {
	r, err := a.open()
	if err != nil && a.isEvent {
		return nil
	}
	if a.carrier == bySalt && a.target == "local" { // That is salt-call, and no minion's id.
		a.target = ""
	}
	a.target = strings.Clone(a.target) // It must not keep the whole answer in memory.
	h := &Host{Target: a.target, Source: a.file, origin: a.origin, hasReport: err == nil}
	if a.line > 1 {
		h.Source += ":" + strconv.Itoa(a.line)
	}
	if err != nil {
		h.Name, h.silentAt = cmp.Or(a.target, r.Host, nameOfFile(h.Source)), a.silentAt
		h.couldNotCheck("no report: " + err.Error())
		return h
	}
	h.Name = cmp.Or(r.Host, a.target, nameOfFile(h.Source))
	h.take(r, options)
	return h
}

// nameOfFile is the host that a file such as reports/web1.json is named for.
func nameOfFile(source string) string { return strings.TrimSuffix(filepath.Base(source), ".json") }

func (a *answer) open() (doctor.Report, error) {
	if a.problem != "" {
		return doctor.Report{}, errors.New(a.problem)
	}
	value, isSound := doctor.ParseJSON(a.data)
	if !isSound {
		return doctor.Report{}, errors.New("its JSON is broken or cut short")
	}
	if a.isEvent {
		a.target = value.Get("id").Str
	}
	return a.unwrap(value, mostWrappings)
}

// unwrap finds the report in what a carrier has put around it.
func (a *answer) unwrap(value gjson.Result, wrappings int) (doctor.Report, error) {
	at := func(path string) string { return value.Get(path).Str }
	switch {
	case wrappings < 0:
		return doctor.Report{}, errSomethingElse
	case value.Type == gjson.String:
		return a.findIn(value.Str, wrappings)
	case at("command") != "" && value.Get("schema").Num >= 1:
		return doctor.ReadReport(value)
	case at("target") != "" && a.carrier == byFile && slices.Contains(boltStatuses, at("status")):
		a.carrier, a.target = byBolt, hostOfTarget(at("target"))
	}
	// These are from Bolt, from salt --full-return, and from salt-ssh or Salt's events.
	for _, key := range []string{"value", "ret", "return"} {
		if inner := value.Get(key); inner.Exists() {
			return a.unwrap(inner, wrappings-1)
		}
	}
	// Bolt has _output where a task has printed more than a JSON object.
	if printed := cmp.Or(at("stdout"), at("_output")); strings.TrimSpace(printed) != "" {
		return a.findIn(printed, wrappings)
	}
	complaint := cmp.Or(text.Excerpt(at("stderr")), text.Excerpt(at("error.message")),
		text.Excerpt(at("_error.msg")))
	if isJobsResult := a.carrier == byBolt || value.Get("retcode").Exists(); isJobsResult && complaint != "" {
		return doctor.Report{}, errors.New(complaint)
	}
	return doctor.Report{}, failureIn(complaint)
}

// findIn finds the report in what a command printed, which may have a banner or a warning around it.
func (a *answer) findIn(printed string, wrappings int) (doctor.Report, error) {
	start := strings.Index(printed, reportStart)
	if start < 0 {
		start = strings.Index(printed, "{")
	}
	if start >= 0 {
		if value, _, isSound := doctor.CutJSON(printed[start:]); isSound {
			return a.unwrap(value, wrappings-1)
		}
	}
	if strings.TrimSpace(printed) == "" {
		return doctor.Report{}, errors.New("it printed nothing")
	}
	a.silentAt = timeOfJob(printed)
	return doctor.Report{}, failureIn(printed)
}

// knownFailure matches what Salt, a shell or nodetrust says in place of a report.
var knownFailure = regexp.MustCompile(`^(Minion did not return|The minion function caused an exception|` +
	`Passed invalid arguments|ERROR(:| executing) |'[\w.]+' is not available|(sudo|ssh): )|` +
	`\bnodetrust(\.exe)?'?(: | is not )`)

// failureIn repeats what was sent only if it is a known failure. Any JSON object can be read as Salt's answers by
// minion id, so other text may be a secret from a file that was given by mistake.
func failureIn(sent string) error {
	if line := text.Excerpt(sent); knownFailure.MatchString(line) {
		return errors.New(line)
	}
	return errSomethingElse
}

// hostOfTarget drops the transport, the port and any password of a Bolt target that is a URI.
func hostOfTarget(target string) string {
	if uri, err := url.Parse(target); err == nil && uri.Hostname() != "" {
		return uri.Hostname()
	}
	return target[strings.LastIndexByte(target, '@')+1:]
}
