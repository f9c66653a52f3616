//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// setDropIn gives a service one drop-in with these lines.
func setDropIn(h *hosts.Host, service string, lines ...string) {
	h.Write("/etc/systemd/system/"+service+".service.d/site.conf", "[Service]\n"+strings.Join(lines, "\n")+"\n")
	h.Run("systemctl daemon-reload").Exits(0)
}

// reportsItsSettings stands in for salt-minion, and writes down the directory that Salt would read.
const reportsItsSettings = `#!/usr/bin/env perl
use Getopt::Long; use File::Spec;
Getopt::Long::Configure("bundling");
GetOptions("c|config-dir=s" => \(my $dir = $ENV{SALT_CONFIG_DIR} || "/etc/salt")) or die;
open(my $seen, ">", "/run/seen"); print $seen File::Spec->rel2abs($dir);
`

func TestUnitsAreReadAsSystemdRunsThem(t *testing.T) {
	t.Parallel()
	web1 := hosts.NewNetwork(t).Host("web1")
	for path, contents := range map[string]string{
		"/usr/bin/salt-minion":                    reportsItsSettings,
		"/etc/systemd/system/salt-minion.service": "[Service]\nType=oneshot\nExecStart=/usr/bin/salt-minion $OPTS\n",
		"/etc/default/options":                    "# A comment\r\nOPTS=\"-c '/srv/a b'\"\r\n",
		"/etc/default/exported":                   "export SALT_CONFIG_DIR=/srv/a\n",
		"/etc/default/plain":                      "SALT_CONFIG_DIR = /srv/\\\nb \n",
		"/opt/start": "#!/bin/sh\nif [ -r /etc/default/exported ]; then . /etc/default/exported; fi\n" +
			"exec nice salt-minion \"$@\"\n",
	} {
		web1.Write(path, contents)
	}
	web1.Run(`chmod +x /usr/bin/salt-minion /opt/start
		for dir in /etc/salt /srv/a /srv/b '/srv/a b'; do
			mkdir "$dir"; echo "pki_dir: $dir/keys" >"$dir/minion"
		done`).Exits(0)
	const run = "ExecStart=\nExecStart="
	for _, lines := range []string{
		"Environment=SALT_CONFIG_DIR=/srv/a",
		"Environment=SALT_CONFIG_DIR=/srv/a\nEnvironment=",
		`Environment="OPTS=--config-dir /srv/b" SALT_CONFIG_DIR=/srv/a`,
		"EnvironmentFile=/etc/default/options",
		"EnvironmentFile=/etc/default/exported",
		"EnvironmentFile=-/etc/default/pl*\nEnvironment=SALT_CONFIG_DIR=/srv/a",
		"Environment=DIR=/srv/a\\sb 'OTHER=/srv/a b'\n" + run + "salt-minion -c ${OTHER}",
		"WorkingDirectory=/srv\n" + run + "-/usr/bin/salt-minion \\\n# a comment\n -cb",
		run + "/usr/bin/ionice -c3 /usr/bin/salt-minion",
		run + "/usr/bin/env SALT_CONFIG_DIR=/srv/b taskset -c 0 salt-minion",
		run + "/bin/sh -c 'cd /srv && exec salt-minion -c $${DIR:-a}'",
		run + "/opt/start",
	} {
		setDropIn(web1, "salt-minion", lines)
		seen := web1.Run("systemctl reset-failed; systemctl start salt-minion; cat /run/seen; rm /run/seen").Exits(0)
		web1.Run("nodetrust pki locate --role minion --active").Labelled(lines).Exits(0).Says(seen.Stdout + "/keys")
	}
}

