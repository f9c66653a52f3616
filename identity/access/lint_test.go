package access_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestLint(t *testing.T) {
	const invalid = "error rule.invalid"
	under := func(item string) string { return pam("[{'*': [" + item + "]}]") }
	for name, c := range map[string]struct {
		settings     string
		changes      files
		faults, says string
	}{
		"sound rules": {settings: pam(`['test\.ping$', 'pkg\..*', '(?!cmd\.).*', '@jobs', {'@key': ['list_all$']}, `+
			`{'G@os:Ubuntu': [{'state\.apply$': {args: [null], kwargs: {test: 'True'}}}]}]`) +
			"    ops%: ['.*']\n    '*': []\n    j.doe: []\n    ^setting: x\npublisher_acl: {'ci_*': ['.*']}\n" +
			"publisher_acl_blacklist: {users: ['tmp_.*'], modules: ['cmd.*']}"},
		"no rules at all": {},
		"user glob": {settings: "external_auth: {pam: {'dev*': []}}", faults: invalid,
			says: "'dev*' applies only to a user with exactly that name"},
		"group glob": {settings: "external_auth: {pam: {'dev*%': []}}", faults: invalid,
			says: "a group name cannot be a pattern"},
		"number as a user": {settings: "external_auth: {pam: {1001: []}}", faults: invalid, says: "every login"},
		"group in publisher": {settings: "publisher_acl: {ops%: ['.*']}", faults: invalid,
			says: "does not support groups"},
		"empty backend": {settings: "external_auth: {pam: }", faults: invalid, says: "has no users"},
		"users as a list": {settings: "external_auth: {pam: [{u: ['.*']}]}", faults: invalid,
			says: "not a mapping"},
		"permissive_acl": {settings: "permissive_acl: True\nexternal_auth: {pam: {'*': ['.*']}}", faults: invalid,
			says: "apply to nobody"},
		"bare module":      {settings: pam("[sys]"), faults: invalid, says: "such as system.reboot"},
		"glob as a module": {settings: pam("['pkg*']"), faults: invalid, says: `starts with "pk"`},
		"unescaped dot": {settings: pam("[sys.*]"), faults: "warning rule.broad",
			says: "also allows system.reboot"},
		"longer function": {settings: pam("[grains.item]"), faults: "warning rule.broad",
			says: "also allows grains.items"},
		"open end":           {settings: pam("[test.ping]"), says: "starts the same way: 'test.ping'"},
		"star":               {settings: pam("['*']"), faults: invalid, says: "not a glob"},
		"bad argument regex": {settings: under("{a.b: {args: ['(']}}"), faults: invalid, says: "not a valid regex"},
		"boolean as pattern": {settings: under("{a.b: {kwargs: {test: true}}}"), faults: invalid,
			says: "True is not a YAML string"},
		"misspelt args":       {settings: under("{a.b: {arg: [x]}}"), faults: invalid, says: "limits no argument"},
		"args as text":        {settings: under("{a.b: {args: x}}"), faults: invalid, says: "not a list"},
		"kwargs as a list":    {settings: under("{a.b: {kwargs: [x]}}"), faults: invalid, says: "not a mapping"},
		"target under target": {settings: under("{web1: [a.b]}"), faults: invalid, says: "not args or kwargs"},
		"runner under target": {settings: under("'@runner'"), faults: invalid, says: "allows nothing under '*'"},
		"runner with a dot":   {settings: pam("['@jobs.active']"), faults: invalid, says: "not a pattern"},
		"module named twice": {settings: pam("[{'@jobs': [jobs.active]}]"), faults: invalid,
			says: "without its module"},
		"args without target": {settings: pam("[{a.b: {args: [x]}}]"), faults: invalid, says: "treated as a target"},
		"two keys":            {settings: pam("[{a: ['.*'], b: ['.*']}]"), faults: invalid, says: "several keys"},
		"no functions":        {settings: pam("[{web1: }]"), faults: invalid, says: "no functions under it"},
		"text for a list":     {settings: pam("test.ping"), faults: invalid, says: "a dot allows every function"},
		"mapping for a list":  {settings: pam("{web1: ['.*']}"), faults: invalid, says: "mapping instead of a list"},
		"malformed target":    {settings: pam("[{'web1 db1': ['.*']}]"), faults: invalid, says: "matches nobody"},
		"regex as a target":   {settings: pam("[{'web.*': ['.*']}]"), says: "'web.*' matches no accepted minion"},
		"unknown nodegroup":   {settings: pam("[{'N@g or web1': ['.*']}]"), faults: invalid, says: "no nodegroup g"},
		"ldap under pam": {settings: pam("[{'ldap(OU=a)': ['.*']}]"), faults: invalid,
			says: "only the ldap backend"},
		"blacklisted module": {settings: "publisher_acl_blacklist: {modules: [cmd]}", faults: invalid,
			says: "blocks nothing"},
		"discarded rules": {settings: pam("['.*']"),
			changes: files{"etc/salt/master.d/a.conf": "external_auth: {pam: {v: []}}"}, faults: invalid,
			says: "is discarded"},
		"merged rules": {changes: files{"etc/salt/master.d/a.conf": pam("['.*']"),
			"etc/salt/master.d/b.conf": pam("['.*', '@jobs']")}},
		"cache off": {settings: pam("[{web1: ['.*']}]") + "minion_data_cache: False",
			faults: invalid + ", warning cache.missing", says: "covers every minion"},
		"key without data": {changes: files{keyDir + "new1": ""}, faults: "warning cache.missing",
			says: "new1 has an accepted key but no cached data"},
		"old cache after an upgrade": {changes: files{"usr/lib/python3/dist-packages/salt-3008.0.dist-info/": ""},
			faults: "warning cache.missing", says: "no cached data for any minion"},
		"data without wrapper": {changes: files{dataOf("db1"): packed("{os: Rocky}")},
			faults: "warning cache.missing", says: "without grains"},
		"corrupt data": {changes: files{dataOf("db1"): "\xc1"},
			faults: "error cache.corrupt", says: dataOf("db1")},
		"another driver": {settings: "cache: redis", faults: "warning check.incomplete", says: "redis"},
	} {
		t.Run(name, func(t *testing.T) {
			_, findings, err := access.Lint(master(t, c.settings, c.changes), access.Options{})
			machinetest.Must(t, err)
			same(t, "faults", c.faults, faults(findings))
			says(t, c.says, findings)
		})
	}
}

