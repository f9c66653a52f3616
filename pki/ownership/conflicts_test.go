package ownership_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func input(content string) *ownership.Input {
	return &ownership.Input{
		Name: "input",
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil },
	}
}

func resource(kind, title, parameters string) string {
	return fmt.Sprintf(`{"type":%q,"title":%q,"parameters":{%s}}`, kind, title, parameters)
}

func exec(title, command string, more ...string) string {
	return resource("Exec", title, strings.Join(append(more, fmt.Sprintf(`"command":%q`, command)), ","))
}

func catalogOf(resources ...string) ownership.Evidence {
	return ownership.Evidence{Catalog: input(`{"name":"web1","resources":[` + strings.Join(resources, ",") + `]}`)}
}

func TestCommandsAgainstAFile(t *testing.T) {
	m := machinetest.Linux(t, accounts)
	file := resource("File", "f",
		`"path":"/srv/app/conf/a.pem","ensure":"file","owner":"deploy","group":"deploy","mode":"0640"`)
	for command, want := range map[string]string{
		"chown root /srv/app/conf/a.pem":                                        "owner=root",
		"chown 995:995 /srv/app/conf/a.pem":                                     "",
		"chown 999 /srv//app/../app/conf/a.pem":                                 "owner=pe-puppet",
		"chown pe-puppet: /srv/app/conf/a.pem":                                  "owner=pe-puppet group=pe-puppet",
		"chown root.root /srv/app/conf/a.pem":                                   "owner=root group=root",
		"chown :ops /srv/app/conf/a.pem":                                        "group=ops",
		"chgrp -R ops /srv":                                                     "group=ops",
		"chown root /srv/app -hR":                                               "owner=root",
		"chown root /srv/app":                                                   "",
		"chown -R root /srv/app && chown deploy /srv/app/conf/a.pem":            "",
		"cd /srv && chown root app/*/*.pem":                                     "owner=root",
		"(cd /tmp); chown root conf/a.pem":                                      "owner=root",
		"chown root '/srv/app/conf/*'":                                          "",
		"chown root /srv/*.pem":                                                 "",
		"chown -R root /srv/a*":                                                 "owner=root",
		"chown root /srv/app/conf/{a,b}.pem":                                    "owner=root",
		"sudo -u root env A=b /bin/sh -ec 'chown -- root conf/a.pem'":           "owner=root",
		`for f in a b; do chown root "conf/$f.pem"; done`:                       "owner=root",
		"test -f x || chown root conf/a.pem # chmod 777 conf/a.pem":             "owner=root",
		"chmod 640 conf/a.pem":                                                  "",
		"chmod -R go-rwx .":                                                     "mode=go-rwx",
		"chmod o-rwx,u+rX conf/a.pem":                                           "",
		"chmod u=rw,go= conf/a.pem":                                             "mode=0600",
		"chmod -w conf/a.pem":                                                   "mode=-w",
		"chmod g=u conf/a.pem":                                                  "mode=g=u",
		"chmod -R 777 . && chmod 640 conf/a.pem":                                "",
		`find . -type d -exec chmod 755 {} \;`:                                  "",
		"find . -type d -exec chmod 750 {} + -o -type f -exec chmod 600 {} +":   "mode=0600",
		"find /srv -name '*.pem' -print0 | xargs -0 -r chown root":              "owner=root",
		"find /srv -name '*.log' | xargs chown root":                            "",
		"find /srv ! -name '*.pem' -exec chown root {} +":                       "",
		"find /srv -type f | xargs -I % chgrp ops %":                            "group=ops",
		"find /srv -maxdepth 2 -exec chown root {} +":                           "",
		"find /srv -maxdepth 1 -type d -exec chown -R root {} +":                "owner=root",
		"find /srv -path /srv/app/conf -prune -o -exec chown root {} +":         "",
		"find /srv -user salt -exec chown root {} +":                            "",
		"find /srv -not -user root -exec chown root {} +":                       "owner=root",
		"find /srv -perm /o+w -exec chmod 600 {} +":                             "",
		"find /srv ! -perm 600 -type f -exec chmod 600 {} +":                    "mode=0600",
		`find /srv -type f -exec sh -c 'chown root "$1"' sh {} \;`:              "owner=root",
		"chown root $(find /srv -type f)":                                       "owner=root",
		`find /srv -type f | while read -r f; do chown root "$f"; done`:         "owner=root",
		"nodetrust ownership fix --owner root /srv/app/conf/a.pem; echo chown ": "",
	} {
		diagnosis := diagnose(t, m, catalogOf(file, exec("e", command, `"cwd":"/srv/app"`)))
		var got []string
		for _, c := range diagnosis.Conflicts {
			got = append(got, c.Attribute+"="+c.Parties[1].Value)
		}
		if strings.Join(got, " ") != want || len(diagnosis.UnknownExecs) > 0 {
			t.Errorf("%s: got %q and %v, want %q", command, got, diagnosis.UnknownExecs, want)
		}
	}
}

