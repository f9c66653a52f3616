package pki

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/salt"
)

// Locate returns every key directory in scope, active ones first within a role.
// Settings that cannot be read are a finding; the error is for a scope that makes no sense.
func Locate(m *machine.Machine, scope Scope) ([]Dir, finding.List, error) {
	survey, err := Search(m, scope)
	return survey.Dirs, survey.Findings, err
}

// Search is Locate, and also tells whether a service may use a directory that was not found.
func Search(m *machine.Machine, scope Scope) (keydir.Survey, error) {
	m = m.WithSettingsCache()
	if err := scope.Validate(m); err != nil {
		return keydir.Survey{}, err
	}
	var all keydir.Survey
	for _, locate := range []func(*machine.Machine, Scope) (keydir.Survey, error){salt.Locate, puppet.Locate} {
		found, err := locate(m, scope)
		if err != nil {
			return keydir.Survey{}, err
		}
		all.Dirs, all.Findings = append(all.Dirs, found.Dirs...), append(all.Findings, found.Findings...)
		all.Partial = all.Partial || found.Partial
	}
	if len(all.Dirs) == 0 && len(all.Findings) == 0 {
		all.Findings.Add(finding.NoKeyDirectory, "", scope.NothingFound().Error(),
			finding.Manual("if the configuration is somewhere else, name its directory with --config-dir"))
	}
	return all, nil
}

// Audit reports every fault of the active directories in scope. With none, Dirs is empty.
func Audit(m *machine.Machine, options AuditOptions) (*Report, error) {
	m = m.WithSettingsCache()
	if options.At.IsZero() {
		options.At = m.Now()
	}
	if err := options.Validate(m); err != nil {
		return nil, err
	}
	report := &Report{}
	if err := salt.Audit(m, options, inquiry.Inquiry{}, report); err != nil {
		return nil, err
	}
	if err := puppet.Audit(m, options, inquiry.Inquiry{}, report); err != nil {
		return nil, err
	}
	report.Sort()
	return report, nil
}
