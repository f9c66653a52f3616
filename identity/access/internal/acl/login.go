// Package acl holds Salt's access rules: whose they are, and which jobs they allow.
package acl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Settings is a master's access settings.
type Settings struct {
	// All is the Dict of every setting.
	All python.Value
	// MasterUser is the account that the master runs as.
	MasterUser string
	Regexes    *python.Regexes
	// Shell quotes the names in advice.
	Shell shell.Shell
}

// The settings that hold rules.
const (
	ExternalAuth = "external_auth"
	PublisherACL = "publisher_acl"
	Blacklist    = "publisher_acl_blacklist"
)

// Login is what the master makes of a user before it looks at the job.
type Login struct {
	Rules []Rule
	// Refused, unless empty, says why no job of this user gets as far as the rules.
	Refused string
	// Unrestricted, unless empty, says why no rule is needed.
	Unrestricted string
	// UnseenRules, unless nil, says why there may be rules beside Rules.
	UnseenRules error
}

// Covers is Salt's test of a name against a pattern that is a glob or a whole-string regex.
func (s Settings) Covers(pattern python.Value, name string) bool {
	return pattern.Kind == python.Str &&
		(glob.Match(pattern.Text, name) || s.Regexes.Match(`\A`+pattern.Text+`\Z`, name))
}

// Banned returns the entry of a blacklist that covers name.
func (s Settings) Banned(list python.Value, name string) (python.Value, bool) {
	for _, pattern := range list.Members() {
		if s.Covers(pattern, name) {
			return pattern, true
		}
	}
	return python.Value{}, false
}

// ShellLogin is the login of an account on the master. Under sudo its name is sudo_NAME.
func (s Settings) ShellLogin(user string) Login {
	all := s.All.Get(PublisherACL)
	name, isSudo := strings.CutPrefix(user, "sudo_")
	switch {
	case isSudo && (!s.All.Get("sudo_acl").IsTrue() || !all.IsTrue()):
		return Login{Unrestricted: "Salt does not check a user under sudo, unless both sudo_acl and " +
			"publisher_acl are set"}
	case user == "root" || user == s.MasterUser:
		return Login{Unrestricted: "Salt applies no access rules to " + user}
	}
	var login Login
	for i, key := range all.Keys {
		if s.Covers(key, name) {
			login.add(key, all.Items[i])
		}
	}
	if len(login.Rules) == 0 && login.Refused == "" {
		login.Refused = fmt.Sprintf("publisher_acl has no rule for %s, which Salt reports as an authentication error%s",
			name, s.backendHint(name))
	}
	return login
}

func (s Settings) backendHint(user string) string {
	backends := s.All.Get(ExternalAuth)
	for i, backend := range backends.Keys {
		if _, ok := backends.Items[i].Lookup(python.NewStr(user)); ok {
			return ". To check that user's rules in external_auth, add --eauth " + s.Shell.Quote(backend.String())
		}
	}
	return ""
}

// ExternalLogin is the login of a user whom a backend has accepted.
func (s Settings) ExternalLogin(backend, user string, groups []string) Login {
	all, enabled := s.All.Get(ExternalAuth).Lookup(python.NewStr(backend))
	if !enabled {
		return Login{Refused: fmt.Sprintf(
			"external_auth has no backend %s, which Salt reports as an authentication error", backend)}
	}
	module := backend
	if named := s.All.Get("eauth_acl_module"); named.IsTrue() {
		module = named.String()
	}
	var login Login
	switch {
	case module == "rest":
		// Its rules are the user's own entry, and then whatever the service replies.
		login.UnseenRules = fmt.Errorf("the rest service may give %s further rules, and cannot be asked offline", user)
		if own := s.All.Get(ExternalAuth).Get(module).Get(user); own.Kind == python.List {
			login.add(python.NewStr(user), own)
		}
	case module == "django" || module != backend && !IsStock(module):
		login.UnseenRules = fmt.Errorf("the rules come from the %s module, which cannot be asked offline", module)
	case all.Kind != python.Dict:
		login.Refused = fmt.Sprintf("external_auth has no mapping of users under %s, which makes Salt fail", backend)
	default:
		login = s.fromBackend(all, user, groups)
	}
	for i := range login.Rules {
		login.Rules[i].fromLDAP = backend == "ldap"
	}
	return login
}

// IsStock reports whether Salt ships a backend, so that it is known whether it has rules of its own.
func IsStock(backend string) bool {
	return slices.Contains(strings.Fields("auto django file keystone ldap mysql pam pki rest sharedsecret yubico"),
		backend)
}

// Everyone is the key of the rules for a user who has no key of their own.
const Everyone = "*"

// GroupOf returns the group that a key such as "admins%" names.
func GroupOf(key string) (string, bool) {
	return strings.TrimRight(key, "%"), strings.HasSuffix(key, "%")
}

func (s Settings) fromBackend(all python.Value, user string, groups []string) Login {
	var login Login
	permissive, named := s.All.Get("permissive_acl").IsTrue(), false
	for i, key := range all.Keys {
		switch group, isGroup := GroupOf(key.Text); {
		case key.Kind != python.Str:
			return Login{Refused: fmt.Sprintf("the user name %s at %s is not a YAML string, which makes every "+
				"login fail",
				key, key.Origin)}
		case key.Text == Everyone && !permissive:
		case isGroup:
			if slices.Contains(groups, group) {
				login.add(key, all.Items[i])
			}
		case s.Covers(python.NewStr(user), key.Text): // Salt has the two the wrong way round.
			named = true
			login.add(key, all.Items[i])
		}
	}
	if fallback, ok := all.Lookup(python.NewStr(Everyone)); ok && !permissive && !named {
		login.add(python.NewStr(Everyone), fallback)
	}
	return login
}

func (l *Login) add(owner, list python.Value) {
	rules, ok := RulesOf(owner, list)
	if l.Rules = append(l.Rules, rules...); !ok {
		l.Refused = fmt.Sprintf("%s at %s has no list of rules, which makes Salt fail", owner, list.Origin)
	}
}
