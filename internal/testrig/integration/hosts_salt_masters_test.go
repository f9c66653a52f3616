//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestASecondMasterOnOneHostIsProven(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	hub.Run(`
		mkdir /etc/salt-lab
		cp /etc/salt/master.d/base.conf /etc/salt-lab/master
		printf '%s\n' 'root_dir: /srv/lab' 'ret_port: 4606' 'publish_port: 4605' >>/etc/salt-lab/master
		systemctl cat salt-master | sed 's,^ExecStart=.*,& -c /etc/salt-lab,' >/etc/systemd/system/lab.service
		systemctl enable --now lab`).Exits(0)
	hub.WaitUntil("nodetrust doctor --timeout 60s")
	report := hub.Doctor().Exits(0).Finds()
	hasState(t, hasState(t, report, "lab", finding.Working), "salt-master", finding.Working)

	hub.Run("systemctl kill --signal=KILL lab").Exits(0)
	hub.WaitUntil("systemctl is-failed lab")
	hasState(t, hasState(t, hub.Doctor().Exits(1), "lab", finding.Down), "salt-master", finding.Working)
}

func TestAMastersKeyWithTheExponentOneIsReplaced(t *testing.T) {
	t.Parallel()
	disk := machineCase{t: t, root: t.TempDir()}
	hub := hosts.NewNetwork(t).Host("hub")
	hub.InstallSalt("3006.30", "master")
	const stem = "/etc/salt/pki/master/master"
	hub.Run("mkdir -p /etc/salt/pki/master /etc/salt/master.d").Exits(0)
	hub.Write("/etc/salt/master.d/base.conf", "worker_threads: 1\nenable_fqdns_grains: False\ninterface: "+hub.Address)
	hub.Write(stem+".pem", disk.shell("weak key; cat key.pem").Exits(0).Stdout)
	hub.Write(stem+".pub", disk.shell("cat key.pub").Exits(0).Stdout)
	hub.Run("chown -R salt: /etc/salt/pki; chmod 400 " + stem + ".pem; systemctl start --no-block salt-master").Exits(0)
	hub.WaitUntil("systemctl is-failed salt-master")

	weak := says(t, hub.Doctor().Exits(1).Finding(finding.SaltKeyUnreadable), "exponent is 1")
	followSteps(t, weak.Remedy.Steps[:3], hub) // The last is for the minions.
	hub.WaitForSaltMaster()
	hasState(t, hub.Doctor().Exits(0), "salt-master", finding.Working)
}