func TestAMinionIsCheckedAndRestartedAsItsUnitHasIt(t *testing.T) {
	t.Parallel()
	const key, public = "/srv/alt/pki/minion.pem", "/srv/alt/pki/minion.pub"
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.SaltMinion("web1", hosts.NewestSalt, "id: web1", "pki_dir: /srv/alt/pki", "pidfile: /srv/alt/pid")
	web1.Run("mkdir /srv/alt; mv /etc/salt/minion /etc/salt/minion.d /srv/alt; " +
		"chown -R salt: /srv/alt /var/cache/salt /var/log/salt /run/salt").Exits(0)
	setDropIn(web1, "salt-minion", "User=salt", "Environment=SALT_CONFIG_DIR=/srv/alt",
		"ExecStart=", "ExecStart=/usr/bin/ionice -c3 /usr/bin/salt-minion")
	web1.Start("salt-minion")
	hub.AcceptKey("web1")
	web1.WaitForSaltMinion()
	web1.Doctor().Exits(0).FindsAll().Says(public)
	web1.Run("nodetrust repair --restart --json").Exits(0).Has("changed", "false")

	// Root takes the key, and the minion fails at its next start.
	web1.Run("chown root: " + key + "; systemctl restart salt-minion").Exits(0)
	web1.WaitForLog("salt-minion", "Permission denied")
	requireCauses(t, web1, "ownership.unreadable "+key)
	web1.Run("nodetrust repair --restart").Exits(0).Says("restarted: salt-minion")
	answersAtOnce(hub)

	// Once the unit names another directory, the process still decides, and the difference is told.
	setDropIn(web1, "salt-minion", "User=salt", "Environment=SALT_CONFIG_DIR=/srv/other")
	web1.Run(web1.Doctor().Exits(0).FindsAll(string(finding.ServiceStale)).Says(public).
		Command(finding.ServiceStale, "systemctl")).Exits(0).Says("/srv/other")
	setDropIn(web1, "salt-minion", "User=salt", "Environment=SALT_CONFIG_DIR=/srv/alt")

	// A unit that is masked or stopped is left so.
	const repair = "chown root: " + key + "; nodetrust repair --restart --json"
	web1.Run("systemctl mask salt-minion; "+repair).Exits(0).Has("result.restarted", "[]").Says("disabled or masked")
	web1.Run("systemctl unmask salt-minion; systemctl stop salt-minion").Exits(0)
	for _, verb := range []string{"enable", "disable", "mask"} {
		web1.Run("systemctl "+verb+" salt-minion; "+repair).Exits(0).
			Has("changed", "true").Has("result.restarted", "[]").Says("salt-minion was not restarted")
		web1.Run("! systemctl is-active salt-minion").Exits(0)
	}
}

// A master's process title overwrites its variables.
func TestARunningMastersVariablesComeFromItsUnit(t *testing.T) {
	t.Parallel()
	const key = "/srv/alt/pki/hub.example.test.pem"
	hub := hosts.NewNetwork(t).Host("hub")
	hub.Write("/srv/alt/master", "user: salt\npki_dir: /srv/alt/pki\ninclude: /etc/salt/master.d/*.conf\n")
	hub.Write("/etc/default/salt-master", "SALT_CONFIG_DIR=/srv/alt\n")
	setDropIn(hub, "salt-master", "EnvironmentFile=/etc/default/salt-master")
	hub.StartSaltMaster(hosts.NewestSalt)
	hub.Doctor().Exits(0).FindsAll()
	hub.Run("chmod 644 " + key).Exits(0)
	hub.Run("nodetrust repair").Exits(0).Says(key)

	hub.Write("/etc/default/salt-master", "SALT_CONFIG_DIR=/etc/salt\n")
	hub.Doctor().Exits(3).Says("has changed since the daemon started")
	hub.Run("nodetrust pki audit --role master --config-dir /srv/alt").Exits(0)
}

func TestAnAgentIsCheckedWithTheOptionsOfItsService(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.SignedPuppetAgent("web1")
	web1.Write("/etc/default/puppet", `PUPPET_EXTRA_OPTS="--ssldir /srv/ssl"`+"\n")
	web1.Run("systemctl stop puppet; mv /var/lib/puppet/ssl /srv/ssl").Exits(0)
	web1.Doctor("--live", patient).Exits(0).FindsAll(stopped).Says("/srv/ssl/certs")
	web1.Start("puppet")
	web1.WaitForLog("puppet", "Applied catalog")
	web1.Doctor("--live", patient).Exits(0).FindsAll().Says("/srv/ssl/certs")

	// The daemon keeps the options that it was started with.
	web1.Write("/etc/default/puppet", "")
	web1.Doctor("--live", patient).Exits(0).FindsAll(string(finding.ServiceStale)).Says("/srv/ssl/certs")
	ca.Doctor().Exits(0).FindsAll()
}
