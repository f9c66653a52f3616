//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// socketsOf returns the calls with which a command, or a program that it runs, opens a network socket or connects
// to a local one. It leaves out nscd's, which the C library tries whenever getent or journalctl looks up an account.
func socketsOf(h *hosts.Host, command string) string {
	return h.Run("strace -f -qq -e trace=socket,connect -o /tmp/sockets " + command + " >/dev/null || true; " +
		"grep 'socket(AF_INET\\|connect(' /tmp/sockets | grep -v nscd/socket || true").Exits(0).Stdout
}

func TestAMinionThatEndsIsDownUnlessItWasStopped(t *testing.T) {
	t.Parallel()
	const minion = "salt-minion"
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	hasState(t, web1.Doctor(patient).Exits(0).FindsAll(), minion, finding.Working)

	web1.Run("systemctl kill --signal=STOP salt-minion").Exits(0)
	hub.CannotPing("web1")
	report := hasState(t, web1.Doctor(patient).Exits(1).Says("frozen"), minion, finding.Down)
	web1.Run(report.Command(failing, "systemctl kill")).Exits(0)
	hub.Pings("web1")

	// After SIGTERM it exits with 0, so its unit has not failed.
	for _, signal := range []string{"KILL", "TERM"} {
		web1.Run("systemctl kill --signal=" + signal + " salt-minion").Exits(0)
		web1.WaitUntil("! systemctl is-active salt-minion && ! pgrep -f 'bin/[s]alt-minion' && journalctl --sync")
		hasState(t, web1.Doctor("--offline").Exits(1), minion, finding.Down)
		web1.Run("nodetrust doctor --format prometheus").Exits(1).
			Says("nodetrust_ok 0", `nodetrust_service_state{service="salt-minion",state="down"} 1`)
		web1.Run("nodetrust doctor --format nagios").Exits(2).Says("CRITICAL - broken: salt-minion is down", "down=1")
		web1.Run("nodetrust doctor --format facts").Exits(1).Says("nodetrust_services=salt-minion:down")
		web1.Run("nodetrust doctor --json | nodetrust fleet -").Exits(1).Says("salt-minion is down on 1 host")
		if sockets := socketsOf(web1, "nodetrust doctor --offline"); sockets != "" {
			t.Errorf("--offline opened sockets:\n%s", sockets)
		}
		if advice := web1.Doctor(patient).Exits(1).FindsAll(failing); signal == "KILL" {
			web1.Run(advice.Command(failing, "systemctl start")).Exits(0)
			web1.WaitForSaltMinion()
		} else {
			hasState(t, web1.Run("nodetrust repair --restart --json "+patient).Exits(0), minion, finding.Working)
		}
		web1.Doctor(patient).Exits(0).FindsAll()
	}

	web1.Run("systemctl stop salt-minion; journalctl --sync").Exits(0)
	hasState(t, web1.Doctor(patient).Exits(0).FindsAll(stopped).Says("stopped: salt-minion"), minion, finding.Stopped)
	web1.Run("nodetrust repair --restart --json "+patient).Exits(0).Has("result.restarted", "[]")
}

func TestAnAgentWithAFullDiskIsDown(t *testing.T) {
	t.Parallel()
	const state = "/var/cache/puppet/state"
	web1 := enrolledAgent(hosts.PuppetServer(t), "web1")
	web1.Run("mkdir -p " + state + "; mount -t tmpfs -o size=256k,mode=1755 tmpfs " + state).Exits(0)
	web1.RunPuppet().Exits(0)
	web1.Run("! cat /dev/zero >" + state + "/filler").Exits(0)
	hasState(t, web1.Doctor(patient).Exits(1).Says(state+" is full"), "puppet", finding.Down)
	web1.RunPuppet().Exits(1).Says("No space left")
	web1.Run("rm -f " + state + "/filler " + state + "/*.lock").Exits(0)
	web1.RunPuppet().Exits(0)
	web1.Doctor(patient).Exits(0)
}

func TestAnImageNeedsNoServer(t *testing.T) {
	t.Parallel()
	image := hosts.NewNetwork(t).Host("image")
	image.InstallSalt(hosts.NewestSalt, "minion")
	image.Write("/etc/salt/minion", "master: 127.0.0.9\n")
	hasState(t, image.Doctor().Exits(0).FindsAll("salt.master.unreachable", stopped), "salt-minion", finding.Stopped)
	image.Doctor("--live").Exits(1)

	agent := hosts.PuppetServer(t).PuppetAgent("image")
	agent.Run("puppet config set serverport 8141 --section main").Exits(0)
	hasState(t, agent.Doctor().Exits(0).Says("puppet.server.unreachable"), "puppet", finding.Stopped)
	agent.Doctor("--live").Exits(1)
}

func TestAWorkingMinionIsMonitoredWithoutItsMaster(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	for _, flag := range []string{"--offline", "--format nagios", "--format prometheus", "--format facts"} {
		if sockets := socketsOf(web1, "nodetrust doctor "+flag); sockets != "" {
			t.Errorf("%s opened sockets:\n%s", flag, sockets)
		}
	}
	if sockets := socketsOf(web1, "nodetrust doctor"); !strings.Contains(sockets, "AF_INET") {
		t.Errorf("plain doctor asked nobody:\n%s", sockets)
	}
	web1.Run("nodetrust doctor --format facts").Exits(0).Says("nodetrust_asked=files", "salt-minion:working")
	hub.Run("salt --out txt web1 cmd.run 'nodetrust doctor --json'").Exits(0).
		Says(`"asked":"files"`, `"state":"working"`)

	web1.Run("systemctl kill --signal=STOP salt-minion").Exits(0)
	web1.Run("nodetrust doctor --format facts " + patient).Exits(1).Says("nodetrust_asked=sign-in")
}
