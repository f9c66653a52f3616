package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// checkRun is a check with what it returned.
type checkRun struct {
	Check
	env      Env
	isChosen bool
	result   Result
	err      error
}

// gathered is what the checks saw.
type gathered struct {
	Result
	runs   []*checkRun
	proofs []proof
	// audited are the tools whose keys were examined.
	audited []finding.Tool
	asked   inquiry.Asked
}

// gather runs the checks. If some servers are to be spared, it first looks at the machine alone.
func gather(ctx context.Context, env Env) *gathered {
	if !env.IsLive() || len(env.OnlyInTrouble) == 0 {
		return runChecks(ctx, env, nil)
	}
	alone := env
	alone.Asked = inquiry.Files
	local := runChecks(ctx, alone, nil)
	troubled := local.troubledTools()
	spared := slices.DeleteFunc(slices.Clone(env.OnlyInTrouble), func(tool finding.Tool) bool {
		return slices.Contains(troubled, tool)
	})
	if !slices.ContainsFunc(local.audited, func(tool finding.Tool) bool { return !slices.Contains(spared, tool) }) &&
		len(troubled) == 0 {
		return local
	}
	return runChecks(ctx, env, spared)
}

// runChecks asks all servers at once, but for those of the spared tools, and reads the files meanwhile.
func runChecks(ctx context.Context, env Env, spared []finding.Tool) *gathered {
	all := &gathered{asked: env.Asked}
	for _, check := range Checks() {
		run := &checkRun{Check: check, env: env}
		if slices.Contains(spared, check.Tool) {
			run.env.Asked = inquiry.Files
		}
		if i := slices.IndexFunc(env.Checks, func(chosen Check) bool { return chosen.Name == check.Name }); i >= 0 {
			run.Check, run.isChosen = env.Checks[i], true
		}
		if !check.IsLive() || run.env.IsLive() {
			all.runs = append(all.runs, run)
		}
	}
	var live parallel.Group
	for _, run := range all.runs {
		if run.isChosen && run.IsLive() {
			live.Go(func() { run.result, run.err = run.Run(ctx, run.env) })
		}
	}
	for _, run := range all.runs {
		if run.isChosen && !run.IsLive() {
			run.result, run.err = run.Run(ctx, run.env)
		}
	}
	live.Wait()
	for _, run := range all.runs {
		all.add(run)
	}
	return all
}

func (run *checkRun) applies() bool { return !errors.Is(run.err, finding.ErrNotApplicable) }

func (run *checkRun) status(all finding.List) Status {
	switch {
	case !run.isChosen:
		return Skipped
	case !run.applies():
		return NotApplicable
	}
	isAnothers := func(f finding.Finding) bool { return f.Check != string(run.Name) }
	return StatusOf(slices.DeleteFunc(slices.Clone(all), isAnothers)...)
}

// add adds what one check saw.
func (all *gathered) add(run *checkRun) {
	result := run.result
	if run.applies() && run.err != nil {
		result.Findings.CouldNotCheck(string(run.Name), run.err)
	}
	if result.Withdraws != nil {
		all.Findings = slices.DeleteFunc(all.Findings, result.Withdraws)
	}
	// The findings of a check that does not apply say why it leaves out something that the machine has.
	if run.applies() || len(all.Components) > 0 {
		for _, f := range result.Findings {
			f.Check = string(run.Name)
			all.Findings = append(all.Findings, f)
		}
	}
	if !run.applies() {
		return
	}
	all.addServices(run.Check, result.Services)
	if run.isChosen && slices.Contains([]CheckName{SaltKeys, PuppetKeys, ConjurIdentity}, run.Name) && run.err == nil {
		all.audited = append(all.audited, run.Tool)
	}
	all.Evidence = append(all.Evidence, result.Evidence...)
	all.Uplinks = append(all.Uplinks, result.Uplinks...)
	all.Components = append(all.Components, result.Components...)
	all.Expiries = append(all.Expiries, result.Expiries...)
	all.AssumedSalt = cmp.Or(result.AssumedSalt, all.AssumedSalt)
	all.Waiting.Pending += result.Waiting.Pending
	all.Waiting.Rejected += result.Waiting.Rejected
	all.Waiting.Requests += result.Waiting.Requests
}
