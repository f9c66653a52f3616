package ownership

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// pathRule is a Rule for one path or pattern, as it is written.
type pathRule struct {
	Rule
	path string
	// only limits the rule to files or to directories.
	only machine.Kind
	// optional lets the path be absent.
	optional bool
	// origin is the file and line, and empty for the command line.
	origin string
	// builtIn marks a profile's rule.
	builtIn bool
	// namedBy is a file that gave the path, and that an account other than root can write.
	namedBy string
	profileRule
}

// profileRule is what only a built-in profile can ask for.
type profileRule struct {
	// specialAccess names the accounts that need an access other than to read or to write.
	specialAccess map[access][]string
	// ignoredWith holds the bits of a mode for which Salt ignores the file.
	ignoredWith machine.Mode
	// These go to each need of the rule.
	handOver bool
	because  string
	daemon   *daemon
	// publisher is the user of publisher_acl that the rule is for, if it is for one.
	publisher string
}

// accountsFor returns the names of the accounts that must have an access.
func (r pathRule) accountsFor(a access) []string {
	switch a {
	case toRead:
		return r.ReadableBy
	case toWrite:
		return r.WritableBy
	}
	return r.specialAccess[a]
}

func (r pathRule) isEmpty() bool {
	return r.Rule.isEmpty() && len(r.specialAccess) == 0 && r.ignoredWith == 0
}

func (r pathRule) invalid(format string, args ...any) error {
	if r.origin == "" {
		return finding.Invalidf(format, args...)
	}
	return finding.Invalidf("%s: %s", r.origin, fmt.Sprintf(format, args...))
}

type policyParser struct {
	name     string
	ruleKeys []string
}

func (p policyParser) at(node *yaml.Node) string {
	return fmt.Sprintf("%s: line %d", p.name, node.Line)
}

func (p policyParser) invalid(node *yaml.Node, format string, args ...any) error {
	return finding.Invalidf("%s: %s", p.at(node), fmt.Sprintf(format, args...))
}