func TestLintGradesTheSyndicFailureByVersion(t *testing.T) {
	for _, c := range []struct{ tree, version, faults, says string }{
		{"mom", "3004", "warning syndic.unchecked, warning syndic.unknown", "sends the job to the syndics unchecked"},
		{"mom", "3004.2", "error syndic.unknown", "denies every job"},
		{"mom", "3005.1", "error syndic.unknown", "denies every job"},
		{"mom", "3006.0", "warning syndic.unknown", "leaves it to the syndics"},
		{"mom", "", "warning syndic.unknown", "leaves it to the syndics"},
		{"mom-imported", "3005.1", "warning syndic.unchecked", "allows any target that it does not know"},
	} {
		_, findings, err := access.Lint(tree(t, c.tree), access.Options{SaltVersion: c.version})
		machinetest.Must(t, err)
		same(t, c.tree+" "+c.version, c.faults, faults(findings))
		says(t, c.says, findings)
		says(t, "syndics first", findings)
	}
}

func TestLintDoesNotApplyWithoutAMaster(t *testing.T) {
	_, findings, err := access.Lint(machinetest.Linux(t, files{"etc/salt/minion": ""}), access.Options{})
	if !errors.Is(err, access.ErrNoMaster) || len(findings) > 0 {
		t.Errorf("got %v and %v", err, findings)
	}
}

func TestAConfigDirWithoutSettingsIsNoMaster(t *testing.T) {
	if _, _, err := access.Lint(tree(t, "fleet"),
		access.Options{ConfigDir: "/etc/slat"}); !errors.Is(err, access.ErrNoMaster) {
		t.Errorf("got %v", err)
	}
}

func TestLintSeesWhetherPAMCanReadTheShadowFile(t *testing.T) {
	machinetest.NeedUnix(t)
	for _, c := range []struct {
		user   string
		mode   os.FileMode
		faults string
	}{{"salt", 0o640, "error login.pam"}, {"salt", 0o644, ""}, {"root", 0o600, ""},
		{"nobody", 0o640, "warning check.incomplete"}} {
		m := master(t, pam("['.*']")+"user: "+c.user,
			files{"etc/passwd": "salt:x:54321:54321::/:/bin/sh\n", "etc/group": "salt:x:54321:\n", "etc/shadow": ""})
		machinetest.Must(t, os.Chmod(filepath.Join(machinetest.Root(m), "etc", "shadow"), c.mode))
		_, findings, err := access.Lint(m, access.Options{})
		machinetest.Must(t, err)
		same(t, c.user+" "+c.mode.String(), c.faults, faults(findings))
	}
}

func TestLintSaysWhatIsNotOnTheDisk(t *testing.T) {
	_, findings, err := access.Lint(master(t, pam("['.*']")+"user: salt",
		files{keyDir + "web1": removed, keyDir + "db1": removed}), access.Options{})
	same(t, "faults", "", faults(findings))
	says(t, "there is no /etc/shadow", findings, err)
	says(t, "there is no /etc/salt/pki/master/minions", findings, err)
}

// FuzzRules requires a decision, or else an error, from whatever a user's rules are.
func FuzzRules(f *testing.F) {
	for _, seed := range []string{"[{'G@os:U*': [{test.ping: [{args: [null], kwargs: {a: 1}}]}]}, '@', {5: ~}, '']",
		"{a: b}", "[{'@test': [ping]}]"} {
		f.Add(seed)
	}
	m := master(f, "", nil)
	f.Fuzz(func(t *testing.T, rules string) {
		machinetest.Write(t, machinetest.Root(m), files{"etc/salt/master": pam(rules)})
		_, _, _ = access.Lint(m, access.Options{})
		for _, kind := range []access.Kind{access.Local, access.Runner} {
			answer, _, err := access.Check(m, access.Options{},
				access.Request{User: "u", Eauth: "pam", Kind: kind, Function: "test.ping",
					Args: []string{"x", "a=1"}, Target: compound("web1")})
			if answer.Reason == "" || (answer.Decision == access.Unknown) != (err != nil) {
				t.Fatalf("got %+v (%v)", answer, err)
			}
		}
	})
}
