package saltconf

import (
	"maps"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// minionWithUnit has an enabled minion, whose unit ends in these lines.
func minionWithUnit(t *testing.T, lines string, more files) *machine.Machine {
	t.Helper()
	disk := files{
		"etc/passwd":      "root:x:0:0::/root:\nsalt:x:990:990::/opt/salt:\nops:x:991:991::/:\n",
		"etc/salt/minion": "id: default\n", "srv/alt/minion": "id: alt\n",
		"etc/systemd/system/salt-minion.service": "[Service]\nExecStart=/usr/bin/salt-minion $OPTS\n" + lines,

		"etc/systemd/system/multi-user.target.wants/salt-minion.service": "",
	}
	maps.Copy(disk, more)
	return machinetest.Linux(t, disk)
}

func TestTheUnitDecidesTheSettingsAndTheAccount(t *testing.T) {
	for lines, want := range map[string]string{
		"":                                     "default root",
		"User=salt":                            "default salt",
		"Environment=OPTS=--user=salt":         "default salt",
		"Environment=SALT_CONFIG_DIR=/srv/alt": "alt root",
		"Environment=SALT_MINION_CONFIG=/srv/alt/minion":             "alt root",
		"Environment=OPTS=-c/srv/alt":                                "alt root",
		"Environment='OPTS=--config /srv/alt'":                       "alt root",
		"Environment=OPTS=-calt\nWorkingDirectory=/srv":              "alt root",
		"Environment=OPTS=-c/etc/salt SALT_CONFIG_DIR=/srv/alt":      "default root",
		"WorkingDirectory=/srv/work":                                 "alt root",
		"ExecStart=\nExecStart=/bin/ionice -c3 /usr/bin/salt-minion": "default root",
	} {
		m := minionWithUnit(t, lines, files{"srv/work/Saltfile": "salt-minion: {config_dir: /srv/alt}"})
		m.Getenv = func(name string) string { return map[string]string{"SALT_CONFIG_DIR": "/callers"}[name] }
		if c := load(t, m, Minion, ""); c.Text("id", "")+" "+c.User != want {
			t.Errorf("%q gives %s %s, want %s", lines, c.Text("id", ""), c.User, want)
		}
	}
}

func TestAUnitAndASettingThatNameTwoAccountsStopTheDaemon(t *testing.T) {
	c := load(t, minionWithUnit(t, "User=salt", files{"etc/salt/minion": "user: ops\n"}), Minion, "")
	if !c.Broken || len(c.Findings) != 1 || !strings.Contains(c.Findings[0].Message, "Only root can change") {
		t.Errorf("broken: %t, with %v", c.Broken, c.Findings)
	}
}

func TestARunningDaemonKeepsItsAccount(t *testing.T) {
	running := machine.Process{
		PID: 9, Words: []string{"salt-minion"}, Unit: "salt-minion", Owner: machine.Owner{UID: 990},
	}
	m := minionWithUnit(t, "", nil)
	machinetest.Run(m, running)
	if c := load(t, m, Minion, ""); c.User != "salt" {
		t.Errorf("the account is %s", c.User)
	}
	m = minionWithUnit(t, "User=ops", nil)
	machinetest.Run(m, running)
	if _, err := Active(m, Minion, ""); err == nil || !strings.Contains(err.Error(), "next start will be as ops") {
		t.Errorf("got %v", err)
	}
}