func (p policyParser) parse(data []byte) ([]pathRule, error) {
	top, err := yamldoc.ParseOwn(p.name, data)
	if err != nil {
		return nil, err
	}
	if top == nil {
		return nil, finding.Invalidf("%s: line 1: the policy is empty", p.name)
	}
	fields, err := p.fields(top, "a policy", []string{"version", "rules"})
	if err != nil {
		return nil, err
	}
	list := fields["rules"]
	switch version := fields["version"]; {
	case version == nil:
		return nil, p.invalid(top, "a policy must start with version: 1")
	case scalar(version) != "1":
		return nil, p.invalid(version, "this nodetrust reads policies of version 1, not %q", version.Value)
	case list == nil || list.Kind != yaml.SequenceNode || len(list.Content) == 0:
		return nil, p.invalid(top, "a policy needs the key rules, with a list of at least one rule")
	}
	rules := make([]pathRule, len(list.Content))
	for i, node := range list.Content {
		if rules[i], err = p.rule(node); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// fields refuses a key that is unknown or repeated, since either would silently drop a requirement.
func (p policyParser) fields(node *yaml.Node, what string, known []string) (map[string]*yaml.Node, error) {
	if node.Kind != yaml.MappingNode {
		return nil, p.invalid(node, "%s must be a mapping, with the keys %s", what, strings.Join(known, ", "))
	}
	fields := map[string]*yaml.Node{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; {
		case key == "<<":
			merged = items(value)
		case !slices.Contains(known, key):
			return nil,
				p.invalid(pair[0], "unknown key %q. The keys of %s are %s", key, what, strings.Join(known, ", "))
		case fields[key] != nil && fields[key] != value:
			return nil, p.invalid(pair[0], "%s is given twice", key)
		default:
			fields[key] = value
		}
	}
	for _, mapping := range merged { // The node's own keys win, and then those of the earlier mapping.
		defaults, err := p.fields(mapping, what, known)
		if err != nil {
			return nil, err
		}
		maps.Copy(defaults, fields)
		fields = defaults
	}
	return fields, nil
}

// items is a list's members, or a lone value as a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// scalar is a value as it is written, and "" for null, a list or a mapping.
func scalar(node *yaml.Node) string {
	if node.ShortTag() == "!!null" {
		return ""
	}
	return node.Value
}

var (
	ruleKeys = []string{
		"path", "owner", "group", "mode", "max_mode", "readable_by", "writable_by", "private", "recurse", "type",
		"optional",
	}
	// specialAccessKeys are for profiles, of whose rules each has one at most.
	specialAccessKeys = map[string]access{
		"enterable_by": toEnter, "connectable_by": toConnect, "changeable_by": toChange, "replaceable_by": toReplace,
	}
	profileRuleKeys = slices.Concat(ruleKeys, slices.Sorted(maps.Keys(specialAccessKeys)),
		[]string{"hand_over", "because", "ignored_with"})
)

func (p policyParser) rule(node *yaml.Node) (pathRule, error) {
	r := pathRule{origin: p.at(node)}
	fields, err := p.fields(node, "a rule", p.ruleKeys)
	for _, key := range p.ruleKeys {
		if value := fields[key]; err == nil && value != nil {
			if problem := r.set(key, value); problem != nil {
				err = p.invalid(value, "%v", problem)
			}
		}
	}
	switch {
	case err != nil:
		return r, err
	case r.path == "":
		return r, r.invalid("the rule has no path")
	case r.isEmpty():
		return r, r.invalid("the rule requires nothing. Give it owner, group, mode, max_mode, readable_by, " +
			"writable_by or private")
	}
	return r, nil
}

func (r *pathRule) set(key string, node *yaml.Node) error {
	values := lists.Map(items(node), scalar)
	if len(values) == 0 || slices.Contains(values, "") {
		return fmt.Errorf("%s needs a value, or a list of plain values", key)
	}
	modes, err := parseModes(values)
	if err != nil && (key == "mode" || key == "max_mode" || key == "ignored_with") {
		return err
	}
	several := map[string]*[]string{
		"owner": &r.Owners, "group": &r.Groups, "mode": &r.Modes,
		"readable_by": &r.ReadableBy, "writable_by": &r.WritableBy,
	}
	texts := map[string]*string{"path": &r.path, "max_mode": &r.MaxMode, "because": &r.because}
	switches := map[string]*bool{
		"private": &r.Private, "recurse": &r.Recurse, "hand_over": &r.handOver, "optional": &r.optional,
	}
	switch value := values[0]; {
	case several[key] != nil:
		*several[key] = values
	case specialAccessKeys[key] != "":
		r.specialAccess = map[access][]string{specialAccessKeys[key]: values}
	case key == "ignored_with":
		r.ignoredWith = modes[0]
	case len(values) > 1:
		return fmt.Errorf("%s takes one value, not %s", key, text.Join(values))
	case texts[key] != nil:
		*texts[key] = value
	case switches[key] != nil:
		*switches[key], err = parseBool(key, value)
		return err
	case key == "type":
		if r.only = machine.Kind(value); r.only != machine.File && r.only != machine.Directory {
			return fmt.Errorf("type must be file or directory, not %q", value)
		}
	}
	return nil
}

func parseBool(key, value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%s must be true or false, not %q", key, value)
}

// parseModes reads the digits as they are written, so 644 and 0644 are one mode whatever YAML makes of them.
func parseModes(values []string) ([]machine.Mode, error) {
	var modes []machine.Mode
	for _, value := range values {
		mode, err := strconv.ParseUint(strings.TrimPrefix(value, "0o"), 8, 12)
		if err != nil {
			return nil, fmt.Errorf("the mode %q is not octal, such as 0640", value)
		}
		modes = append(modes, machine.Mode(mode))
	}
	return modes, nil
}
