package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/pki"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// CheckName names a check. What stands before a dot names its group.
type CheckName string

// Check is one read-only examination.
type Check struct {
	Name CheckName
	// Tool is empty for a check that spans several.
	Tool    finding.Tool
	Summary string
	// Run returns an error with finding.ErrNotApplicable in its chain if the machine has nothing for it to examine.
	Run func(context.Context, Env) (Result, error)
}

// Checks returns every check, in the order in which they run and are listed.
func Checks() []Check {
	return []Check{
		{"pki.salt", finding.Salt, "the keys of a Salt minion, syndic or master (pki audit)", checkSaltKeys},
		{"pki.puppet", finding.Puppet, "the ssldir and CA of Puppet (pki audit)", checkPuppetKeys},
		{"identity", finding.Conjur, "what the Conjur clients in use would find (identity check)", checkConjur},
		{"ownership.check", "",
			"owners, modes and real access, by the profiles that fit (ownership check)", checkOwners},
		{"ownership.conflicts", finding.Puppet,
			"resources that undo each other in this agent's runs (ownership conflicts)", checkConflicts},
		{"access", finding.Salt, "a Salt master's access rules (access lint)", checkAccessRules},
	}
}

// Selectors are the names by which --only and --skip reach the check.
func (c Check) Selectors() []string {
	group, _, _ := strings.Cut(string(c.Name), ".")
	return []string{string(c.Name), group, string(c.Tool)}
}

// Choose returns the checks that only names, or all if it is empty, less those that skip names.
func Choose(only, skip []string) []Check {
	return slices.DeleteFunc(Checks(), func(check Check) bool {
		isIn := func(names []string) bool {
			return slices.ContainsFunc(check.Selectors(), func(s string) bool { return slices.Contains(names, s) })
		}
		return len(only) > 0 && !isIn(only) || isIn(skip)
	})
}

func checkSaltKeys(_ context.Context, env Env) (Result, error) { return audit(env, finding.Salt) }

func checkPuppetKeys(_ context.Context, env Env) (Result, error) {
	result, err := audit(env, finding.Puppet)
	hasServer := func(i puppetconf.Install) bool { return i.HasServer }
	if slices.ContainsFunc(puppetconf.Installs(env.Machine, ""), hasServer) {
		result.Components = append(result.Components, "puppet-server")
	}
	return result, err
}

func audit(env Env, tool finding.Tool) (Result, error) {
	report, err := pki.Audit(env.Machine, pki.AuditOptions{
		Scope: pki.Scope{Tool: tool}, SaltVersion: env.SaltVersion, At: env.At, ExpiresIn: env.ExpiresIn,
	})
	if err != nil {
		return Result{}, err
	}
	if len(report.Dirs)+len(report.Findings) == 0 {
		return Result{}, finding.ErrNotApplicable
	}
	result := Result{Findings: report.Findings, Evidence: report.Evidence, Expiries: report.Expiries}
	for _, dir := range report.Dirs {
		result.Components = append(result.Components, Component(string(dir.Tool)+"-"+string(dir.Role)))
	}
	if saltversion.Source(report.SaltVersionSource) == saltversion.Assumed {
		result.AssumedSalt = report.SaltVersion
	}
	return result, nil
}

func checkConjur(_ context.Context, env Env) (Result, error) {
	switch hasConjur, findings := identity.Diagnose(env.Machine); {
	case hasConjur:
		return Result{Findings: findings, Components: []Component{"conjur"}}, nil
	case len(findings) > 0: // there may be an identity where the caller cannot look
		return Result{Findings: findings}, nil
	}
	return Result{}, finding.ErrNotApplicable
}

func checkOwners(_ context.Context, env Env) (Result, error) {
	_, findings, err := ownership.Check(env.Machine, ownership.Request{})
	return Result{Findings: findings}, err
}

func checkConflicts(_ context.Context, env Env) (Result, error) {
	_, findings, err := ownership.Conflicts(env.Machine, ownership.Evidence{})
	return Result{Findings: findings}, err
}

func checkAccessRules(_ context.Context, env Env) (Result, error) {
	_, findings, err := access.Lint(env.Machine, access.Options{SaltVersion: env.SaltVersion})
	return Result{Findings: findings}, err
}