func TestCatalogs(t *testing.T) {
	const ssl = "/etc/puppetlabs/puppet/ssl"
	tree := func(more string) string {
		return resource("File", "/a", `"ensure":"directory","recurse":true,"owner":"deploy"`+more)
	}
	link := resource("File", "/l", `"ensure":"link","target":"/a"`)
	owned := resource("File", "/a", `"owner":"deploy"`)
	for name, c := range map[string]struct{ resources, want []string }{
		"two Execs": {
			[]string{exec("x", "chown -R root /a"), exec("y", "chown deploy /a/b")},
			[]string{"/a/b owner: Exec[x]=root Exec[y]=deploy"},
		},
		"two trees meet": {
			[]string{exec("x", "chmod -R 755 /a"), exec("y", "find /a -type f -name '*.sh' -exec chmod 700 {} +")},
			[]string{"/a/*.sh mode: Exec[x]=0755 Exec[y]=0700"},
		},
		"a tree and a pattern": {
			[]string{tree(""), exec("x", "chown root /a/*.key")},
			[]string{"/a/*.key owner: File[/a]=deploy Exec[x]=root"},
		},
		"one conflict for a tree": {
			[]string{tree(""), exec("x", "chown -R root /a")}, []string{"/a owner: File[/a]=deploy Exec[x]=root"},
		},
		"an explicit child shields": {
			[]string{tree(""), resource("File", "/a/b", ""), exec("x", "chown -R root /a/b/c")}, nil,
		},
		"recurselimit":        {[]string{tree(`,"recurselimit":1`), exec("x", "chown root /a/b/c")}, nil},
		"ignore":              {[]string{tree(`,"ignore":["*.key"]`), exec("x", "chown root /a/b.key")}, nil},
		"a directory gains x": {[]string{tree(`,"mode":"0644"`), exec("x", "chmod 755 /a")}, nil},
		"any of several owners": {
			[]string{resource("File", "/a", `"owner":["deploy","root"]`), exec("x", "chown root /a")}, nil,
		},
		"a link in the catalog": {
			[]string{link, resource("File", "/a/b", `"owner":"deploy"`), resource("File", "/l/b", `"owner":0`)},
			[]string{"/a/b owner: File[/a/b]=deploy File[/l/b]=root"},
		},
		"chown follows a link": {
			[]string{link, owned, exec("x", "chown root /l")}, []string{"/a owner: File[/a]=deploy Exec[x]=root"},
		},
		"chown -R does not": {[]string{link, owned, exec("x", "chown -R root /l")}, nil},
		"find stops at a link": {
			[]string{link, resource("File", "/a/b", `"owner":"deploy"`), exec("x", "find /l -exec chown root {} +")},
			nil,
		},
		"but hands it to chown": {
			[]string{link, owned, exec("x", "find /l -exec chown root {} +")},
			[]string{"/a owner: File[/a]=deploy Exec[x]=root"},
		},
		"find enters with a slash": {
			[]string{link, resource("File", "/a/b", `"owner":"deploy"`), exec("x", "find /l/ -exec chown root {} +")},
			[]string{"/a/b owner: File[/a/b]=deploy Exec[x]=root"},
		},
		"a loop of links": {
			[]string{link, resource("File", "/a", `"ensure":"link","target":"/l"`), exec("x", "chown root /l/b")}, nil,
		},
		"a uid from the catalog": {
			[]string{resource("User", "deploy", `"uid":1500`), owned, exec("x", "chown 1500 /a")}, nil,
		},
		"creates runs once":    {[]string{owned, exec("x", "chown root /a", `"creates":"/done"`)}, nil},
		"refreshed by another": {[]string{owned, exec("x", "chown root /a", `"refreshonly":true`)}, nil},
		"refreshed by its rival": {
			[]string{owned, exec("x", "chown root /a", `"refreshonly":true`, `"subscribe":"File[/a]"`)},
			[]string{"/a owner: File[/a]=deploy Exec[x]=root"},
		},
		"noop": {[]string{owned, exec("x", "chown root /a", `"noop":true`)}, nil},
		"a stricter host key": {
			[]string{resource("File", "k", `"path":"`+ssl+`/private_keys/web1.pem","mode":"0600"`)},
			[]string{ssl + "/private_keys/web1.pem mode: File[k]=0600 Setting[hostprivkey]=0640"},
		},
		"Puppet's own mode": {[]string{resource("File", ssl, `"mode":"0771","owner":"root"`)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			diagnosis := diagnose(t, machinetest.Linux(t, nil), catalogOf(c.resources...))
			same(t, c.want, describeConflicts(diagnosis.Conflicts))
		})
	}
}

