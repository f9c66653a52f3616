package commands

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	doctorOnlyFlag = &cli.StringSliceFlag{
		Name:  "only",
		Usage: "run just this `CHECK`, or those of a group or tool such as pki or salt",
	}
	doctorSkipFlag = &cli.StringSliceFlag{Name: "skip", Usage: "leave this `CHECK`, group or tool out"}
	doctorListFlag = &cli.BoolFlag{Name: "list-checks", Usage: "list the checks, and run none"}
	formatFlag     = newFormatFlag(map[string]format{
		"nagios":     {render: renderNagios, exit: nagiosExit},
		"prometheus": {render: renderPrometheus, omitsError: true},
		"facts":      {render: renderFacts, omitsError: true},
	})
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Run every read-only check that fits this machine",
		Description: describe(`Finds what the machine has of Salt, Puppet and Conjur, checks it, groups the
findings by cause with the next command for each, and ends in a verdict. It uses
no network and writes nothing. Exits 1 for a fault, and otherwise 3 if a check
could not run. With --format nagios the exit codes are Nagios's.`,
			example{"What is wrong here?", "nodetrust doctor"},
			example{"A machine that does not boot, from its disk", "nodetrust doctor --root /mnt/disk"},
			example{"Every Salt minion", "salt '*' cmd.run 'nodetrust doctor --json' --out=json --static"},
			example{
				"For node_exporter, from cron",
				"nodetrust doctor --format prometheus --out /var/lib/prometheus/node-exporter/nodetrust.prom",
			},
		),
		Flags: []cli.Flag{
			doctorOnlyFlag, doctorSkipFlag, doctorListFlag, formatFlag, saltVersionFlag, expiresInFlag, atFlag,
		},
		Action: action(runDoctor),
	}
}

// status is how a check, or the whole machine, came out.
type status string

const (
	statusPassed  status = "passed"
	statusWarning status = "warning"
	statusFailed  status = "failed"
	// statusUnknown is a check that could not run, in whole or in part, and proved no error.
	statusUnknown       status = "unknown"
	statusNotApplicable status = "not-applicable"
	statusSkipped       status = "skipped"
)

func statusOf(findings finding.List) status {
	switch {
	case findings.Proves(finding.Error):
		return statusFailed
	case len(findings.With(finding.Incomplete)) > 0:
		return statusUnknown
	case findings.Proves(finding.Warning):
		return statusWarning
	}
	return statusPassed
}

type doctorResult struct {
	Status     status        `json:"status"`
	Verdict    string        `json:"verdict"`
	Asked      string        `json:"asked"`
	Components []string      `json:"components"`
	Checks     []checkResult `json:"checks"`
	Expiries   []pki.Expiry  `json:"expiries"`

	findings finding.List
	at       time.Time
	// assumedSalt is the version that Salt's keys were judged by, if none was installed or given.
	assumedSalt string
}

type checkResult struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	Status  status `json:"status"`
}

type doctorListResult struct {
	Checks []checkResult `json:"checks"`
}

func (r doctorListResult) print(p *printer) {
	var rows [][]string
	for _, check := range r.Checks {
		rows = append(rows, []string{check.Name, check.Summary})
	}
	p.table(rows)
}

func runDoctor(c *call) (outcome, error) {
	if format := c.text(formatFlag); format != "text" && format != "json" && (c.has(jsonFlag) || c.has(doctorListFlag)) {
		return outcome{}, c.usageError("--format %s goes with neither --json nor --list-checks", format)
	}
	chosen, err := c.chosenChecks()
	if err != nil {
		return outcome{}, err
	}
	if c.has(doctorListFlag) {
		var list doctorListResult
		for _, check := range chosen {
			list.Checks = append(list.Checks, checkResult{check.name, check.summary, statusSkipped})
		}
		return outcome{result: list}, nil
	}
	e, err := newExamination(c)
	if err != nil {
		return outcome{}, err
	}
	for _, check := range doctorChecks() {
		status := statusSkipped
		if slices.ContainsFunc(chosen, func(other doctorCheck) bool { return other.name == check.name }) {
			status = e.run(check)
		}
		e.Checks = append(e.Checks, checkResult{check.name, check.summary, status})
	}
	r := e.doctorResult
	slices.Sort(r.Components)
	r.findings, r.Components = r.findings.Sorted(), slices.Compact(r.Components)
	r.Status, r.Verdict = statusOf(r.findings), r.verdict()
	return outcome{result: r, findings: r.findings}, nil
}

