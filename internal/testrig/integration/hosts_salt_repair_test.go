//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// repairWithReport runs repair on one host with the report of another, as a pipe through ssh would.
func repairWithReport(on, from *hosts.Host, flags string) testrig.Result {
	return on.RunWithInput(from.Doctor("--list").Stdout, "nodetrust repair --json --peer - "+flags)
}

func restartAndPing(hub, minion *hosts.Host) {
	minion.Run("systemctl restart salt-minion").Exits(0)
	minion.WaitForSaltMinion()
	hub.Pings(minion.Name)
}

func TestRepairCuresAKeyWithCRLFByTheMinionsReport(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3006.0")
	web1 := hub.AcceptedSaltMinion("web1", "3006.0")
	saveKeyWithCRLF(hub, web1)
	web1.WaitForLog("salt-minion", keyRejected)

	hub.Run("nodetrust repair --json").Exits(1).Has("changed", "false")
	repairWithReport(hub, web1, "").Exits(0).Has("result.repaired.0.id", "salt.denied.same-key").Finds()
	restartAndPing(hub, web1)
	hub.Run("nodetrust repair --check").Exits(0)
}

func TestRepairCuresAnEmptyPrivateKeyAndThenTheMaster(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	web1.Run(": >/etc/salt/pki/minion/minion.pem; systemctl restart salt-minion").Exits(0)
	hub.CannotPing("web1")
	manualLeadsTo(t, web1, "RSA key format is not supported", finding.SaltKeyUnreadable)

	web1.Run("nodetrust repair --restart --json").Exits(1).FindsErrors("salt.signin.refused").
		Has("result.restarted.0", "salt-minion")
	web1.WaitForLog("salt-minion", keyRejected)

	// The master now sees a rebuilt minion.
	hub.Run("nodetrust repair --json").Exits(1).Has("changed", "false")
	repairWithReport(hub, web1, "").Exits(0).Finds()
	restartAndPing(hub, web1)

	// Taking that back shuts the minion out again, and the fingerprint alone lets it back in.
	hub.Run("nodetrust undo").Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	web1.WaitForLog("salt-minion", keyRejected)
	hub.Run("nodetrust repair --fingerprint " + minionFingerprint(web1)).Exits(0)
	restartAndPing(hub, web1)
}

func TestRepairCuresTwoKeyDirectoriesByTheMastersReport(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	web1.Run("systemctl stop salt-minion; mkdir /var/lib/salt; mv /etc/salt/pki /var/lib/salt/").Exits(0)
	web1.Start("salt-minion")
	web1.WaitForLog("salt-minion", keyRejected)

	web1.Run("nodetrust repair --json").Exits(1).Has("changed", "false")
	repairWithReport(web1, hub, "--restart").Exits(0)
	answersAtOnce(hub)
	repairWithReport(hub, web1, "").Exits(0).Finds()
	hub.Pings("web1")
}

func TestRestartLetsTheSaltJobThatRunsItReturn(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	// The running minion does not miss this file until it next signs in.
	web1.Run("rm /etc/salt/pki/minion/minion.pub; cp /run/salt-minion.pid /run/before.pid").Exits(0)

	const job = "$(command -v nodetrust) repair --restart && sleep 3 && echo the job went on"
	hub.Run(`salt --timeout 60 web1 cmd.shell "`+job+`"`).
		Exits(0).Says("when the job that is running nodetrust has ended", "the job went on")

	web1.WaitUntil("nodetrust history | grep -vw pending | grep repair")
	web1.Run("! cmp -s /run/salt-minion.pid /run/before.pid; nodetrust history --json").Exits(0).
		Has("result.runs.0.outcome", "working").Has("result.runs.0.restarted.0", "salt-minion")
	answersAtOnce(hub)
}