func TestPuppetConfChangesWhatPuppetEnforces(t *testing.T) {
	for _, conf := range []string{"manage_internal_file_permissions = false", "ssldir = $confdir/ssl {mode = 700}"} {
		m := machinetest.Linux(t, machinetest.Files{"etc/puppetlabs/puppet/puppet.conf": conf})
		same(t, nil, diagnose(t, m, catalogOf(exec("x", "chmod 700 /etc/puppetlabs/puppet/ssl"))).Conflicts)
	}
}

func TestACatalogFromElsewhereMayHaveAnotherPackagersSSLDir(t *testing.T) {
	for _, ssldir := range []string{"/etc/puppetlabs/puppet/ssl", "/var/lib/puppet/ssl", "/var/puppet/ssl"} {
		evidence := catalogOf(exec("x", "chmod 700 "+ssldir))
		for _, files := range []machinetest.Files{
			nil, {"etc/puppet/puppet.conf": "certname = ci"}, {"etc/puppetlabs/puppet/puppet.conf": ""},
		} {
			same(t, []string{ssldir + " mode: Setting[ssldir]=0771 Exec[x]=0700"},
				describeConflicts(diagnose(t, machinetest.Linux(t, files), evidence).Conflicts))
		}
		own := machinetest.Linux(t, machinetest.Files{"etc/puppet/puppet.conf": "certname = web1\nssldir = /srv/ssl"})
		same(t, nil, diagnose(t, own, evidence).Conflicts)
	}
}

func TestRefreshesPassThroughClasses(t *testing.T) {
	catalog := `{"resources":[` + strings.Join([]string{
		resource("Class", "Config", `"notify":["Class[Server]"]`), resource("Class", "Server", ""),
		resource("File", "/a", `"owner":"deploy"`),
		resource("Service", "puppetserver", ""), resource("Service", "proxy", `"subscribe":"Service[puppetserver]"`),
		resource("Service", "idle", ""), exec("x", "chown root /a"),
	}, ",") +
		`],"edges":[{"source":"Class[Config]","target":"File[/a]"},` +
		`{"source":"Class[Server]","target":"Service[puppetserver]"}]}`
	got := diagnose(t, machinetest.Linux(t, nil), ownership.Evidence{Catalog: input(catalog)})
	same(t, []string{"Service[proxy]", "Service[puppetserver]"}, got.Conflicts[0].Refreshes)
}

