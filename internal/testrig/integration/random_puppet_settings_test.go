//go:build integration

package integration

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/text"
)

func (d dice) puppetPath() string {
	start := d.pick("/srv", "/srv", "/a b", "relative", "~", "~root", "$confdir", "$vardir", "$rundir", "$logdir",
		"$codedir", "$publicdir", "$statedir", "$libdir", "$clientbucketdir", "$environmentpath")
	end := d.pick("/ssl", "/ssl/", "/../x", "/$certname", "/$server", "/$run_mode", "/$serverport", "/x # y", "/é")
	if d.oneIn(30) {
		end = d.pick("/$nosuch", "/${certname}", "/$environment", "/$ssldir", "/x { owner = service, mode = 771 }")
	}
	quote := d.pick("", "", "", `"`, "'")
	return quote + start + end + quote
}

func (d dice) puppetLine() string {
	set := func(name, value string) string {
		return d.pick("", "", "  ", "\t") + name + d.pick(" = ", "=", " =\t") + value
	}
	if d.oneIn(40) {
		return d.pick("; comment", "ssldir", "[other]", "[Main]", "# caf\xe9", "certname = Web1", "[main] # top",
			"x = 1")
	}
	return d.pick(
		d.pick("[main]", "[agent]", "[server]", "[master]", " [user] "), d.pick("[main]", "[agent]"),
		set("ssldir", d.puppetPath()), set(d.pick("certdir", "privatekeydir", "hostcert", "hostcrl"), d.puppetPath()),
		set(d.pick("vardir", "rundir", "logdir"), d.pick("/v", "/opt/v/", "$confdir/v", "~/v")),
		set("certname", d.pick("web1", "web1.example.test", `"web2"`, "007", "$server")),
		set(d.pick("server", "ca_server"), d.pick("hub.example.test", "'hub'")), d.pick("# a comment", "", "  "),
	)
}

func (d dice) puppetConf() string {
	conf := strings.Join(several(d, 8, d.puppetLine), d.pick("\n", "\n", "\r\n")) + d.pick("\n", "")
	if d.oneIn(50) {
		return text.BOM + conf
	}
	return conf
}

// puppetSettings is what Puppet resolves. Failure is set if it stops at the file, or ignores it.
type puppetSettings struct {
	Failure string
	Values  map[string]string
}

func TestRandomSettingsAgainstPuppet(t *testing.T) {
	t.Parallel()
	const host = "web9.example.test"
	names := []string{"ssldir", "hostcert", "hostprivkey", "hostcrl", "localcacert", "certname", "ca_server",
		"statedir"}
	type row struct {
		Root    string             `json:"root"`
		Section puppetconf.Section `json:"section"`
	}
	d, rows := newDice(t), make([]row, 400)
	for i := range rows {
		rows[i] = row{machinetest.Disk(t, machinetest.Files{
			"etc/hostname": host, "etc/passwd": "root:x:0:0::/root:/bin/sh\n", "usr/lib/ruby/vendor_ruby/puppet.rb": "",
			"etc/puppet/puppet.conf": d.puppetConf(),
		}), puppetconf.Section(d.pick("agent", "agent", "server"))}
	}
	asked, err := json.Marshal(rows)
	machinetest.Must(t, err)
	command := exec.Command("ruby", append([]string{"testdata/puppet/settings_answers.rb", host}, names...)...)
	command.Stdin, command.Env = strings.NewReader(string(asked)), append(os.Environ(), "LC_ALL=C.UTF-8", "HOME=/root")
	var answers []puppetSettings
	machinetest.Must(t, json.Unmarshal([]byte(testrig.Run(t, command).Exits(0).Stdout), &answers))

	failures, undecided := 0, 0
	for i, row := range rows {
		m := machinetest.Mount(t, row.Root, machine.Linux)
		config, err := puppetconf.Load(m, puppetconf.Default(m), row.Section, nil)
		machinetest.Must(t, err)
		got := map[string]string{}
		for _, name := range names {
			got[name] = config.Get(name)
		}
		switch want := answers[i]; {
		case want.Failure != "" && !config.IsSound():
			failures++
		case len(config.Findings.With(finding.Incomplete)) > 0:
			undecided++
		case want.Failure != "" || !config.IsSound() || !maps.Equal(got, want.Values):
			t.Errorf("in [%s] of %q\nPuppet gives %v\nand nodetrust %v %v", row.Section,
				machinetest.Snapshot(t, row.Root)["etc/puppet/puppet.conf"], want, got, config.Findings)
		}
	}
	if failures == 0 || failures > len(rows)/2 || undecided*100 >= len(rows) {
		t.Errorf("of %d files Puppet fails on %d, and nodetrust could not tell for %d", len(rows), failures, undecided)
	}
}
