package commands

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// exitCode is the process's answer.
type exitCode int

const (
	exitYes exitCode = iota
	exitNo
	exitInvalid
	exitUnknown
)

// answer is a command's own verdict. Most commands have none, and their findings decide.
type answer int

const (
	byFindings answer = iota
	yes
	no
	// undecided goes with an error, and gives exit 3 whatever else was found.
	undecided
)

func answerOf(b bool) answer {
	if b {
		return yes
	}
	return no
}

// result is a command's own part of the report: a struct that is marshalled as the
// JSON "result", and that prints itself as text.
type result interface{ print(*printer) }

// outcome is what a command hands back.
type outcome struct {
	result   result
	findings finding.List
	answer   answer
	// changes counts what was changed or, with --check, what would be.
	changes int
	// restarts are the services whose files were changed.
	restarts []plan.Restart
	// valueOnly makes value all that standard output holds; the findings then go to standard error.
	valueOnly bool
	value     string
	// largeResult, unless nil, writes JSON that is too large to be held. It stands for both result and value.
	largeResult func(io.Writer) error
	// secret keeps the file of --out private.
	secret bool
}

// changeResult is the result of a command that writes. Others embed it.
type changeResult struct {
	Changes []plan.Change `json:"changes"`
}

func (r changeResult) print(p *printer) { p.changes(r.Changes) }

// changeOutcome is the outcome of a command whose result is its changes alone.
func changeOutcome(changes []plan.Change, findings finding.List) outcome {
	return outcome{result: changeResult{changes}, findings: findings, changes: len(changes)}
}

// documentResult is the result of a command whose output is a file to be saved.
type documentResult struct {
	Text string `json:"text"`
}

func (documentResult) print(*printer) {}

func documentOutcome(text string) outcome {
	return outcome{result: documentResult{text}, valueOnly: true, value: strings.TrimSuffix(text, "\n")}
}

// report is a judged outcome.
type report struct {
	finding.Report[result]
	outcome outcome
	exit    exitCode
	// isCutShort means that the command ended with an error, whatever exit code its findings give.
	isCutShort bool
}

type noResult struct{}

func (noResult) print(*printer) {}

// judge turns what a command returned into its exit code and report.
func (c *call) judge(o outcome, err error) report {
	isCutShort := err != nil
	if refusal, ok := finding.Refusal(err); ok {
		o.findings, o.answer, err = append(o.findings, refusal), no, nil
	}
	least := finding.Severity(c.text(failOnFlag))
	proven := o.answer == no || o.answer == byFindings && (o.findings.Proves(least) || c.dryRun() && o.changes > 0)
	if err != nil && !finding.IsInvalid(err) && proven {
		o.findings.CouldNotCheck(c.name(), err)
		err = nil
	}
	r := report{outcome: o, isCutShort: isCutShort, Report: finding.Report[result]{
		Schema: finding.Schema, Command: c.name(), Host: c.host(), Changed: o.changes > 0 && !c.dryRun(),
		Findings: o.findings.Sorted(), Result: cmp.Or[result](o.result, noResult{}),
	}}
	incomplete := r.Findings.With(finding.Incomplete)
	for i, f := range r.Findings {
		r.Findings[i].Message = text.Sentence(f.Message, f.Subject)
	}
	switch {
	case err != nil:
		r.fail(err)
	case proven:
		r.exit = exitNo
	case len(incomplete) > 0 && o.answer != yes:
		r.exit, r.Error = exitUnknown, &finding.Failure{Message: incomplete[0].Message}
		if len(incomplete) > 1 {
			r.Error.Message += fmt.Sprintf(" (and %d more)", len(incomplete)-1)
		}
	default:
		r.OK = true
	}
	return r
}

func (r *report) fail(err error) {
	r.OK, r.exit, r.Error = false, exitUnknown, &finding.Failure{Message: oneLine(err)}
	if finding.IsInvalid(err) {
		r.exit = exitInvalid
	}
	if advice := finding.Advice(err); advice != "" {
		r.Error.Message += "; " + advice
	}
}

// oneLine words errors that were joined as one sentence.
func oneLine(err error) string {
	var parts []string
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		parts = lists.Map(joined.Unwrap(), error.Error)
	}
	if strings.Join(parts, "\n") == err.Error() {
		return strings.Join(parts, "; ")
	}
	return err.Error()
}

// host is the examined machine's name, or the caller's for a disk that records none.
func (c *call) host() string {
	own, _ := os.Hostname()
	if c.m == nil {
		return own
	}
	return cmp.Or(c.m.Hostname(), own)
}
