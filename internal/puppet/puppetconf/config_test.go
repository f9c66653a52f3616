package puppetconf

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

type files = machinetest.Files

func load(t *testing.T, disk files, section Section) *Config {
	t.Helper()
	m := machinetest.Mount(t, machinetest.Disk(t, disk), "")
	c, err := Load(m, Default(m), section, nil)
	machinetest.Must(t, err)
	return c
}

func TestRecordedSettings(t *testing.T) {
	var recorded struct {
		Files map[string]map[Section]struct {
			Exit     int
			Values   map[string]string
			Messages []string
		}
	}
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "puppet/conf/expected.json")), &recorded))
	if len(recorded.Files) == 0 {
		t.Fatal("no recorded cases")
	}
	for name, sections := range recorded.Files {
		for section, want := range sections {
			t.Run(name+" "+string(section), func(t *testing.T) {
				c := load(t, files{"etc/puppet/puppet.conf": machinetest.ReadFixture(t, "puppet/conf/"+name),
					"etc/hostname": "node1.example.test\n"}, section)
				refused := strings.Contains(strings.Join(want.Messages, "\n"), "Error")
				if c.Broken != (want.Exit != 0) || refused != (len(c.Findings) > 0) {
					t.Errorf("broken: %t, with %v; Puppet said %v", c.Broken, c.Findings, want.Messages)
				}
				for setting, value := range want.Values {
					if diff := cmp.Diff(value, c.Get(setting)); diff != "" {
						t.Errorf("%s: %s", setting, diff)
					}
				}
			})
		}
	}
}

func TestLayouts(t *testing.T) {
	for name, tt := range map[string]struct {
		files files
		want  []string // ssldir, cadir, the server's user
	}{
		"Puppet's own": {
			files{"etc/puppetlabs/puppet/": ""},
			[]string{"/etc/puppetlabs/puppet/ssl", "/etc/puppetlabs/puppetserver/ca", "puppet"},
		},
		"Enterprise, beside Debian's leavings": {
			files{"opt/puppetlabs/server/pe_version": "", "etc/puppet/puppet.conf": "",
				"etc/puppetlabs/puppet/ssl/ca/": ""},
			[]string{"/etc/puppetlabs/puppet/ssl", "/etc/puppetlabs/puppet/ssl/ca", "pe-puppet"}},
		"Debian's server": {files{"etc/puppet/puppet.conf": "[server]\nssldir = $vardir/ssl",
			"lib/systemd/system/puppetserver.service": "[Service]\nUser=svc\n",
			"etc/puppet/puppetserver/conf.d/puppetserver.conf": "jruby-puppet: {\n  # server-var-dir: /no\n  " +
				"server-var-dir: /var/lib/puppetserver\n}"},
			[]string{"/var/lib/puppetserver/ssl", "/etc/puppet/puppetserver/ca", "svc"}},
		"Fedora's keys, without its package": {files{"etc/puppet/ssl/private_keys/n1.pem": ""},
			[]string{"/etc/puppet/ssl", "/etc/puppet/puppetserver/ca", "puppet"}},
		"FreeBSD": {files{"usr/local/etc/puppet/": ""}, []string{"/var/puppet/ssl", "/var/puppetserver/ca", "puppet"}},
		"Windows": {
			files{"programdata/puppetlabs/puppet/etc/": ""},
			[]string{`C:\ProgramData\PuppetLabs\puppet\etc\ssl`, "", "puppet"},
		},
	} {
		c := load(t, tt.files, Server)
		user, _, err := c.ServiceAccount()
		machinetest.Must(t, err)
		if diff := cmp.Diff(tt.want, []string{c.Get("ssldir"), c.Get("cadir"), user}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for conf, want := range map[string]string{
		"# ours\r[main]\rssldir = /ssl\r":    "CR line endings",
		"ssldir = /ssl/$runinterval":         "whose default nodetrust does not know",
		"\ufeff[main]\n":                     "BOM",
		"ssldir = $vardir\nvardir = $ssldir": "refers to itself",
		"base = /srv\nssldir = $base/ssl":    "$base is not one of",
	} {
		if c := load(t, files{"etc/puppet/puppet.conf": conf}, Agent); len(c.Findings) == 0 ||
			!strings.Contains(c.Findings[0].Message, want) {
			t.Errorf("%q gives %v, want %q", conf, c.Findings, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[main]\nssldir = \"$vardir/ssl\" {owner = service, mode = 0771}\n[agent]\r\n\tcertname=a # b")
	f.Add("a = '")
	f.Fuzz(func(t *testing.T, conf string) {
		parsed, err := parse("puppet.conf", []byte(conf))
		if (parsed == nil) != (err != nil) {
			t.Fatalf("settings %v with error %v", parsed, err)
		}
		for _, settings := range parsed {
			for name, s := range settings {
				if !strings.Contains(conf, name) || strings.Contains(s.value, "\n") {
					t.Errorf("%s = %q is not in the file", name, s.value)
				}
			}
		}
	})
}
