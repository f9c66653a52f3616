//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestARunningMinionKeepsItsIdentityUntilSomeoneDecides(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	const pem = minionKeys + "/minion.pem"
	web1.Run("cp " + pem + " saved.pem; nodetrust key generate --dir foreign").Exits(0)

	for _, outage := range []struct {
		damage string
		id     finding.ID
	}{
		{": >" + pem, finding.SaltKeyUnreadable},
		{"cp foreign/minion.pem " + pem, finding.SaltPairMismatch},
		{"rm " + minionKeys + "/minion.p*", finding.SaltPairLost},
	} {
		web1.Run(outage.damage).Exits(0)
		report := checkRepairChangesNothing(t, web1, "--restart").Exits(1).Says("Do not restart salt-minion")
		restore := report.Command(outage.id, "nodetrust pki seed --key-file FILE")
		web1.Run(strings.Replace(restore, "FILE", "saved.pem", 1)).Exits(0)
	}
	refused := web1.Run("nodetrust pki reset --tool salt --yes --json").Exits(1).Has("changed", "false")
	restartAndPing(hub, web1)

	// A sound pair, or an id, that only the next start would use. No other repair brings that start on.
	for _, next := range []struct {
		path, replace string
		exit          int
	}{
		{pem, "nodetrust key generate --dir other; cp other/minion.pem " + pem, 1},
		{"/etc/salt/minion_id", "echo web9 >/etc/salt/minion_id", 0},
	} {
		web1.Run("cp -a " + next.path + " before; " + next.replace + "; rm " + minionKeys + "/minion.pub").Exits(0)
		web1.Run("nodetrust repair --restart --json").Exits(next.exit).Has("result.restarted.#", "0").
			Finding(finding.ServiceStale)
		web1.Run("cp -a before "+next.path+"; rm "+minionKeys+"/minion.pub; nodetrust repair --restart --json").
			Exits(0).Finds().Has("result.restarted.#", "1")
		restartAndPing(hub, web1)
	}

	// With no backup, a yes at a terminal gives the minion a new key, and says how the master accepts it.
	web1.Run(": >" + pem).Exits(0)
	repair := web1.Doctor().Exits(1).Command(finding.SaltKeyUnreadable, "nodetrust repair")
	web1.Run("echo y | script -qec '"+repair+"' /dev/null").Exits(1).
		Says("will deny", "repair --fingerprint", "has yet to be restarted")
	restartUntil(web1, keyRejected)
	hub.Run("nodetrust repair --fingerprint " + minionFingerprint(web1)).Exits(0)
	restartAndPing(hub, web1)

	web1.Run(refused.Command(finding.Refused, "systemctl")).Exits(0)
	web1.Run("nodetrust pki reset --tool salt --yes").Exits(0)
	web1.Doctor().Exits(0).FindsErrors()
}

func TestAMasterOf3008KeepsItsKeyUnderAnotherHostName(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1, first := hub.AcceptedSaltMinion("web1", hosts.NewestSalt), masterFingerprint(hub)
	// Salt looks its name up by address, so each name has its own.
	rename := func(name, address string) {
		hub.Run("systemctl stop salt-master; hostname " + name + "; echo " + name + " >/etc/hostname; " +
			"echo " + address + " " + name + ".example.test " + name + " >>/etc/hosts").Exits(0)
	}
	cure := func() {
		t.Helper()
		hub.Run(hub.Doctor().Exits(1).Fix(finding.SaltMasterKeyLost) + " --restart").Exits(0)
		restartMaster(hub)
		if masterFingerprint(hub) != first {
			t.Fatal("the master has another key")
		}
		hub.Doctor().Exits(0).FindsErrors()
	}
	rename("second", "127.0.9.2")
	restartMaster(hub)
	restartUntil(web1, masterKeyRefused)
	saltIsDown(web1, finding.SaltMasterKeyChanged, "run `nodetrust doctor` there first")
	web1.Write("/root/hub.json", hub.Doctor().Stdout)
	checkRepairChangesNothing(t, web1, "--sign-in --peer hub.json").Exits(1)
	cure()

	rename("third", "127.0.9.3")
	cure()
	restartAndPing(hub, web1)
	saltWorks(hub, web1)
}

func TestAMasterThatHasLostItsKeysSaysSo(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	const restore = "cp -a /run/saved/. " + masterKeys
	hub.Run("rm -rf /run/saved; cp -a " + masterKeys + " /run/saved; rm -r " + masterKeys + "/minions").Exits(0)
	hub.Doctor().Exits(1).FindsErrors("salt.minions.lost")

	hub.Run(restore + "; rm -rf /run/foreign; nodetrust key generate --dir /run/foreign; cd " + masterKeys +
		"; cat /run/foreign/minion.pem >master.pem; cat /run/foreign/minion.pub >master.pub").Exits(0)
	hub.Run("salt web1 test.ping").Exits(0)
	checkRepairChangesNothing(t, hub, "--restart").Exits(1).Says("while the master was running")

	hub.Run(restore + "; rm " + masterKeys + "/*.p[eu][mb]").Exits(0)
	checkRepairChangesNothing(t, hub, "--restart").Exits(1).FindsErrors("salt.master-key.lost").
		Says("Do not restart salt-master")

	restartMaster(hub)
	restartUntil(web1, masterKeyRefused)
	saltIsDown(web1, finding.SaltMasterKeyChanged)
	report := hub.Doctor().Exits(1).FindsErrors("salt.master-key.lost")
	hub.Run(report.Command(finding.SaltMasterKeyLost, "salt ")).Exits(1).Says("Minion did not return")

	hub.Run(restore).Exits(0)
	restartMaster(hub)
	restartAndPing(hub, web1)
	saltWorks(hub, web1)
	hub.Doctor().Exits(0).Finds()

	// Salt forgets a minion along with its key, so a master whose last key was deleted is sound.
	hub.Run("salt-key --yes --delete web1").Exits(0)
	hub.Doctor().Exits(0).FindsErrors()
}

func TestSaltNeverGivesSeededKeysToALaterAccount(t *testing.T) {
	t.Parallel()
	web1 := hosts.SharedSaltMaster(t).SaltMinion("web1", hosts.NewestSalt, "user: later")
	web1.Run("nodetrust key generate --dir new").Exits(0)
	seeded := web1.Run("nodetrust pki seed --key-file new/minion.pem --json").Exits(1)
	web1.Run("useradd later; systemctl start salt-minion").Exits(0)
	web1.WaitForLog("salt-minion", "Permission denied")
	web1.Run(seeded.Command(finding.OwnershipUnreadable, "nodetrust repair")).Exits(0)
	restartUntil(web1, "The Salt Master has cached the public key")
}
