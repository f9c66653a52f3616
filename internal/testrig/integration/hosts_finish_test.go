//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// answersAtOnce sends web1 one ping, with no wait before it and no second try.
func answersAtOnce(hub *hosts.Host) {
	hub.Run("salt --timeout 30 --out txt web1 test.ping").Exits(0).Says("web1: True")
}

// runsOneCommand types the command that doctor prints for a cause, which must be repair --restart.
func runsOneCommand(host *hosts.Host, cause finding.ID, fingerprint string) testrig.Result {
	command := host.Doctor(patient).Exits(1).Command(cause, "nodetrust repair --restart")
	return host.Run(strings.Replace(command, "FINGERPRINT", fingerprint, 1)+" --json "+patient).Exits(0).
		Has("result.outcome", "working")
}

func TestOneCommandEndsAMinionsOutage(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	const pem, wrongPin = minionKeys + "/minion.pem", "Does not match the authenticating master"
	pinned := func(fingerprint string) string {
		return "# master_finger: none\r\nmaster_finger:   '" + fingerprint + "'  # from hub\r\n\r\ntimeout: 9"
	}

	web1.Run("cp " + pem + " " + pem + ".old; : >" + pem).Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	hub.CannotPing("web1")
	runsOneCommand(web1, finding.SaltKeyUnreadable, "")
	answersAtOnce(hub)

	web1.Run(`sed -i '1s/^/\xef\xbb\xbf/' ` + minionKeys + "/minion_master.pub").Exits(0)
	restartUntil(web1, masterKeyRefused)
	runsOneCommand(web1, finding.SaltMasterKeyInvalid, "")
	answersAtOnce(hub)

	web1.Write(minionSettingsFile, pinned(strings.ToUpper(masterFingerprint(hub))))
	restartUntil(web1, wrongPin)
	runsOneCommand(web1, finding.SaltMasterFingerMismatch, "")
	answersAtOnce(hub)

	replaceMasterKey(hub)
	restartUntil(web1, masterKeyRefused)
	runsOneCommand(web1, finding.SaltMasterKeyChanged, masterFingerprint(hub))
	answersAtOnce(hub)
	if got, want := web1.Read(minionSettingsFile), pinned(masterFingerprint(hub)); got != want {
		t.Errorf("the settings are %q, want %q", got, want)
	}

	// A minion that works is moved to changed settings only if the master serves those.
	for _, settings := range []string{"master_port: 4599", "ipv6: False\nuser: nosuch", "sign_pub_messages: True"} {
		web1.Write(minionSettingsFile, settings+"\n")
		web1.Run("nodetrust repair --restart --json").Has("result.restarted", "[]")
		// Nor does the repair of another file bring that restart on.
		web1.Run("rm "+minionKeys+"/minion.pub; nodetrust repair --restart --json").Has("result.restarted", "[]")
	}
	web1.Write(minionSettingsFile, "master_port: 4506\n")
	web1.Run("nodetrust repair --restart --check " + patient).Exits(1).Says("would restart: salt-minion")
	web1.Run("nodetrust repair --restart --json "+patient).Exits(0).Has("result.restarted.0", "salt-minion").FindsAll()
	answersAtOnce(hub)
	web1.Run("nodetrust history").Exits(0).Says("1 restart", "working")
	web1.Run("nodetrust undo --check").Says("remove " + minionKeys + "/minion.pub")

	// A daemon that has died stays down once somebody has disabled it.
	web1.Run("systemctl kill --signal=KILL salt-minion; systemctl disable --now salt-minion").Exits(0)
	web1.Run("nodetrust repair --restart --json").Has("result.restarted", "[]")
}

func TestOneCommandEndsAMastersOutage(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)

	hub.Run("chown root " + masterKeys + "/*.pem; systemctl restart salt-master || true").Exits(0)
	hub.WaitUntil("! systemctl is-active salt-master")
	runsOneCommand(hub, finding.OwnershipUnreadable, "")
	answersAtOnce(hub)

	// A denied key is a leftover while the accepted minion answers, which repair finds out by itself.
	hub.Run("nodetrust key generate --dir other; install -o salt other/minion.pub " + masterKeys +
		"/minions_denied/web1").Exits(0)
	hub.Doctor(patient).Exits(1).Finds("salt.denied.other-key")
	hub.Run("nodetrust repair --offline --json").Exits(1).Has("changed", "false")
	hub.Run("nodetrust repair --json "+patient).Exits(0).Has("result.repaired.0.id", "salt.denied.other-key").Finds()
	hub.Run("nodetrust undo; test -s " + masterKeys + "/minions_denied/web1; rm " + masterKeys + "/minions_denied/*").
		Exits(0)

	hub.Run(": >/var/cache/salt/master/sessions/web1").Exits(0)
	restartUntil(web1, "AssertionError: invalid key")
	runsOneCommand(hub, finding.SaltSession, "")
	web1.Run("nodetrust repair --restart " + patient).Exits(0)
	answersAtOnce(hub)
}

