package access_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// pam is settings in which the user u has these rules.
func pam(rules string) string { return "external_auth:\n  pam:\n    u: " + rules + "\n" }

func TestCheck(t *testing.T) {
	const ubuntu = "[{'G@os:Ubuntu': ['.*']}]"
	accounts := files{"etc/passwd": "u:x:1000:1000::/home/u:/bin/sh\n", "etc/group": "u:x:1000:\nops:x:50:u\n"}
	const opsRule = "external_auth: {pam: {ops%: ['.*']}, ldap: {ops%: ['.*']}}"
	for name, c := range map[string]struct {
		settings, version string
		changes           files
		// The request is from u through pam, for test.ping on web1, unless these say otherwise.
		eauth, line, target, groups string
		kind                        access.Kind
		want                        access.Decision
		faults, says                string
	}{
		"the rule and its line": {settings: pam("[pkg.*, {'web*': [cmd.run, test.*]}]"), want: access.Allow,
			says: "'web*': 'test.*' u /etc/salt/master:3"},
		"nearest by minions": {settings: pam("[{nobody: ['.*']}, {'web*': ['.*']}]"), target: "*",
			want: access.Deny, says: "outside the rule: db1 'web*': '.*'"},
		"nearest by function": {settings: pam("[pkg.*, test.version]"), want: access.Deny,
			says: "no rule for u allows test.ping 'test.version'"},
		"nearest by arguments": {settings: pam("[pkg.*, {'*': [{test.ping: {args: [a]}}]}]"), want: access.Deny,
			says: "only with other arguments"},
		"two rules are not joined": {settings: pam("[{'db*': ['.*']}, {'web*': ['.*']}]"), target: "*",
			want: access.Deny, says: "one job for each"},
		"a user glob": {settings: "external_auth: {pam: {'u*': ['.*']}}", want: access.Deny,
			says: "a glob does not work"},
		"a forgotten --eauth": {settings: pam("['.*']"), eauth: "none", want: access.Deny,
			says: "add --eauth pam"},
		"the master's own account": {settings: "user: u", eauth: "none", want: access.Allow},
		"a shell user's runner": {settings: "publisher_acl: {u: [test.ping]}", eauth: "none",
			kind: access.Runner, line: "jobs.active", want: access.Allow},
		"a runner and the blacklist": {settings: pam("['@jobs']") + "publisher_acl_blacklist: {modules: ['.*']}",
			kind: access.Runner, line: "jobs.active", want: access.Allow},
		"a login and the blacklist": {settings: pam("['.*']") + "publisher_acl_blacklist: {users: [u]}",
			want: access.Allow, says: "only as a shell user"},

		"text in place of a list":    {settings: pam("pkg.install"), want: access.Allow, says: "'.'"},
		"mapping in place of a list": {settings: pam("{test: [nothing]}"), want: access.Allow},
		"nothing in place of a list": {settings: pam(""),
			line: "saltutil.find_job", want: access.Deny, says: "no list of rules"},
		"a number as a user": {settings: pam("['.*']") + "    1001: []", want: access.Deny,
			says: "every login"},
		"a rule that breaks first": {settings: pam("[{'*': [{test.ping: {args: null}}]}, '.*']"), want: access.Deny,
			says: "Salt fails on this rule"},
		"a rule that breaks later": {settings: pam("['.*', {'*': [{test.ping: {args: null}}]}]"), want: access.Allow},
		"a malformed rule": {settings: pam("[{'web1 and': ['.*']}]"), want: access.Deny,
			faults: "error rule.invalid"},
		"inside for want of data": {settings: pam(ubuntu), target: "new1", changes: files{keyDir + "new1": ""},
			want: access.Allow, faults: "warning cache.missing", says: "new1 is covered by the rule only"},
		"a corrupt cache denies": {settings: pam(ubuntu),
			changes: files{dataOf("db1"): "\xc1"}, want: access.Deny, faults: "error cache.corrupt"},
		"a corrupt cache allows": {settings: pam("[{web1: ['.*']}]"), target: "G@os:Rocky",
			changes: files{dataOf("db1"): "\xc1"}, want: access.Allow, faults: "error cache.corrupt"},
		"an empty rule on 3004.2": {settings: pam("[{x: ['.*']}]"),
			version: "3004.2", target: "x", want: access.Deny, says: "refuses such a rule"},
		"an @ rule before 3008": {settings: pam("[{'@runner': ['.*']}]"), version: "3007.1", target: "x",
			want: access.Allow},
		"an @ rule in 3008": {settings: pam("[{'@runner': ['.*']}]"),
			version: "3008.0", target: "x", want: access.Deny},

		"the machine's groups":  {settings: opsRule, changes: accounts, want: access.Allow, says: "[ops u]"},
		"--group replaces them": {settings: opsRule, changes: accounts, groups: "staff", want: access.Deny},
		"no such account":       {settings: opsRule, want: access.Deny, says: "no such account"},
		"ldap has none": {settings: opsRule, changes: accounts, eauth: "ldap", want: access.Deny,
			says: "in no group"},
		"groups cannot be read": {settings: opsRule,
			changes: files{"etc/passwd/": ""}, want: access.Unknown, says: "--group"},

		"ldap target": {settings: "external_auth: {ldap: {u: [{'ldap(OU=web)': [test.*]}]}}", eauth: "ldap",
			want: access.Unknown, says: "directory"},
		"ldap target, other job": {settings: "external_auth: {ldap: {u: [{'ldap(OU=web)': [pkg.*]}]}}", eauth: "ldap",
			want: access.Deny},
		"ldap target, other rule": {settings: "external_auth: {ldap: {u: [{'ldap(OU=web)': [test.*]}, test.ping]}}",
			eauth: "ldap", want: access.Allow},
		"rest": {settings: "external_auth: {rest: {^url: x, u: [pkg.*]}}", eauth: "rest",
			want: access.Unknown, says: "rest service"},
		"rest with its own entry": {settings: "external_auth: {rest: {^url: x, u: [test.*]}}", eauth: "rest",
			want: access.Allow},
		"django": {settings: "external_auth: {django: {^model: x, u: ['.*']}}", eauth: "django",
			want: access.Unknown},
		"django and find_job": {settings: "external_auth: {django: {^model: x}}", eauth: "django",
			line: "saltutil.find_job", want: access.Allow},
		"django and blacklist": {settings: "external_auth: {django: {^model: x}}\npublisher_acl_blacklist: " +
			"{modules: [test.*]}", eauth: "django", want: access.Deny},
		"eauth_acl_module":      {settings: pam("['.*']") + "eauth_acl_module: django", want: access.Unknown},
		"another driver":        {settings: pam(ubuntu) + "cache: redis", want: access.Unknown, says: "redis"},
		"another driver, by id": {settings: pam("[{'db*': ['.*']}]") + "cache: redis", want: access.Deny},
		"another driver, any": {settings: pam("['.*']") + "cache: redis", target: "G@os:Ubuntu", want: access.Allow,
			faults: "warning check.incomplete"},
		"expanded matching": {settings: pam(ubuntu) + "auth.enable_expanded_auth_matching: True",
			want: access.Unknown},
		"a runaway rule": {settings: pam(`['(\w+\w+)+$']`),
			line: strings.Repeat("a", 60) + ".b", want: access.Unknown, says: "time limit"},
	} {
		t.Run(name, func(t *testing.T) {
			line := strings.Fields(cmp.Or(c.line, "test.ping"))
			answer, findings, err := access.Check(master(t, c.settings, c.changes),
				access.Options{SaltVersion: c.version}, access.Request{
					User:  "u",
					Eauth: strings.TrimPrefix(cmp.Or(c.eauth, "pam"), "none"), Groups: strings.Fields(c.groups),
					Kind: c.kind, Function: line[0], Args: line[1:], Target: compound(cmp.Or(c.target, "web1")),
				})
			if answer.Decision != c.want || (err != nil) != (c.want == access.Unknown) {
				t.Errorf("got %+v (%v), want %s", answer, err, c.want)
			}
			same(t, "faults", c.faults, faults(findings))
			says(t, c.says, answer, findings)
		})
	}
}

