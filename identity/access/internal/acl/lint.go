package acl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// Flaw is something in the settings that does not mean what it seems to. An error does not
// work as written; anything less works, and allows more.
type Flaw struct {
	Severity     finding.Severity
	Where        *python.Origin
	Message, Fix string
}

type linter struct {
	Settings
	report func(Flaw)
	// owner is the user or group whose rules are being read.
	owner  string
	rules  int
	scoped []Rule
	// openEnded are the function patterns that nothing worse is known of than that they lack a $.
	openEnded []python.Value
}

// Lint reports what can be seen in the settings alone. It returns the number of rules,
// and those of them whose target can be matched against minions.
func Lint(s Settings, report func(Flaw)) (rules int, scoped []Rule) {
	l := &linter{Settings: s, report: report}
	backends := l.mapping(ExternalAuth, s.All.Get(ExternalAuth), "backends")
	for i, backend := range backends.Keys {
		l.backend(backend.String(), backends.Items[i])
	}
	publishers := l.mapping(PublisherACL, s.All.Get(PublisherACL), "users")
	for i, key := range publishers.Keys {
		l.namePattern(key)
		if _, isGroup := GroupOf(key.Text); isGroup {
			l.invalid(key, "move it to external_auth, or list the users",
				"%s applies to nobody, because publisher_acl does not support groups", AsYAML(key))
		}
		l.list(key, publishers.Items[i], false)
	}
	l.blacklist(l.mapping(Blacklist, s.All.Get(Blacklist), "users and modules"))
	l.reportOpenEnded()
	return l.rules, l.scoped
}

func (l *linter) invalid(at python.Value, fix, format string, args ...any) {
	l.flaw(finding.Error, at, fmt.Sprintf(format, args...), fix)
}

func (l *linter) flaw(severity finding.Severity, at python.Value, message, fix string) {
	if l.owner != "" {
		message = "for " + l.owner + ", " + message
	}
	l.report(Flaw{severity, at.Origin, message, fix})
}

func (l *linter) mapping(name string, value python.Value, of string) python.Value {
	if value.IsTrue() && value.Kind != python.Dict {
		l.invalid(value, "write each as a key, without a dash",
			"%s is not a mapping of %s, so none of it works", name, of)
	}
	return value
}

func (l *linter) backend(name string, users python.Value) {
	if users.Kind == python.None && name != "rest" && name != "django" {
		l.invalid(users, "indent its users under it",
			"the backend %s has no users, and Salt fails on every login to it", name)
	}
	for i, key := range l.mapping("the backend "+name, users, "users").Keys {
		if strings.HasPrefix(key.Text, "^") {
			continue // It is a setting of the backend.
		}
		l.userKey(key)
		l.list(key, users.Items[i], name == "ldap")
	}
}

func (l *linter) userKey(key python.Value) {
	name, isGroup := GroupOf(key.Text)
	switch {
	case key.Kind != python.Str:
		l.invalid(key, "put it in quotes",
			"the user name %s is not a YAML string, so Salt fails on every login to this backend", AsYAML(key))
	case key.Text == Everyone:
		if l.All.Get("permissive_acl").IsTrue() {
			l.invalid(key, "remove permissive_acl, or give these rules to a group",
				"with permissive_acl, the rules for '*' apply to nobody")
		}
	case isGroup && glob.HasMagic(name):
		l.invalid(key, "list each group",
			"%s applies only to a group with exactly that name, because a group name cannot be a pattern", AsYAML(key))
	case !isGroup && (glob.HasMagic(name) || strings.ContainsAny(name, "|(+")):
		l.invalid(key, "list each user, or name a group as NAME%",
			"%s applies only to a user with exactly that name, because external_auth does not accept a glob or regex "+
				"as a user name", AsYAML(key))
	}
}

// namePattern checks what may be a glob or a regex.
func (l *linter) namePattern(pattern python.Value) {
	if pattern.Kind != python.Str {
		l.invalid(pattern, "put it in quotes", "%s is not a YAML string, so it matches no name", AsYAML(pattern))
	} else if err := l.Regexes.Check(pattern.Text); err != nil && strings.ContainsAny(pattern.Text, `()\+|`) {
		l.invalid(pattern, "correct the pattern",
			"%s is not a valid regex (%v), so it is only tried as a glob", AsYAML(pattern), err)
	}
}

func (l *linter) blacklist(blacklist python.Value) {
	for i, key := range blacklist.Keys {
		if key.Text != "users" && key.Text != "modules" {
			l.invalid(key, "write users or modules",
				"%s blocks nothing, because the blacklist has no such key", AsYAML(key))
			continue
		}
		for _, pattern := range blacklist.Items[i].Members() {
			l.namePattern(pattern)
			if key.Text == "modules" && pattern.Kind == python.Str && isWord(pattern.Text) {
				l.invalid(pattern, fmt.Sprintf(`write '%s\..*'`, pattern.Text),
					"%s blocks nothing, because the blacklist must match a function's whole name", AsYAML(pattern))
			}
		}
	}
}

