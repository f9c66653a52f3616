// Package doctor runs every read-only check that fits a machine, and sums up what they found.
package doctor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
)

// Options say what to check, and by what measure.
type Options struct {
	// Checks are those to run, from Choose. The others are reported as skipped.
	Checks []Check
	// SaltVersion is the master's. Empty means the installed one, else the newest known.
	SaltVersion string
	// At is when dates are judged; zero means now. What ends within ExpiresIn of it gets a warning.
	At        time.Time
	ExpiresIn time.Duration
}

// Env is what a check looks at.
type Env struct {
	Machine *machine.Machine
	Options
}

// Result is what one check saw. It may come with an error, and then holds what was seen before it.
type Result struct {
	Findings   finding.List
	Evidence   []finding.Evidence
	Components []Component
	Expiries   []keydir.Expiry
	// AssumedSalt is the version that Salt's keys were judged by, if none was installed or given.
	AssumedSalt string
}

// Examine runs the checks. It fails only on options that make no sense: a check that fails
// is a finding, and neither stops the others nor passes for health.
func Examine(ctx context.Context, m *machine.Machine, options Options) (Diagnosis, finding.List, error) {
	if options.SaltVersion != "" {
		if _, err := saltversion.Parse(options.SaltVersion); err != nil {
			return Diagnosis{}, nil, err
		}
	}
	if options.At.IsZero() {
		options.At = m.Now()
	}
	env := Env{Machine: m.WithSettingsCache(), Options: options}
	diagnosis := Diagnosis{Asked: AskedFiles, Time: m.Now().UTC().Truncate(time.Second)}
	var all Result
	for _, check := range Checks() {
		status := Skipped
		if slices.ContainsFunc(options.Checks, func(chosen Check) bool { return chosen.Name == check.Name }) {
			status = all.add(ctx, check, env)
		}
		diagnosis.Checks = append(diagnosis.Checks, CheckStatus{check.Name, check.Summary, status})
	}
	findings := all.Findings.Sorted()
	diagnosis.Components = slices.Compact(slices.Sorted(slices.Values(all.Components)))
	diagnosis.Evidence, diagnosis.Expiries = all.Evidence, all.Expiries
	diagnosis.Status = statusOf(findings)
	diagnosis.Verdict = diagnosis.verdict(findings, all.AssumedSalt)
	return diagnosis, findings, nil
}

// add runs one check, and adds what it saw.
func (all *Result) add(ctx context.Context, check Check, env Env) Status {
	result, err := check.Run(ctx, env)
	applies := !errors.Is(err, finding.ErrNotApplicable)
	if applies && err != nil {
		result.Findings.CouldNotCheck(string(check.Name), err)
	}
	// The findings of a check that does not apply say why it leaves out something that the machine has.
	if applies || len(all.Components) > 0 {
		for _, f := range result.Findings {
			f.Check = string(check.Name)
			all.Findings = append(all.Findings, f)
		}
	}
	if !applies {
		return NotApplicable
	}
	all.Evidence = append(all.Evidence, result.Evidence...)
	all.Components = append(all.Components, result.Components...)
	all.Expiries = append(all.Expiries, result.Expiries...)
	if result.AssumedSalt != "" {
		all.AssumedSalt = result.AssumedSalt
	}
	return statusOf(result.Findings)
}
