package fleet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
)

// document is the part of a doctor.Report that is used here, or else a carrier's wrapping of one.
type document struct {
	Schema   int               `json:"schema"`
	Command  string            `json:"command"`
	Host     string            `json:"host"`
	Findings []reportedFinding `json:"findings"`
	Result   struct {
		Status     doctor.Status      `json:"status"`
		Asked      inquiry.Asked      `json:"asked"`
		Time       *time.Time         `json:"time"`
		Components []doctor.Component `json:"components"`
		Expiries   []keydir.Expiry    `json:"expiries"`
		Evidence   []finding.Evidence `json:"evidence"`
		Listed     bool               `json:"listed"`
		Uplinks    []finding.Uplink   `json:"uplinks"`
		Machine    doctor.Marks       `json:"machine"`
	} `json:"result"`
	Error *finding.Failure `json:"error"`

	// Target and Value are one of Bolt's results. Output is what a task printed, if that was no JSON object.
	Target    string          `json:"target"`
	Value     json.RawMessage `json:"value"`
	Output    string          `json:"_output"`
	BoltError boltError       `json:"_error"`
	// Stdout and Stderr are from cmd.run_all, or from a command that Bolt ran.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Ret is from salt --full-return, and Return from salt-ssh.
	Ret    json.RawMessage `json:"ret"`
	Return json.RawMessage `json:"return"`
}

type boltError struct {
	Message string `json:"msg"`
}

type reportedFinding struct {
	Finding
	Remedy *reportedRemedy `json:"remedy"`
}

// mostWrappings is as many as any carrier puts around a report.
const mostWrappings = 4

// decode returns the host that has sent the answer.
func (a answer) decode(options Options) *Host {
	var report document
	err := errors.New(a.problem)
	if a.problem == "" {
		report, err = a.unwrap(a.data, mostWrappings)
	}
	if err == nil {
		err = report.check()
	}
	if a.carrier == bySalt && a.target == "local" { // That is salt-call, and no minion's id.
		a.target = ""
	}
	h := &Host{Target: a.target, Source: a.file, origin: a.origin, hasReport: err == nil}
	if a.line > 1 {
		h.Source += ":" + strconv.Itoa(a.line)
	}
	if err != nil {
		h.Name = cmp.Or(a.target, report.Host, nameOfFile(h.Source))
		h.couldNotCheck("no report: " + err.Error())
		return h
	}
	h.Name = cmp.Or(report.Host, a.target, nameOfFile(h.Source))
	h.take(report, options)
	return h
}

// nameOfFile is the host that a file such as reports/web1.json is named for.
func nameOfFile(source string) string { return strings.TrimSuffix(filepath.Base(source), ".json") }

// unwrap finds the report in a JSON value.
func (a *answer) unwrap(data []byte, wrappings int) (d document, err error) {
	var printed string
	switch {
	case wrappings < 0:
		return d, errors.New("it sent something else")
	case data[0] == '"' && json.Unmarshal(data, &printed) == nil:
		return a.findIn(printed, wrappings)
	case data[0] != '{':
		return d, errors.New("it sent something else")
	}
	err = json.Unmarshal(data, &d)
	_, isBroken := errors.AsType[*json.SyntaxError](err)
	switch {
	case isBroken:
		return d, errors.New("its JSON is broken or cut short")
	case d.Command != "" && (d.Command != "doctor" || d.Schema > finding.Schema):
		return d, nil // check says why its keys may not fit.
	case d.Command != "" && err != nil:
		return d, fmt.Errorf("the report is damaged: %w", err)
	case d.Command != "":
		return d, nil
	case d.Target != "" && a.carrier == byFile:
		a.carrier, a.target = byBolt, hostOfTarget(d.Target)
	}
	for _, inner := range []json.RawMessage{d.Value, d.Ret, d.Return} {
		if len(inner) > 0 {
			return a.unwrap(inner, wrappings-1)
		}
	}
	if printed = cmp.Or(d.Stdout, d.Output); strings.TrimSpace(printed) != "" {
		return a.findIn(printed, wrappings)
	}
	if d.Error != nil {
		printed = d.Error.Message
	}
	return d, errors.New(cmp.Or(excerpt(d.Stderr), excerpt(printed), excerpt(d.BoltError.Message),
		"it sent something else"))
}