func (l *linter) list(owner, list python.Value, isLDAP bool) {
	const fix = "start each rule with a dash"
	switch list.Kind {
	case python.List:
		rules, _ := RulesOf(owner, list)
		for _, rule := range rules {
			l.rules, l.owner = l.rules+1, rule.Owner
			l.rule(rule, isLDAP)
		}
		l.owner = ""
	case python.Str:
		l.invalid(list, fix,
			"%s has a string instead of a list, so Salt treats each character as a function pattern, and a dot "+
				"allows every function",
			owner)
	case python.Dict:
		l.invalid(list, fix,
			"%s has a mapping instead of a list, so Salt treats its keys as function patterns for every minion, and "+
				"ignores the rest", owner)
	default:
		l.invalid(owner, "write [] for no rules",
			"%s has no list of rules, so Salt fails on every job of that user", owner)
	}
}

func (l *linter) rule(rule Rule, isLDAP bool) {
	key, functions, isPair := Pair(rule.Entry)
	switch {
	case rule.Entry.Kind == python.Str && IsRunnerOrWheel(rule.Entry):
		l.runnerOrWheel(rule.Entry)
	case rule.Entry.Kind == python.Str:
		l.function(rule.Entry, true)
	case !isPair:
		l.skipped(rule.Entry)
	case IsRunnerOrWheel(key):
		l.runnerOrWheel(key)
		l.functions(key, functions, slices.Contains([]string{"@runner", "@runners", "@wheel", "@wheels"}, key.Text))
	case slices.ContainsFunc(functions.Members(), isArgumentBlock):
		l.invalid(key, "put it under a target, such as '*'",
			"%s is treated as a target and allows nothing, because args and kwargs need a target above the function",
			AsYAML(key))
	case IsDirectoryQuery(key) && !isLDAP:
		l.invalid(key, "name the minions",
			"%s matches nobody, because only the ldap backend can look up computers", AsYAML(key))
	default:
		if !IsDirectoryQuery(key) {
			l.scoped = append(l.scoped, rule)
		}
		l.functions(key, functions, true)
	}
}

func (l *linter) runnerOrWheel(name python.Value) {
	if !isWord(name.Text[1:]) {
		l.invalid(name, "write '@module', with a list of its functions under it if needed",
			"%s allows nothing, because what follows @ is a module's name and not a pattern", AsYAML(name))
	}
}

func (l *linter) skipped(entry python.Value) {
	if entry.Kind == python.Dict && len(entry.Keys) > 1 {
		l.invalid(entry, "give each key its own dash, or indent what belongs under the first key",
			"Salt skips this entry, because it has several keys: %s", text.Join(lists.Map(entry.Keys, AsYAML)))
	} else {
		l.invalid(entry, "correct the nesting, or put it in quotes",
			"Salt skips the entry %s, which is neither a string nor a mapping with one key", AsYAML(entry))
	}
}

func isArgumentBlock(value python.Value) bool {
	return slices.ContainsFunc(value.Keys, func(key python.Value) bool {
		return key.Text == "args" || key.Text == "kwargs"
	})
}

// functions checks what stands under a target or an @name.
// withModule is whether the patterns are tested against module.function.
func (l *linter) functions(key, functions python.Value, withModule bool) {
	if functions.Kind == python.None {
		l.invalid(key, "indent its functions under it",
			"%s has no functions under it, so it allows nothing", AsYAML(key))
	}
	for _, item := range functions.Members() {
		name, blocks, isPair := Pair(item)
		switch {
		case isPair:
			l.arguments(name, blocks)
		case item.Kind != python.Str:
			l.skipped(item)
			continue
		default:
			name = item
		}
		if IsRunnerOrWheel(name) {
			l.invalid(name, "move it up, beside the target", "%s allows nothing under %s", AsYAML(name), AsYAML(key))
		} else {
			l.function(name, withModule)
		}
	}
}

func (l *linter) arguments(function, blocks python.Value) {
	isNoMapping := func(block python.Value) bool { return block.Kind != python.Dict }
	if len(blocks.Members()) == 0 || slices.ContainsFunc(blocks.Members(), isNoMapping) {
		l.invalid(function, "put args or kwargs under it, or drop its colon",
			"the entry under %s is not args or kwargs, so it allows nothing", AsYAML(function))
	}
	for _, block := range blocks.Members() {
		for i, key := range block.Keys {
			switch patterns := block.Items[i]; {
			case key.Text != "args" && key.Text != "kwargs":
				l.invalid(key, "write args or kwargs",
					"Salt ignores %s under %s, so it limits no argument", AsYAML(key), AsYAML(function))
			case key.Text == "args" && patterns.Kind != python.List:
				l.invalid(key, "start each pattern with a dash",
					"the args of %s are not a list, so Salt fails on them or treats each character as a pattern",
					AsYAML(function))
			case key.Text == "kwargs" && patterns.Kind != python.Dict:
				l.invalid(key, "write each as name: pattern, without a dash",
					"the kwargs of %s are not a mapping, so Salt fails on them", AsYAML(function))
			default:
				for _, pattern := range patterns.Items {
					if pattern.Kind != python.None {
						l.regex(pattern)
					}
				}
			}
		}
	}
}
