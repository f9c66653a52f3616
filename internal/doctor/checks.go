package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// CheckName names a check. What stands before a dot names its group.
type CheckName string

const liveSalt CheckName = "live.salt"

// The checks that look at daemons, and at whether they can use their files.
const (
	Owners        CheckName = "ownership.check"
	SaltService   CheckName = "service.salt"
	PuppetService CheckName = "service.puppet"
)

// The checks that give a report its evidence.
const (
	SaltKeys       CheckName = "pki.salt"
	PuppetKeys     CheckName = "pki.puppet"
	ConjurIdentity CheckName = "identity"
)

// Check is one read-only examination.
type Check struct {
	Name CheckName
	// Tool is empty for a check that spans several.
	Tool    finding.Tool
	Summary string
	// Extends is set on a live check, and names the check whose files it holds against a server.
	Extends CheckName
	// Run returns an error with finding.ErrNotApplicable in its chain if the machine has nothing for it to examine.
	Run func(context.Context, Env) (Result, error)
}

// Checks returns every check, in the order in which they run and are listed.
func Checks() []Check {
	return []Check{
		{Name: SaltKeys, Tool: finding.Salt, Run: checkSaltKeys,
			Summary: "the keys of a Salt minion, syndic or master (pki audit)"},
		{Name: PuppetKeys, Tool: finding.Puppet, Run: checkPuppetKeys,
			Summary: "the ssldir and CA of Puppet (pki audit)"},
		{Name: ConjurIdentity, Tool: finding.Conjur, Run: checkConjur,
			Summary: "what the Conjur clients in use would find (identity check)"},
		{Name: Owners, Run: checkOwners,
			Summary: "the owners and modes of the services' files, and whether the services can use them (ownership " +
				"check)"},
		{Name: "ownership.conflicts", Tool: finding.Puppet, Run: checkConflicts,
			Summary: "resources that undo each other in this agent's runs (ownership conflicts)"},
		{Name: "access", Tool: finding.Salt, Run: checkAccessRules,
			Summary: "a Salt master's access rules (access lint)"},
		{Name: SaltService, Tool: finding.Salt, Run: checkSaltServices,
			Summary: "whether Salt's daemons are running, and what the end of each one's log says"},
		{Name: PuppetService, Tool: finding.Puppet, Run: checkPuppetServices,
			Summary: "whether Puppet's agent and server are running, and how the last run went"},
		{Name: liveSalt, Tool: finding.Salt, Extends: SaltKeys, Run: askSaltMasters,
			Summary: "what the masters of a Salt minion, syndic or proxy minion answer"},
		{Name: "live.puppet", Tool: finding.Puppet, Extends: PuppetKeys, Run: askPuppetServers,
			Summary: "what the servers and the CA of a Puppet agent answer"},
		{Name: "live.conjur", Tool: finding.Conjur, Extends: ConjurIdentity, Run: askConjur,
			Summary: "whether the Conjur appliance answers, and accepts the API key that each client finds"},
	}
}

// Selectors are the names by which --only and --skip reach the check.
func (c Check) Selectors() []string {
	selectors := []string{string(c.Name), c.Name.group(), string(c.Tool)}
	if c.IsLive() {
		selectors = append(selectors, string(c.Extends), c.Extends.group())
	}
	return selectors
}

// IsLive reports whether the check asks a server.
func (c Check) IsLive() bool { return c.Extends != "" }

func (n CheckName) group() string {
	group, _, _ := strings.Cut(string(n), ".")
	return group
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

func checkSaltKeys(_ context.Context, env Env) (Result, error) { return audit(env, salt.Audit) }

func askSaltMasters(ctx context.Context, env Env) (Result, error) {
	report, err := salt.AskMasters(ctx, env.Machine, env.Inquiry)
	return Result{Findings: report.Findings, Services: report.Services, Withdraws: report.Settles}, err
}

func checkPuppetKeys(_ context.Context, env Env) (Result, error) {
	result, err := audit(env, puppet.Audit)
	hasServer := func(i puppetconf.Install) bool { return i.HasServer }
	if slices.ContainsFunc(puppetconf.Installs(env.Machine, ""), hasServer) {
		result.Components = append(result.Components, "puppet-server")
	}
	return result, err
}

// auditFunc is a tool's audit of its key directories.
type auditFunc func(*machine.Machine, keydir.AuditOptions, inquiry.Inquiry, *keydir.Report) error

func audit(env Env, run auditFunc) (Result, error) {
	var report keydir.Report
	if err := run(env.Machine, env.AuditOptions(), env.Inquiry, &report); err != nil {
		return Result{}, err
	}
	report.Sort()
	if len(report.Dirs)+len(report.Findings) == 0 {
		return Result{}, finding.ErrNotApplicable
	}
	result := Result{
		Findings: report.Findings, Evidence: report.Evidence, Uplinks: report.Uplinks, Expiries: report.Expiries,
	}
	result.Waiting = Waiting{
		Pending: report.Counts.Pending, Rejected: report.Counts.Rejected, Requests: report.WaitingRequests,
	}
	for _, dir := range report.Dirs {
		result.Components = append(result.Components, Component(string(dir.Tool)+"-"+string(dir.Role)))
	}
	if saltversion.Source(report.SaltVersionSource) == saltversion.Assumed {
		result.AssumedSalt = report.SaltVersion
	}
	return result, nil
}

func checkConjur(_ context.Context, env Env) (Result, error) {
	if err := env.Machine.EnvironmentErr(); err != nil {
		return Result{}, err // a registry that cannot be read is no sign of Conjur
	}
	switch diagnosis := identity.Diagnose(env.Machine, env.At, env.ExpiresIn); {
	case diagnosis.Applies:
		result := Result{Findings: diagnosis.Findings, Components: []Component{"conjur"}}
		result.Evidence = identity.Evidence(env.Machine)
		clients := finding.Service{Name: identity.ServiceName}
		clients.Reads = func(f finding.Finding) bool { return f.Check == string(ConjurIdentity) }
		for _, login := range result.Evidence {
			clients.ID = login.ID
		}
		result.Services = []finding.Service{clients}
		for _, p := range diagnosis.Pinned {
			result.Expiries = append(result.Expiries, keydir.Expiry{
				Path: p.Source, Kind: "certificate", NotAfter: p.Certificate.NotAfter,
				Name: cmp.Or(p.Certificate.Subject.CommonName, p.Certificate.Subject.String()),
			})
		}
		return result, nil
	case len(diagnosis.Findings) > 0: // there may be an identity where the caller cannot look
		return Result{Findings: diagnosis.Findings}, nil
	}
	return Result{}, finding.ErrNotApplicable
}

func askConjur(ctx context.Context, env Env) (Result, error) {
	diagnosis, err := identity.DiagnoseLive(ctx, env.Machine, env.Timeout)
	services := []finding.Service{diagnosis.Proof}
	return Result{Findings: diagnosis.Findings, Services: services, Withdraws: diagnosis.Settles}, err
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

func askPuppetServers(ctx context.Context, env Env) (Result, error) {
	report, err := puppet.Live(ctx, env.Machine, env.AuditOptions(), env.Inquiry)
	return Result{Findings: report.Findings, Services: report.Services, Withdraws: report.Settles}, err
}

func checkSaltServices(_ context.Context, env Env) (Result, error) {
	report, err := saltservice.Check(env.Machine, env.Asked)
	return Result{Findings: report.Findings, Services: report.Services}, err
}

func checkPuppetServices(_ context.Context, env Env) (Result, error) {
	report, err := puppet.Services(env.Machine, env.Asked)
	return Result{Findings: report.Findings, Services: report.Services}, err
}