func TestARepairThatDoesHarmIsTakenBack(t *testing.T) {
	t.Parallel()
	const public = minionKeys + "/minion.pub"
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	// This unit starts only with the very fault that repair mends.
	web1.Run("cp " + public + " saved; rm " + public).Exits(0)
	setDropIn(web1, "salt-minion", "ExecStartPre=/usr/bin/test ! -e "+public,
		"ExecStartPre=/usr/bin/cp /root/saved "+public)

	web1.Run("nodetrust repair --restart --json "+patient).Exits(1).Has("result.outcome", "taken-back").
		Says("repair.harmed", "salt-minion worked before this repair and not after it")
	answersAtOnce(hub)
	web1.Run("nodetrust history --json").Has("result.runs.0.status", "undone").
		Has("result.runs.0.outcome", "taken-back")

	web1.Run("rm "+public+"; nodetrust repair --unattended --json").Exits(1).Has("changed", "false").
		Says("run 1 changed that, and was undone")
}

func TestTheTimerHealsAMinionAndKnowsWhenToStop(t *testing.T) {
	t.Parallel()
	const pem, kill = minionKeys + "/minion.pem", "systemctl kill --signal=KILL salt-minion"
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1 := hub.SaltMinion("web1", hosts.NewestSalt, "pidfile: /var/cache/salt/pid")
	web1.Run("chown -R salt: /etc/salt /var/cache/salt /var/log/salt").Exits(0)
	setDropIn(web1, "salt-minion", "User=salt", "RuntimeDirectory=salt")
	web1.Start("salt-minion")
	hub.AcceptKey("web1")
	web1.WaitForSaltMinion()
	web1.Run("nodetrust timer status").Exits(1).Says("The timer is off")

	t.Log("With nothing to do, it writes, logs and sends nothing.")
	web1.Run("strace -f -o trace -e trace=connect,mkdirat,renameat,renameat2,unlinkat nodetrust repair --unattended; " +
		"test ! -e /var/lib/nodetrust; ! grep -E 'AF_INET|mkdir|rename|unlink' trace").Exits(0)
	web1.Run("nodetrust timer enable --every 2s; nodetrust timer enable --every 2s --check; " +
		"systemd-analyze verify --man=no nodetrust-repair.timer").Exits(0)
	web1.WaitUntil("systemctl show --value -p ExecMainExitTimestampMonotonic nodetrust-repair | grep -vx 0")
	web1.Run("journalctl --sync; journalctl --quiet --unit nodetrust-repair.service | { ! grep .; }").Exits(0)

	t.Log("It boots with a key that it cannot read.")
	web1.Run("chown root: " + pem + "; chmod 400 " + pem + "; systemctl unmask timers.target").Exits(0)
	web1.Reboot()
	web1.WaitUntil(`nodetrust timer status | grep -F 'The services then worked'`)
	answersAtOnce(hub)
	web1.Doctor(patient).Exits(0).
		Has("result.unattended.summary", "repaired ownership.unreadable and restarted salt-minion")

	t.Log("A fault that keeps coming back is left, and reported. One attempt is counted thrice, to save time.")
	web1.Run(`systemctl stop nodetrust-repair.timer nodetrust-repair.service
		python3 - <<-'END'
		import json
		path = "/var/lib/nodetrust/unattended.json"
		memory = json.load(open(path))
		memory["attempts"] *= 3
		json.dump(memory, open(path, "w"))
		END
		chown root: ` + pem + "; " + kill + "; nodetrust timer enable --every 2s").Exits(0)
	web1.WaitUntil("nodetrust timer status | grep -F 'it was repaired 3 times'")
	web1.Doctor(patient).Exits(1).Says("The timer is not repairing ownership.unreadable")
	web1.Run("stat -c %U " + pem).Says("root")

	t.Log("A service that was stopped stays so, although its files are repaired.")
	web1.Run("systemctl stop nodetrust-repair.timer nodetrust-repair.service").Exits(0)
	web1.Run("nodetrust repair --restart " + patient).Exits(0)
	web1.Run("systemctl stop salt-minion; rm /var/lib/nodetrust/unattended.json; chown root: " + pem +
		"; nodetrust timer enable --every 2s").Exits(0)
	web1.WaitUntil("nodetrust timer status | grep -F 'it repaired ownership.unreadable ('")
	web1.Run("! systemctl is-active salt-minion").Exits(0)

	web1.Run("nodetrust timer disable; ! systemctl is-active nodetrust-repair.timer").Exits(0)
	web1.Run("nodetrust undo; systemctl is-active nodetrust-repair.timer; nodetrust timer status").Exits(0)
}

func TestTheScheduledTaskUnderWine(t *testing.T) {
	wine := testrig.NewWine(t)
	enable := []string{"timer", "enable", "--every", "10m", "--force", "--json"}
	wine.Nodetrust("", "timer", "status").Exits(1).Says("The timer is off")
	wine.Nodetrust("", enable...).Exits(0).Has("changed", "true")
	wine.Nodetrust("", enable...).Exits(0).Has("changed", "false")
	wine.Nodetrust("", "timer", "status", "--json").Exits(0).Has("result.every", "10m").Has("result.active", "true")
	wine.Nodetrust("", "repair", "--unattended").Exits(0)
	wine.Nodetrust("", "timer", "disable").Exits(0)
	wine.Nodetrust("", "timer", "status", "--json").Exits(1).Has("result.active", "false")
}