func TestAnExecThatIsNotUnderstoodIsListedAndNeverQuoted(t *testing.T) {
	for command, isIncomplete := range map[string]bool{
		"/opt/hunter2 --password hunter2": false, "chown $hunter2 /a": true, "chown root hunter2": true,
		"chmod hunter2 /a":              true,
		"chown --reference=/hunter2 /a": true, "chown 'hunter2": true, "cat /hunter2 | xargs chown root": true,
		"su -c 'chown hunter2 /a'": true,
		strings.Repeat("(", 5000) + "chown hunter2 /a" + strings.Repeat(")", 5000): true,
	} {
		sensitive := fmt.Sprintf(
			`{"type":"Exec","title":"x","parameters":{"command":%q},"sensitive_parameters":["command"]}`, command)
		wrapped := resource("Exec", "x", fmt.Sprintf(`"command":{"__ptype":"Sensitive","__pvalue":%q}`, command))
		for _, exec := range []string{sensitive, wrapped} {
			diagnosis, findings, err := ownership.Conflicts(machinetest.Linux(t, nil), catalogOf(exec))
			all, _ := json.Marshal([]any{diagnosis, findings})
			if err != nil || len(diagnosis.UnknownExecs) != 1 || strings.Contains(string(all), "hunter2") ||
				(findings[0].ID == finding.Incomplete) != isIncomplete {
				t.Errorf("%.40s: %v, %s", command, err, all)
			}
		}
	}
}

func TestANumberThatMayBeTheNameIsUndecided(t *testing.T) {
	diagnosis, findings, err := ownership.Conflicts(machinetest.Linux(t, nil),
		catalogOf(resource("File", "/a", `"owner":"deploy"`), exec("x", "chown 995 /a")))
	machinetest.Must(t, err)
	same(t, nil, diagnosis.Conflicts)
	same(t, []string{"check.incomplete /a"}, faults(findings))
}

func TestLogs(t *testing.T) {
	const end = "Notice: Applied catalog in 0.1 seconds\n"
	changed := func(title, from, to string) string {
		return fmt.Sprintf("Notice: /Stage[main]/A::B/C[x]/File[%s]/owner: owner changed '%s' to '%s'\n", title, from,
			to)
	}
	onHost := func(host string) string {
		return "Jan  5 12:00:00 " + host +
			" puppet-agent[5]: (/Stage[main]/A/File[/a]/owner) owner changed 'root' to 'svc'\n"
	}
	contested := changed("/a", "root", "svc") +
		"Notice: /Stage[main]/A/Exec[x: y]/returns: changed ownership of ‘/a’ from svc to root\n" + end
	for name, c := range map[string]struct {
		log  string
		want []string
	}{
		"curly quotes": {contested, []string{"/a owner: File[/a]=svc Exec[x: y]=root"}},
		"CR alone": {
			strings.ReplaceAll(contested, "\n", "\r"), []string{"/a owner: File[/a]=svc Exec[x: y]=root"},
		},
		"a fight that has ended": {contested + contested + "Notice: Applied catalog in 0.2 seconds\n", nil},
		"odd titles, filtered": {
			strings.Repeat(changed("/a [b]/c: d", "root", "svc"), 2),
			[]string{"/a [b]/c: d owner: File[/a [b]/c: d]=svc outside=root"},
		},
		"the other party's value": {
			changed("/a", "first", "svc") + end + changed("/a", "cron", "svc"),
			[]string{"/a owner: File[/a]=svc outside=cron"},
		},
		"a manifest edited twice": {
			changed("/a", "a", "b") + end + changed("/a", "b", "a") + end + changed("/a", "a", "b"), nil,
		},
		"once on each host": {onHost("web1") + onHost("web2"), nil},
		"twice on one host": {
			onHost("web1") + onHost("web2") + onHost("web1"), []string{"/a owner: File[/a]=svc outside=root"},
		},
		"a very long line": {
			strings.Repeat("x", 3<<20) + "\n" + contested, []string{"/a owner: File[/a]=svc Exec[x: y]=root"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, c.want,
				describeConflicts(diagnose(t, machinetest.Linux(t, nil),
					ownership.Evidence{Logs: []ownership.Input{*input(c.log)}}).Conflicts))
		})
	}
}

