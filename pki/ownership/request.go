package ownership

import (
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// rules gathers what the request asks for. It also returns the profiles that took part.
func (r Request) rules(m *machine.Machine, findings *finding.List) ([]*rule, []Profile, error) {
	m = m.WithSettingsCache()
	written, err := r.givenRules(m)
	if err != nil {
		return nil, nil, err
	}
	detect := len(written)+len(r.Profiles) == 0
	if err := checkSystemIsReadable(m); err != nil {
		if detect && len(r.Paths) == 0 {
			findings.Add(finding.OwnershipSkipped, "", "ownership is not checked: "+err.Error(), nil)
			err = notApplicable(err.Error())
		}
		return nil, nil, err
	}
	builtIn, profiles, err := profileRules(profileReader{m: m, findings: findings, asked: !detect}, r.Profiles)
	if err != nil {
		return nil, nil, err
	}
	if r.publisher != "" {
		builtIn = slices.DeleteFunc(builtIn, func(rule pathRule) bool { return rule.publisher != r.publisher })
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
		written = lists.Map(r.Paths, func(path string) pathRule { return pathRule{Rule: r.Rule, path: path} })
	}
	for _, policy := range r.Policies {
		rules, err := policyParser{name: policy.Name, ruleKeys: ruleKeys}.parse(policy.Data)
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

func checkSystemIsReadable(m *machine.Machine) error {
	switch {
	case m.IsWindows() && m.Security == nil:
		return errors.New("the owners and DACLs of a Windows disk can be read only on Windows")
	case !m.IsWindows() && !m.HasModes():
		return errors.New("the owners and modes of a Unix disk cannot be read on Windows")
	}
	return nil
}

// policyPlaceholder stands in a command for a policy that came through a pipe, and so cannot be read again.
const policyPlaceholder = "POLICY_FILE"

// narrowedTo returns the request that fixCall's command makes. A rule covers all of its paths at once.
func (r Request) narrowedTo(path string) Request {
	if r.Rule.isEmpty() {
		r.Paths = []string{path}
	}
	return r
}

// fixCall returns the command that repairs what this request finds at path.
func (r Request) fixCall(m *machine.Machine, path string) shell.Call {
	call := m.Nodetrust("ownership", "fix")
	addEach := func(flag string, values []string) {
		for _, value := range values {
			call = call.Flag(flag, value)
		}
	}
	addEach("profile", lists.Convert[string](r.Profiles))
	for _, policy := range r.Policies {
		if policy.IsStream {
			policy.Name = policyPlaceholder
		}
		call = call.Flag("policy", policy.Name)
	}
	if r.Rule.isEmpty() {
		return call.Args(path)
	}
	addEach("owner", r.Rule.Owners)
	addEach("group", r.Rule.Groups)
	addEach("mode", r.Rule.Modes)
	call = call.Flag("max-mode", r.Rule.MaxMode)
	addEach("readable-by", r.Rule.ReadableBy)
	addEach("writable-by", r.Rule.WritableBy)
	call = call.Switch("private", r.Rule.Private).Switch("recurse", r.Rule.Recurse)
	return call.Args(lists.Map(r.Paths, m.Abs)...)
}