func TestThroughASyndic(t *testing.T) {
	const orders = "order_masters: True\n"
	web := pam("[{'G@os:Ubuntu': ['.*']}]") + orders
	for name, c := range map[string]struct {
		top, syndic, topVersion, syndicVersion, target string
		changes                                        files
		want                                           access.Decision
		runs, outside, faults, says                    string
	}{
		"both on 3006": {top: web, target: "*", want: access.Deny, outside: "db1",
			faults: "warning syndic.refused"},
		"inside the rule": {top: web, target: "web1", want: access.Allow, runs: "web1"},
		"top upgraded first": {top: web, syndicVersion: "3005.1", target: "*", want: access.Allow, runs: "db1 web1",
			outside: "db1", faults: "error syndic.outside, warning syndic.unchecked", says: "syndics first"},
		"old top": {top: web, topVersion: "3004", target: "web1", want: access.Allow, runs: "web1",
			faults: "warning syndic.unchecked"},
		"two rules, unchecked": {top: pam("[{'web*': ['.*']}, {'db*': ['.*']}]") + orders,
			topVersion: "3004", target: "*", want: access.Allow, runs: "db1 web1", faults: "warning syndic.unchecked"},
		"no limit to escape": {top: pam("['.*']") + orders,
			topVersion: "3004", target: "*", want: access.Allow, runs: "db1 web1"},
		"pillar left out": {top: web, target: "I@role:db", want: access.Unknown,
			faults: "warning check.incomplete", says: "--pillar"},
		"its own blacklist": {top: web, syndic: "publisher_acl_blacklist: {modules: [test.*]}", target: "web1",
			want: access.Deny, faults: "warning syndic.refused"},
		"its own nodegroups": {
			top:    pam("[{N@g: ['.*']}]") + orders + "nodegroups: {g: 'web*'}",
			syndic: "nodegroups: {g: '*'}", target: "db1",
			want: access.Allow, runs: "db1", outside: "db1", faults: "error syndic.outside", says: "same nodegroups",
		},
		"its cache is off": {
			top: pam("[{'web*': ['.*']}]") + orders, syndic: "minion_data_cache: False", target: "*",
			want: access.Allow, runs: "db1 web1", outside: "db1", faults: "error syndic.outside, warning cache.missing",
		},
		"it lacks data": {top: web, changes: files{dataOf("db1"): ""}, target: "db1",
			want: access.Allow, runs: "db1", faults: "warning cache.missing"},
		"its cache is corrupt": {top: web, topVersion: "3004", changes: files{dataOf("db1"): "\xc1"}, target: "web1",
			want: access.Unknown, runs: "web1",
			faults: "error cache.corrupt, warning syndic.unchecked, warning check.incomplete"},
		"no order_masters": {top: pam("['.*']"), target: "web1", want: access.NotSent},
	} {
		t.Run(name, func(t *testing.T) {
			inventory := exported(t,
				master(t, c.syndic+"\nid: s1", c.changes), cmp.Or(c.syndicVersion, "3006.0"), false)
			answer, findings, err := access.Check(machinetest.Linux(t, files{"etc/salt/master": c.top}),
				access.Options{SaltVersion: cmp.Or(c.topVersion, "3006.0")},
				access.Request{User: "u", Eauth: "pam", Function: "test.ping", Target: compound(c.target),
					Syndics: []*access.Inventory{inventory}})
			machinetest.Must(t, err)
			there := answer.Syndics[0]
			same(t, "decision", []string{"allow", "s1", string(c.want)},
				[]string{string(answer.Decision), there.ID, string(there.Decision)})
			same(t, "runs on", strings.Fields(c.runs), there.Minions)
			same(t, "outside", strings.Fields(c.outside), there.Outside)
			same(t, "escapes", strings.Contains(c.faults, "outside"), answer.Escapes)
			// The top has no keys, so wherever it has syndics it also says that it does not know the target.
			same(t, "unknown", strings.Contains(c.top, orders), len(findings.With("access.syndic.unknown")) > 0)
			same(t, "faults", c.faults,
				strings.Trim(strings.Replace(", "+faults(findings), ", warning syndic.unknown", "", 1), ", "))
			says(t, c.says, answer, findings)
		})
	}
}
