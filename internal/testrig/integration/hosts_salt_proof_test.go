//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

const (
	minionSettingsFile = "/etc/salt/minion.d/test.conf"
	// servedLink is the path of that link's status in a report with one service.
	servedLink = "result.services.0.links.7.status"
)

// saltIsDown fails the test unless plain doctor calls the host's one service down and names the cause,
// and a doctor that knows no causes fails too.
func saltIsDown(host *hosts.Host, cause finding.ID, parts ...string) testrig.Result {
	host.Unexplained().Exits(1)
	report := host.Doctor(patient).Exits(1).Has("result.services.0.state", "down").Says(parts...)
	report.Finding(cause)
	return report
}

// saltWorks fails the test unless the minion answers, and plain doctor proves that on both hosts.
func saltWorks(hub, minion *hosts.Host) {
	hub.Pings(minion.Name)
	for _, host := range []*hosts.Host{hub, minion} {
		host.Doctor(patient).Exits(0).Has("result.services.0.state", "working").
			Has(servedLink, "proven")
	}
}

// waitOutTheStart waits until a minion that has no connection can no longer pass for one that is still starting.
func waitOutTheStart(minion *hosts.Host) {
	minion.WaitUntil("test $(ps -o etimes= -p $(systemctl show --value -p MainPID salt-minion)) -gt 10")
}