func (c *call) chosenChecks() ([]doctorCheck, error) {
	var names []string
	for _, check := range doctorChecks() {
		names = append(names, check.selectors()...)
	}
	for _, name := range slices.Concat(c.list(doctorOnlyFlag), c.list(doctorSkipFlag)) {
		if !slices.Contains(names, name) {
			return nil, finding.Invalidf("there is no check %q%s; nodetrust doctor --list-checks names them, and each takes a flag of its own", name, suggest(name, names, ""))
		}
	}
	chosen := slices.DeleteFunc(doctorChecks(), func(check doctorCheck) bool {
		named := func(f cli.Flag) bool {
			return slices.ContainsFunc(check.selectors(), func(s string) bool { return slices.Contains(c.list(f), s) })
		}
		return c.has(doctorOnlyFlag) && !named(doctorOnlyFlag) || named(doctorSkipFlag)
	})
	if len(chosen) == 0 {
		return nil, c.usageError("--only and --skip leave no check")
	}
	return chosen, nil
}

func (r doctorResult) checksThat(statuses ...status) []string {
	var names []string
	for _, check := range r.Checks {
		if slices.Contains(statuses, check.Status) {
			names = append(names, check.Name)
		}
	}
	return names
}

// tally counts the errors, the warnings, and what could not be checked.
func tally(findings finding.List) (errors, warnings, unchecked int) {
	for _, f := range findings {
		switch {
		case f.ID == finding.Incomplete:
			unchecked++
		case f.Severity == finding.Error:
			errors++
		case f.Severity == finding.Warning:
			warnings++
		}
	}
	return errors, warnings, unchecked
}

func (r doctorResult) verdict() string {
	ran, skipped := r.checksThat(statusPassed, statusWarning, statusFailed, statusUnknown), r.checksThat(statusSkipped)
	switch {
	case len(ran) == 0 && len(skipped) > 0:
		return "nothing to check: none of the chosen checks fits this machine"
	case len(ran) == 0:
		return "nothing to check: this machine has no Salt, Puppet or Conjur identity"
	}
	errors, warnings, unchecked := tally(r.findings)
	parts := []string{text.Count(errors, "error"), text.Count(warnings, "warning")}
	if unchecked > 0 {
		parts = append(parts, text.Count(unchecked, "thing")+" that could not be checked")
	}
	word := map[status]string{statusPassed: "healthy", statusWarning: "working", statusFailed: "broken", statusUnknown: "could not tell"}[statusOf(r.findings)]
	verdict := fmt.Sprintf("%s: %s, from %s", word, text.Join(parts), text.Count(len(ran), "check"))
	if len(skipped) > 0 {
		verdict += fmt.Sprintf(" (%d skipped)", len(skipped))
	}
	verdict += ". Only this machine's files were read; no server was asked"
	if r.assumedSalt != "" {
		verdict += ". Salt's version is not visible here, so " + r.assumedSalt + " was assumed"
	}
	return verdict
}

func (r doctorResult) print(p *printer) {
	p.tookFindings = true
	if len(r.Components) > 0 {
		p.line("found: %s", strings.Join(r.Components, ", "))
	}
	for _, group := range groupByCause(r.findings) {
		p.line("")
		p.line("%s", group.cause)
		p.findings(withSharedFixOnce(group.findings))
	}
	if len(r.Components)+len(r.findings) > 0 {
		p.line("")
	}
	for _, status := range []status{statusFailed, statusUnknown, statusWarning, statusPassed} {
		if names := r.checksThat(status); len(names) > 0 {
			p.line("%s: %s", status, strings.Join(names, ", "))
		}
	}
	p.line("verdict: %s", r.Verdict)
}