func TestJSONThatIsNotReadIsNoQuietRun(t *testing.T) {
	const (
		change = `{"source":"/Stage[main]/A/File[/a]/owner","message":"owner changed 'root' to 'svc'"}`
		end    = `{"source":"Puppet","message":"Applied catalog in 0.1 seconds"}`
	)
	for name, log := range map[string]string{
		"one line": "[" + change + "," + change + "," + end + "]",
		"indented": strings.ReplaceAll(change+change, `",`, "\",\n  ") + "\n" + end,
		"cut":      change[:50] + "\n" + end,
	} {
		t.Run(name, func(t *testing.T) {
			_, findings, err := ownership.Conflicts(machinetest.Linux(t, nil),
				ownership.Evidence{Logs: []ownership.Input{*input(log)}})
			machinetest.Must(t, err)
			same(t, []string{"check.incomplete input"}, faults(findings))
		})
	}
}

func TestAQuietRunShowsThatAGuardHolds(t *testing.T) {
	evidence := catalogOf(resource("File", "/a", `"owner":"deploy"`),
		exec("x", "chown root /a", `"unless":"test -f /done"`))
	m := machinetest.Linux(t, nil)
	same(t, []string{"/a owner: File[/a]=deploy Exec[x]=root"}, describeConflicts(diagnose(t, m, evidence).Conflicts))
	evidence.Logs = []ownership.Input{*input("Notice: Applied catalog in 0.1 seconds\n")}
	same(t, nil, diagnose(t, m, evidence).Conflicts)
}

func TestPuppet8sReportOfAQuietRunListsNoResources(t *testing.T) {
	evidence := catalogOf(resource("File", "/a", `"owner":"deploy"`),
		exec("x", "chown root /a", `"unless":"test -f /done"`))
	for metrics, conflicts := range map[string]int{"{resources: {name: resources}}": 0, "{}": 1} {
		evidence.Reports = []ownership.Input{*input("resource_statuses: {}\nmetrics: " + metrics)}
		if got := diagnose(t, machinetest.Linux(t, nil), evidence).Conflicts; len(got) != conflicts {
			t.Errorf("with the metrics %s: %v", metrics, got)
		}
	}
}

func FuzzCommand(f *testing.F) {
	m := machinetest.Linux(f, nil)
	for _, seed := range []string{
		`find /a \( ! -user x -o -perm -u+w \) -prune -o -exec chmod -R g=u,o-X {} \;`,
		`for f in /a/{b,c}*; do sh -c 'chown a: "$1"' - $f; done`, "find . -print0 | xargs -I{} chgrp 7 {}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		quoted, _ := json.Marshal(command)
		evidence := catalogOf(resource("File", "/a/b", `"owner":"x","group":"x","mode":"0640"`),
			resource("Exec", "x", `"cwd":"/a","command":`+string(quoted)))
		if _, _, err := ownership.Conflicts(m, evidence); err != nil {
			t.Errorf("a command must never spoil the catalog: %v", err)
		}
	})
}

func FuzzEvidence(f *testing.F) {
	m := machinetest.Linux(f, nil)
	for _, name := range []string{
		"05-exec-chmod/catalog.json", "01-file-vs-exec-define/extra.jsonl", "01-file-vs-exec-define/extra.syslog.log",
		"05-exec-chmod/run2.log",
	} {
		f.Add(machinetest.ReadFixture(f, "puppet/conflicts/"+name))
	}
	f.Add("resource_statuses:\n  File[/a]: {events: [{status: success, property: mode, " +
		"message: \"mode changed '1' to '2'\"}]}\nlogs: [{source: '/A[b]', message: x}]")
	f.Fuzz(func(t *testing.T, content string) {
		in := input(content)
		for _, evidence := range []ownership.Evidence{
			{Catalog: in}, {Reports: []ownership.Input{*in}}, {Logs: []ownership.Input{*in}},
		} {
			if _, _, err := ownership.Conflicts(m, evidence); err != nil && !finding.IsInvalid(err) {
				t.Errorf("content gave an error that is not about it: %v", err)
			}
		}
	})
}