// S16 and S19 are faults of the master that its minion's files do not show.
func TestAMasterThatAcceptsAMinionAndDoesNotServeIt(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	saltWorks(hub, web1)

	hub.Run(": >/var/cache/salt/master/sessions/web1").Exits(0)
	restartUntil(web1, "AssertionError: invalid key")
	hub.CannotPing("web1")
	saltIsDown(web1, finding.SaltSession, "empty or damaged")
	manualLeadsTo(t, hub, "AssertionError: invalid key", finding.SaltSession)
	hub.Doctor(patient).Exits(1).FindsErrors("salt.session")
	hub.Run("nodetrust repair " + patient).Exits(0)
	waitOutTheStart(web1)
	web1.Run(saltIsDown(web1, finding.ServiceStale).Command(finding.ServiceStale, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()
	saltWorks(hub, web1)

	hub.Write("/etc/salt/master.d/test.conf",
		"require_minion_sign_messages: True\ndrop_messages_signature_fail: True\nsigning_algorithm: PKCS1v15-SHA1\n")
	restartMaster(hub)
	hub.WaitUntil("! salt --timeout 1 web1 test.ping && grep -q 'requiring minions to sign' /var/log/salt/master")
	saltIsDown(hub, finding.SaltResultsDropped, "set minion_sign_messages: True")
	manualLeadsTo(t, hub, "requiring minions to sign", finding.SaltResultsDropped)
	web1.Write(minionSettingsFile, "minion_sign_messages: True\n")
	restartAndPing(hub, web1)
	saltWorks(hub, web1)
}

// S17 and S21 take older releases.
func TestAMinionIsFollowedToItsMastersNewAddress(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3006.0", "auto_accept: True")
	web1, newer := hub.SaltMinion("web1", "3006.0"), hub.SaltMinion("newer", "3006.30")
	web1.Start("salt-minion")
	newer.Start("salt-minion")
	newer.WaitForLog("salt-minion", "KeyError: 'session'")
	saltIsDown(newer, finding.SaltSession, "upgrade the master")
	manualLeadsTo(t, newer, "KeyError: 'session'", finding.SaltSession)
	newer.Run("systemctl stop salt-minion").Exits(0)
	newer.ReplaceSalt("3006.0")
	newer.Start("salt-minion")
	newer.WaitForSaltMinion()
	saltWorks(hub, newer)
	newer.Destroy()

	web1.WaitForSaltMinion()
	const moved = "127.0.9.9"
	for _, host := range []*hosts.Host{hub, web1} {
		host.Write("/etc/hosts", strings.Replace(host.Read("/etc/hosts"), hub.Address+" ", moved+" ", 1))
	}
	hub.Write("/etc/salt/master.d/z.conf", "interface: "+moved+"\n")
	hub.Address = moved
	restartMaster(hub)
	hub.CannotPing("web1")
	waitOutTheStart(web1)
	report := saltIsDown(web1, finding.ServiceStale, "it is not connected to "+moved)
	web1.Run(report.Command(finding.ServiceStale, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()
	saltWorks(hub, web1)
}

// S18: what changes under a running minion counts only once it stops that minion, or would at its next start.
func TestAMinionThatRunsWithOldKeysOrSettings(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	web1.Write(minionSettingsFile, "master_port: 4506\n")
	web1.Doctor(patient).Exits(0).Finds("service.stale").Has("result.services.0.state", "working")
	web1.Write(minionSettingsFile, "master_port: 4507\n")
	web1.Doctor(patient).Exits(1).FindsErrors("salt.master.unreachable").Has("result.services.0.state", "working")
	web1.Write(minionSettingsFile, "")

	web1.Run("nodetrust key generate --dir new; cp new/minion.p* " + minionKeys).Exits(0)
	web1.Doctor(patient).Exits(1).FindsErrors("service.stale").Says("a restart locks it out")
	hub.Run("test ! -e " + masterKeys + "/minions_denied/web1").Exits(0)
	hub.Write(masterKeys+"/minions/web1", web1.Read(minionKeys+"/minion.pub"))
	hub.CannotPing("web1")
	report := saltIsDown(web1, finding.ServiceStale, "it still has the key that was in")
	web1.Run(report.Command(finding.ServiceStale, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()
	saltWorks(hub, web1)

	hub.Write("/etc/salt/master.d/test.conf", "master_sign_pubkey: True\n")
	restartMaster(hub)
	hub.WaitUntil("test -s " + masterKeys + "/master_sign.pub")
	web1.Write(minionKeys+"/master_sign.pub", hub.Read(masterKeys+"/master_sign.pub"))
	web1.Write(minionSettingsFile, "verify_master_pubkey_sign: True\n")
	hub.CannotPing("web1")
	web1.WaitForLog("salt-minion", masterKeyRefused)
	report = saltIsDown(web1, finding.ServiceStale, minionSettingsFile+" has changed since it started")
	web1.Run(report.Command(finding.ServiceStale, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()
	saltWorks(hub, web1)
}

// S22, S20 and S25 keep a minion from getting as far as its first job.
func TestAMinionThatDoesNotGetStarted(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := minionWithKey(hub, "web1", hosts.NewestSalt)
	web1.Doctor(patient).Exits(0).Has("result.services.0.state", "stopped")
	hub.Run("test ! -e " + masterKeys + "/minions_pre/web1").Exits(0)

	askMasters(web1, "--sign-in").Exits(1)
	hub.Run("salt-key --yes --reject web1").Exits(0)
	web1.Start("salt-minion")
	web1.WaitUntil("! systemctl is-active salt-minion")
	hub.Run("salt-key --yes --include-rejected --accept web1").Exits(0)
	report := saltIsDown(web1, finding.ServiceFailing, "an error that is now over", "has rejected")
	web1.Run(report.Command(finding.ServiceFailing, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()
	saltWorks(hub, web1)

	// Within these hosts' network no interface has that address, so nothing is sent.
	web1.Write(minionSettingsFile, "source_address: 192.0.2.1\n")
	web1.Run("systemctl restart salt-minion").Exits(0)
	hub.CannotPing("web1")
	saltIsDown(web1, finding.SaltMasterUnreachable, minionSettingsFile+":1, correct source_address")

	web1.Write(minionSettingsFile, "user: salt\n")
	web1.Write("/etc/systemd/system/salt-minion.service.d/user.conf", "[Service]\nUser=salt\n")
	web1.Run("systemctl stop salt-minion; rm -f /run/*salt-minion.pid; systemctl daemon-reload; " +
		"chown -R salt: /etc/salt/minion.d /etc/salt/pki/minion /var/cache/salt /var/log/salt /run/salt").Exits(0)
	web1.Run("systemctl start salt-minion") // It may die before or after it has told systemd that it is ready.
	web1.WaitForLog("salt-minion", "Permission denied")
	web1.WaitUntil("! systemctl is-active salt-minion")
	saltIsDown(web1, finding.OwnershipUnwritable, "cannot write its pid file", "/var/cache/salt/minion/minion.pid")

	web1.Write(minionSettingsFile, "user: salt\npidfile: /var/cache/salt/minion/minion.pid\n")
	web1.Run("chmod 711 /etc/salt/pki; systemctl start salt-minion").Exits(0)
	hub.CannotPing("web1")
	waitOutTheStart(web1)
	web1.Run(saltIsDown(web1, finding.OwnershipUnreadable, "lists each directory").
		Command(finding.OwnershipUnreadable, "nodetrust")).Exits(0)
	restartAndPing(hub, web1)
	saltWorks(hub, web1)
}

func TestAMinionWithOneOfTwoMastersDownRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	masters := "master: [127.0.9.9, " + hub.FQDN + "]\nauth_timeout: 2\nauth_tries: 1\n"
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt, masters)
	web1.WaitForLog("salt-minion", "Request timed out")
	for _, next := range []string{masters + "master_type: failover\nretry_dns: 0\n", ""} {
		saltWorks(hub, web1)
		web1.Doctor(patient).Finds("salt.master.unreachable").Says("still has its master at " + requestPort(hub))
		web1.Doctor("--offline").Exits(0).Has("result.services.0.state", "working")
		web1.Write(minionSettingsFile, next)
		restartUntil(web1, "Minion is ready")
	}

	// A denied key is a leftover once the accepted minion has answered.
	minionWithKey(hub, "twin", hosts.NewestSalt, "id: web1").Doctor("--sign-in", patient).Exits(1)
	hub.Doctor(patient).Exits(1).FindsErrors("salt.denied.other-key")
	saltWorks(hub, web1)

	web1.Write(minionSettingsFile, "master_type: disable\nfile_client: local\n")
	web1.Run("systemctl restart salt-minion").Exits(0)
	waitOutTheStart(web1)
	web1.Doctor(patient).Exits(0).FindsAll().Has("result.services.0.state", "working")
}

func TestDaemonsWhoseWorkingFilesAreRemovedAreDown(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	waitOutTheStart(web1)
	web1.Run("rm /run/salt/minion/*.ipc").Exits(0)
	hub.CannotPing("web1")
	web1.Run(saltIsDown(web1, finding.ServiceFailing).Command(finding.ServiceFailing, "systemctl")).Exits(0)
	web1.WaitForSaltMinion()

	hub.Run("rm /var/cache/salt/master/.*_key").Exits(0)
	hub.Run("salt web1 test.ping").Says("Authentication error")
	hub.Run(saltIsDown(hub, finding.ServiceFailing).Command(finding.ServiceFailing, "systemctl")).Exits(0)
	hub.WaitForSaltMaster()
	saltWorks(hub, web1)
}
