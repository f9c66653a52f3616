package puppetconf

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheAgentsUnitBeatsPuppetConf(t *testing.T) {
	for _, c := range []struct{ options, lines, ssldir, certname, command string }{
		{"", "", "/srv/file", "file", "puppet ssl verify"},
		{"--ssldir /srv/a --certname=b -v", "", "/srv/a", "b", "puppet ssl verify --ssldir=/srv/a --certname=b"},
		{"--confdir /srv/conf", "", "/srv/conf/ssl", "moved", "puppet ssl verify --confdir=/srv/conf"},
		{"", "User=ops", "/home/ops/.puppetlabs/etc/puppet/ssl", "home", "runuser -u ops -- puppet ssl verify"},
	} {
		agent := load(t, files{
			"etc/passwd":                                  "root:x:0:0::/root:\nops:x:900:900::/home/ops:\n",
			"etc/puppetlabs/puppet/puppet.conf":           "[agent]\nssldir = /srv/file\ncertname = file\n",
			"srv/conf/puppet.conf":                        "certname = moved\n",
			"etc/default/puppet":                          `PUPPET_EXTRA_OPTS="` + c.options + `"`,
			"home/ops/.puppetlabs/etc/puppet/puppet.conf": "certname = home\n",
			"lib/systemd/system/puppet.service": "[Service]\nEnvironmentFile=-/etc/default/puppet\n" +
				"ExecStart=/opt/puppetlabs/puppet/bin/puppet agent $PUPPET_EXTRA_OPTS --no-daemonize\n" + c.lines,
		}, Agent)
		got := []string{agent.Get("ssldir"), agent.Get("certname"), agent.Command(agent.m, "ssl", "verify").String()}
		if diff := cmp.Diff([]string{c.ssldir, c.certname, c.command}, got); diff != "" {
			t.Errorf("%q %q (-want +got):\n%s", c.options, c.lines, diff)
		}
	}
}