// findIn finds the report in what a command printed, which may have a banner or a warning around it.
func (a *answer) findIn(printed string, wrappings int) (document, error) {
	start := strings.Index(printed, reportStart)
	if start < 0 {
		start = strings.Index(printed, "{")
	}
	var value json.RawMessage
	if start < 0 || json.NewDecoder(strings.NewReader(printed[start:])).Decode(&value) != nil {
		return document{}, errors.New(cmp.Or(excerpt(printed), "it printed nothing"))
	}
	return a.unwrap(bytes.TrimSpace(value), wrappings-1)
}

// hostOfTarget drops the transport, the port and any password of a Bolt target that is a URI.
func hostOfTarget(target string) string {
	if uri, err := url.Parse(target); err == nil && uri.Hostname() != "" {
		return uri.Hostname()
	}
	return target[strings.LastIndexByte(target, '@')+1:]
}

// excerpt is the start of the first line of what a host sent in place of a report.
func excerpt(sent string) string {
	const most = 200
	line, _, _ := strings.Cut(strings.TrimSpace(text.ToLF(sent)), "\n")
	if len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "..."
	}
	return line
}

// check says why a document is no report that can be merged.
func (d document) check() error {
	hasOddSeverity := func(f reportedFinding) bool {
		return f.Severity != finding.Error && f.Severity != finding.Warning && f.Severity != finding.Info
	}
	switch {
	case d.Schema > finding.Schema:
		return fmt.Errorf("the report has schema %d, which needs a newer nodetrust", d.Schema)
	case d.Command != "doctor":
		return fmt.Errorf("it is the output of nodetrust %s, not of doctor", excerpt(d.Command))
	case d.Result.Status == "" && d.Error != nil:
		return errors.New("doctor failed: " + d.Error.Message)
	case d.Result.Status == "":
		return errors.New("the report has no result")
	case slices.ContainsFunc(d.Findings, hasOddSeverity):
		return errors.New("the report has a finding of an unknown severity")
	}
	return nil
}

// take keeps what is needed of a report.
func (h *Host) take(report document, options Options) {
	r := report.Result
	h.Time, h.Components, h.asked, h.marks = r.Time, r.Components, r.Asked, r.Machine
	h.evidence = slices.DeleteFunc(r.Evidence, func(e finding.Evidence) bool { return e.Fingerprint == "" })
	if h.uplinks = r.Uplinks; r.Listed {
		h.list = h
	}
	for _, expiry := range r.Expiries {
		// What had ended when the report was made is among its findings.
		isAhead := expiry.NotAfter.After(options.Now) || h.Time != nil && expiry.NotAfter.After(*h.Time)
		if isAhead && !expiry.NotAfter.After(options.Now.Add(options.ExpiresIn)) {
			h.expiries = append(h.expiries, expiry)
		}
	}
	roots := map[finding.ID]bool{}
	for _, f := range report.Findings {
		roots[f.ID] = roots[f.ID] || f.CausedBy == ""
	}
	for _, f := range report.Findings {
		if !roots[f.CausedBy] {
			f.CausedBy = ""
		}
		f.remedy = h.vetted(f)
		f.Fix = f.remedy.String()
		h.Findings = append(h.Findings, f.Finding)
	}
	if status := statusOf(h.Findings); r.Status != doctor.Passed && r.Status != doctor.Warning &&
		status != doctor.Failed && status != doctor.Unknown {
		h.couldNotCheck("the report has the status " + excerpt(string(r.Status)) + ", and no finding that says why")
	}
}

func (h *Host) couldNotCheck(message string) {
	remedy := finding.NeedsPerson.Remedy(finding.Do("fetch its report another way, such as over ssh").
		By(h.shell().Call("nodetrust", "doctor", "--json")).On(h.target))
	if h.target == "" {
		remedy = finding.Manual("look at that part of the input, and fetch the report again")
	}
	h.add(finding.New(finding.Warning, finding.Incomplete, cmp.Or(h.target, h.Source), message, remedy))
}
