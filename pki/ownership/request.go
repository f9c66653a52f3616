package ownership

import (
	"errors"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// rules gathers what the request asks for. It also returns the profiles that took part.
func (r Request) rules(m *machine.Machine, findings *finding.List) ([]*rule, []Profile, error) {
	written, err := r.givenRules(m)
	if err != nil {
		return nil, nil, err
	}
	detect := len(written)+len(r.Profiles) == 0
	if err := canJudge(m); err != nil {
		if detect && len(r.Paths) == 0 {
			findings.Note(finding.OwnershipSkipped, "", "ownership is not checked: "+err.Error())
			err = notApplicable(err.Error())
		}
		return nil, nil, err
	}
	builtIn, profiles, err := profileRules(filler{m: m, findings: findings, asked: !detect}, r.Profiles)
	if err != nil {
		return nil, nil, err
	}
	rules, err := lookUpAll(m, append(written, builtIn...), compile)
	return rules, profiles, err
}

func (r Request) givenRules(m *machine.Machine) ([]pathRule, error) {
	var written []pathRule
	if !r.Rule.isEmpty() {
		if len(r.Paths) == 0 {
			return nil, finding.Invalidf("name a path for the rule to apply to")
		}
		written = mapped(r.Paths, func(path string) pathRule { return pathRule{Rule: r.Rule, path: path} })
	}
	for _, policy := range r.Policies {
		rules, err := parsePolicy(policy.Name, policy.Data)
		if err != nil {
			return nil, err
		}
		for _, rule := range rules {
			if m.IsWindows() {
				rule.path = m.Expand(rule.path)
			}
			written = append(written, rule)
		}
	}
	return written, nil
}

func canJudge(m *machine.Machine) error {
	switch {
	case m.IsWindows() && m.Security == nil:
		return errors.New("the owners and DACLs of a Windows disk can be read only on Windows")
	case !m.IsWindows() && !m.HasModes():
		return errors.New("the owners and modes of a Unix disk cannot be read on Windows")
	}
	return nil
}

// fixCommand spells the call that mends what this request finds at path.
func (r Request) fixCommand(m *machine.Machine, path string) string {
	args := []string{"ownership", "fix"}
	add := func(flag string, values ...string) {
		for _, value := range values {
			args = append(args, flag, value)
		}
	}
	for _, profile := range r.Profiles {
		add("--profile", string(profile))
	}
	for _, policy := range r.Policies {
		if policy.IsStream {
			return "run nodetrust ownership fix with the same policy"
		}
		add("--policy", policy.Name)
	}
	if r.Rule.isEmpty() {
		return m.Command(append(args, path)...)
	}
	add("--owner", r.Rule.Owners...)
	add("--group", r.Rule.Groups...)
	add("--mode", r.Rule.Modes...)
	add("--max-mode", strings.Fields(r.Rule.MaxMode)...)
	add("--readable-by", r.Rule.ReadableBy...)
	if r.Rule.Private {
		args = append(args, "--private")
	}
	if r.Rule.Recurse {
		args = append(args, "--recurse")
	}
	for _, given := range r.Paths {
		args = append(args, m.Abs(given))
	}
	return m.Command(args...)
}
