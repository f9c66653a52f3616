//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestSoundSaltHostsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for _, release := range hosts.SaltReleases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release)
			web1 := hub.AcceptedSaltMinion("web1", release)
			hub.Pings("web1")

			hub.Run("ps -o user= -p $(cat /run/salt-master.pid)").Says("salt")
			hub.Run("nodetrust pki audit --json").Has("result.salt_version", release)
			for _, host := range []*hosts.Host{hub, web1} {
				host.Doctor().Exits(0).FindsAll()
			}
			checkSoundLive(t, hub, web1)
			checkLiveLeavesNoTrace(t, hub, release).Doctor("--sign-in").Exits(1).Finds("salt.signin.pending")
		})
	}
}

// keyRejected is what a minion prints, before it exits, when its master has denied its key.
const keyRejected = "The Salt Master has rejected this minion's public key"

// minionFingerprint reads a minion's fingerprint where the advice says to.
func minionFingerprint(minion *hosts.Host) string {
	return minion.Run("nodetrust pki locate --role minion --json").At("result.dirs.0.fingerprint")
}

// saveKeyWithCRLF leaves web1's accepted key as a copy through Windows would, and has the minion sign in again.
func saveKeyWithCRLF(hub, web1 *hosts.Host) {
	hub.Run(`sed -i -z 's/\n/\r\n/g' /etc/salt/pki/master/minions/web1`).Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
}

func TestAKeyWithCRLFIsCuredOnAMasterThatComparesText(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3006.0")
	web1 := hub.AcceptedSaltMinion("web1", "3006.0")
	saveKeyWithCRLF(hub, web1)
	web1.WaitForLog("salt-minion", keyRejected)
	hub.CannotPing("web1")
	manualLeadsTo(t, hub, "the public keys did not match", finding.SaltDeniedSameKey)

	report := hub.Doctor().Exits(1).Finds("salt.denied.same-key", "salt.key.text")
	hub.Run(report.Fix("salt.denied.same-key")).Exits(0)

	web1.Run("systemctl restart salt-minion").Exits(0)
	web1.WaitForSaltMinion()
	hub.Pings("web1")
	hub.Doctor().Exits(0).Finds()
}

func TestAKeyWithCRLFIsNoErrorOnALaterMaster(t *testing.T) {
	t.Parallel()
	for _, release := range hosts.SaltReleases {
		if release == "3006.0" {
			continue
		}
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release)
			web1 := hub.AcceptedSaltMinion("web1", release)
			saveKeyWithCRLF(hub, web1)
			web1.WaitForSaltMinion()
			hub.Pings("web1")

			hub.Run(hub.Doctor().Exits(0).Finds("salt.key.text").Fix("salt.key.text")).Exits(0)
			hub.Doctor().Exits(0).Finds()
		})
	}
}

func TestAMinionWithTwoKeyDirectoriesIsCured(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	// The accepted pair lies where Debian's own package kept it, so the Salt Project's package makes another.
	web1.Run(`
		systemctl stop salt-minion
		mkdir /var/lib/salt
		mv /etc/salt/pki /var/lib/salt/
		systemctl start salt-minion`).Exits(0)
	web1.WaitForLog("salt-minion", keyRejected)
	hub.CannotPing("web1")
	manualLeadsTo(t, web1, "has rejected this minion's public key", finding.SaltSplit)

	askMasters(web1, "--sign-in").Exits(1).FindsErrors("salt.pki.split").Says("salt.signin.refused")
	fix := web1.Doctor("--offline").Exits(1).Finds("salt.pki.split").Fix("salt.pki.split")
	repaired := web1.Run(fix + " --json").Exits(0)
	web1.Run(repaired.Command("service.restart", "systemctl")).Exits(0)

	web1.WaitForSaltMinion()
	hub.Pings("web1")
	web1.Doctor().Exits(0).FindsAll()

	// The master still has the key that it denied, which is a leftover now that the minion has answered.
	hub.Run(hub.Doctor().Exits(0).Finds("salt.denied.other-key").Fix("salt.denied.other-key")).Exits(0)
	hub.Doctor().Exits(0).FindsAll()
	hub.Pings("web1")
}

func TestARebuiltMinionIsCured(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	hub.AcceptedSaltMinion("web1", hosts.NewestSalt).Destroy()
	web1 := hub.SaltMinion("web1", hosts.NewestSalt)
	web1.Start("salt-minion")
	web1.WaitForLog("salt-minion", keyRejected)

	web1.Doctor("--sign-in").Exits(1).FindsErrors("salt.signin.refused")
	report := hub.Doctor().Exits(1).Finds("salt.denied.other-key")
	// No answer shows that no working host has the accepted key.
	hub.Run(report.Command("salt.denied.other-key", "salt ")).Exits(1).Says("Minion did not return")
	command := report.Command("salt.denied.other-key", "nodetrust pki reconcile")
	hub.Run(strings.Replace(command, "FINGERPRINT", minionFingerprint(web1), 1)).Exits(0)

	web1.Run("systemctl restart salt-minion").Exits(0)
	web1.WaitForSaltMinion()
	hub.Pings("web1")
	hub.Doctor().Exits(0).FindsAll()
	web1.Doctor().Exits(0).FindsAll()
}
