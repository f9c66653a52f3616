package commands

import (
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppetconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/pki"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// doctorCheck is one read-only command as doctor runs it.
type doctorCheck struct {
	// tool is empty for a check that spans several.
	name, tool, summary string
	run                 func(*examination) (applies bool, findings finding.List, err error)
}

func doctorChecks() []doctorCheck {
	return []doctorCheck{
		{"pki.salt", "salt", "the keys of a Salt minion, syndic or master (pki audit)", func(e *examination) (bool, finding.List, error) { return e.audit(pki.Salt) }},
		{"pki.puppet", "puppet", "the ssldir and CA of Puppet (pki audit)", func(e *examination) (bool, finding.List, error) { return e.audit(pki.Puppet) }},
		{"identity", "conjur", "what the Conjur clients in use would find (identity check)", (*examination).identity},
		{"ownership.check", "", "owners, modes and real access, by the profiles that fit (ownership check)", func(e *examination) (bool, finding.List, error) {
			_, findings, err := ownership.Check(e.m, ownership.Request{})
			return !errors.Is(err, ownership.ErrNotApplicable), findings, err
		}},
		{"ownership.conflicts", "puppet", "fights in this agent's catalog and reports (ownership conflicts)", func(e *examination) (bool, finding.List, error) {
			_, findings, err := ownership.Conflicts(e.m, ownership.Evidence{})
			return !errors.Is(err, ownership.ErrNotApplicable), findings, err
		}},
		{"access", "salt", "a Salt master's access rules (access lint)", func(e *examination) (bool, finding.List, error) {
			_, findings, err := access.Lint(e.m, access.Options{SaltVersion: e.options.SaltVersion})
			return !errors.Is(err, access.ErrNoMaster), findings, err
		}},
	}
}

// selectors are the names by which --only and --skip reach the check.
func (check doctorCheck) selectors() []string {
	group, _, _ := strings.Cut(check.name, ".")
	return []string{check.name, group, check.tool}
}

// examination is a doctorResult in the making.
type examination struct {
	doctorResult
	m       *machine.Machine
	options pki.AuditOptions
}

func newExamination(c *call) (*examination, error) {
	options, err := c.auditOptions()
	if err == nil && options.SaltVersion != "" {
		_, err = saltversion.Parse(options.SaltVersion)
	}
	if options.At.IsZero() {
		options.At = c.m.Now()
	}
	return &examination{doctorResult: doctorResult{Asked: "files", at: options.At}, m: c.m, options: options}, err
}

// run lets no check's failure stop the others, nor pass for health.
func (e *examination) run(check doctorCheck) status {
	applies, findings, err := check.run(e)
	if !applies {
		if len(e.Components) > 0 {
			e.findings = append(e.findings, findings...) // why it leaves out something that the machine has
		}
		return statusNotApplicable
	}
	if err != nil {
		findings.CouldNotCheck(check.name, err)
	}
	e.findings = append(e.findings, findings...)
	return statusOf(findings)
}

func (e *examination) audit(tool pki.Tool) (bool, finding.List, error) {
	options := e.options
	options.Tool = tool
	audit, err := pki.Audit(e.m, options)
	if err != nil {
		return true, nil, err
	}
	for _, dir := range audit.Dirs {
		e.Components = append(e.Components, string(dir.Tool)+"-"+string(dir.Role))
	}
	if tool == pki.Puppet && slices.ContainsFunc(puppetconf.Installs(e.m, ""), func(i puppetconf.Install) bool { return i.HasServer }) {
		e.Components = append(e.Components, "puppet-server")
	}
	if audit.SaltVersionSource == string(saltversion.Assumed) {
		e.assumedSalt = audit.SaltVersion
	}
	e.Expiries = append(e.Expiries, audit.Expiries...)
	return len(audit.Dirs)+len(audit.Findings) > 0, audit.Findings, nil
}

func (e *examination) identity() (bool, finding.List, error) {
	applies, findings := identity.Diagnose(e.m)
	if applies {
		e.Components = append(e.Components, "conjur")
	}
	return applies || len(findings) > 0, findings, nil
}
