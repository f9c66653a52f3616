package puppetconf

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

const confD = "etc/puppet/puppetserver/conf.d/"

func serverDisk(settings files) files {
	disk := files{"etc/puppet/puppet.conf": "[server]\ncadir = $vardir/ca\n"}
	for name, content := range settings {
		disk[confD+name] = content
	}
	return disk
}

func TestServerDirectories(t *testing.T) {
	const sets = "jruby-puppet.server-var-dir = /srv\n"
	for name, settings := range map[string]files{
		"one line":          {"puppetserver.conf": "jruby-puppet: { server-code-dir: /code, server-var-dir: /srv }"},
		"BOM and CRLF":      {"a.conf": "\ufeffjruby-puppet {\r\n\"server-var-dir\": \"/srv\" // here\r\n}\r\n"},
		"the older name":    {"a.conf": "jruby-puppet.master-var-dir = /srv"},
		"both names":        {"a.conf": sets + "jruby-puppet.master-var-dir = /old"},
		"a section in two":  {"a.conf": "jruby-puppet.gem-home = /gems", "b.conf": sets},
		"another section":   {"a.conf": sets, "b.conf": "other.server-var-dir = /no"},
		"files passed over": {"a.conf": sets, "a.conf.rpmsave": sets, ".a.conf": sets},
		"JSON":              {"a.json": `{"jruby-puppet": {"server-var-dir": "/srv"}}`},
		"an include": {
			"a.conf": `jruby-puppet { include "more/dirs" }`, "more/dirs.conf": "server-var-dir = /srv",
		},
	} {
		if c := load(t, serverDisk(settings), Server); c.Get("cadir") != "/srv/ca" || len(c.Findings) > 0 {
			t.Errorf("%s: cadir is %s, with %v", name, c.Get("cadir"), c.Findings)
		}
	}
}

func TestServerFaults(t *testing.T) {
	const all = "jruby-puppet { server-conf-dir: /etc/puppet, server-code-dir: /code, server-var-dir: /srv }"
	for name, tt := range map[string]struct {
		second, says string
		isBroken     bool
	}{
		"no quotes":      {"\npassword = hunter2!", "b.conf: line 2", false},
		"given twice":    {"jruby-puppet.server-var-dir = /hunter2", "b.conf:1 sets server-var-dir, and so does", true},
		"another file's": {"x = ${jruby-puppet.server-var-dir}", "b.conf: line 1", false},
	} {
		c := load(t, serverDisk(files{"a.conf": all, "b.conf": tt.second}), Server)
		testrig.CheckRemedies(t, c.Findings)
		if len(c.Findings) != 1 {
			t.Fatalf("%s: %v", name, c.Findings)
		}
		f := c.Findings[0]
		if f.ID != finding.PuppetConfigInvalid || f.Subject != "/"+confD+"b.conf" ||
			f.Remedy.Needs != finding.NeedsPerson ||
			!strings.Contains(f.Message, tt.says) || strings.Contains(f.Message, "hunter2") || c.Broken != tt.isBroken {
			t.Errorf("%s: broken: %t, with %+v", name, c.Broken, f)
		}
	}
}

func TestServerDirectoriesAreNotGuessed(t *testing.T) {
	for name, content := range map[string]string{
		"a.conf": "jruby-puppet.server-var-dir = ${STATE}/puppet",
		"b.conf": `include classpath("dirs.conf")`,
		"c.yaml": "jruby-puppet:\n  server-var-dir: /srv\n",
	} {
		m := machinetest.Mount(t, machinetest.Disk(t, serverDisk(files{name: content})), "")
		if _, err := Load(m, Default(m), Server, nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOverridesStayOutOfTheCachedSettings(t *testing.T) {
	disk := serverDisk(files{"a.conf": "jruby-puppet.server-var-dir = /srv"})
	m := machinetest.Mount(t, machinetest.Disk(t, disk), "").WithSettingsCache()
	for _, tt := range [][2]string{{"/named", "/named/ca"}, {"", "/srv/ca"}} {
		c, err := Load(m, Default(m), Server, map[string]string{"vardir": tt[0]})
		if machinetest.Must(t, err); c.Get("cadir") != tt[1] {
			t.Errorf("cadir is %s, want %s", c.Get("cadir"), tt[1])
		}
	}
}

func TestServiceAccount(t *testing.T) {
	const (
		unit     = "lib/systemd/system/puppetserver.service"
		dropIn   = "etc/systemd/system/puppetserver.service.d/user.conf"
		defaults = "etc/default/puppetserver"
	)
	for want, disk := range map[string]files{
		"svc:svc": {
			unit: "[Service]\nUser=puppet\n", dropIn: "[Service]\nUser = svc\n", defaults: "USER=puppet\nGROUP=puppet",
		},
		"svc:keys":  {unit: "[Service]\nUser=svc\n", defaults: "USER=svc\nGROUP=\"keys\"\n"},
		"init:init": {defaults: "USER=\"init\"\n"},
		"pe:wheel":  {"usr/lib/systemd/system/pe-puppetserver.service": "[Service]\nUser=pe\nGroup=wheel\n"},
	} {
		user, group, err := load(t, disk, Server).ServiceAccount()
		machinetest.Must(t, err)
		if diff := cmp.Diff(want, user+":"+group); diff != "" {
			t.Error(diff)
		}
	}
}
