//go:build integration

package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

const (
	rotateMaster = "nodetrust pki rotate --json --role master "
	// nothingIsLeft holds on a minion whose rotations are over.
	nothingIsLeft = "test ! -e /etc/systemd/system/nodetrust-rotation.service && " +
		"test ! -e /etc/salt/pki/minion/nodetrust-rotation"
	noneIsDenied = `test -z "$(ls -A /etc/salt/pki/master/minions_denied)"`
)

// acceptAll starts minions together, and waits until each is ready for jobs.
func acceptAll(hub *hosts.Host, minions ...*hosts.Host) {
	for _, minion := range minions {
		minion.Run("systemctl start --no-block salt-minion").Exits(0)
	}
	for _, minion := range minions {
		hub.AcceptKey(minion.Name)
	}
	for _, minion := range minions {
		minion.WaitForSaltMinion()
	}
}

func keyOfMaster(hub *hosts.Host) string {
	return hub.Run("nodetrust pki locate --role master --json").At("result.dirs.0.fingerprint")
}

// powerOff and powerOn do to a minion's services what a shutdown and a boot do.
func powerOff(minion *hosts.Host) {
	minion.Run("systemctl stop salt-minion; systemctl stop nodetrust-rotation || true").Exits(0)
}

func powerOn(minion *hosts.Host) { minion.Run("systemctl start multi-user.target").Exits(0) }

func TestAFleetChangesEveryKeyWithNobodyLockedOut(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	oldKey := keyOfMaster(hub)
	web1 := hub.SaltMinion("web1", hosts.NewestSalt)
	pinned := hub.SaltMinion("web2", "3007.17", "master_finger: '"+oldKey+"' # as provisioned")
	sleeper := hub.SaltMinion("web3", "3006.30")
	minions := []*hosts.Host{web1, pinned, sleeper}
	acceptAll(hub, minions...)

	// A minion that a restart would move to other settings is left alone.
	before := minionFingerprint(web1)
	web1.Write(minionSettingsFile, "verify_master_pubkey_sign: True\n")
	hub.Run("nodetrust pki rotate --id web1").Exits(1).Says("has changed since it started")
	web1.Write(minionSettingsFile, "")
	hub.Run("nodetrust pki rotate --json --target 'web*'").Exits(0).Has("result.ready", `["web1","web2","web3"]`)
	hub.Run(noneIsDenied).Exits(0)
	if minionFingerprint(web1) == before {
		t.Error("web1 has the key that it had")
	}
	web1.WaitUntil(nothingIsLeft)

	powerOff(sleeper)
	hub.Run(rotateMaster+"--stage prepare --timeout 2s").Exits(0).Has("result.waiting", `["web3"]`)
	hub.Run("nodetrust pki rotate --role master").Says("put right what each is waiting for, and then run")
	hub.Run(rotateMaster + "--stage switch --check").Exits(1).Says("cut off web3")
	hub.Run("nodetrust undo").Exits(0).Says("could not be told to web3")
	powerOn(sleeper)
	sleeper.WaitForSaltMinion()
	hub.Run(rotateMaster+"--stage prepare").Exits(0).Has("result.waiting", "[]")
	hub.Doctor().Exits(0).Finds().Says("rotation.pending")
	pinned.Doctor().Exits(0).Finds().Says("rotation.pending")

	powerOff(sleeper)
	hub.Run(rotateMaster+"--stage switch --timeout 2s").Exits(0).Has("result.ready", `["web1","web2"]`)
	hub.Doctor().Exits(0).Finds()
	hub.Run("nodetrust undo").Exits(0)
	if keyOfMaster(hub) != oldKey {
		t.Error("undo has not brought the old key back")
	}
	hub.Pings("web1")
	hub.Pings("web2")

	powerOff(pinned)
	switched := hub.Run(rotateMaster+"--stage switch --timeout 2s").Exits(0).Has("result.stage", "switched")
	// With no watcher, what the timer runs follows too.
	pinned.Start("salt-minion")
	pinned.WaitForLog("salt-minion", "The master key has changed")
	pinned.Run("nodetrust repair --unattended").Exits(0)
	hub.Run(rotateMaster + "--stage finish --timeout 2s").Exits(1).Says("not known to work for web3")
	powerOn(sleeper)
	hub.Pings("web3")
	hub.Run(rotateMaster+"--stage finish").Exits(0).Has("result.stage", "finished").Has("result.waiting", "[]")

	newKey := switched.At("result.new_fingerprint")
	if keyOfMaster(hub) != newKey || newKey == oldKey {
		t.Errorf("the master has %s, and not %s", keyOfMaster(hub), newKey)
	}
	pinned.Run("cat /etc/salt/minion.d/test.conf").Says("master_finger: '" + newKey + "' # as provisioned")
	hub.Run(`grep -rl 'PRIVATE KEY' /etc/salt/pki | wc -l`).Says("1")
	if refusal := hub.Run("nodetrust undo").Exits(1); strings.Contains(refusal.Stdout+refusal.Stderr, "you mean") {
		t.Errorf("undo offers a stage whose key is gone: %s", refusal)
	}
	for _, minion := range minions {
		minion.WaitUntil(nothingIsLeft)
		minion.Doctor().Exits(0).FindsAll()
	}
	hub.Doctor().Exits(0).FindsAll()
}

// killedBy runs a command that is killed when it calls a program with a word among the arguments: before the program
// runs, or after it has run without a word of its output having arrived.
func killedBy(program, word, when, command string) string {
	run := map[string]string{"before": "", "after": `"$real" "$@" >/dev/null; `}[when]
	return `mkdir -p trap; rm -f trap/*; cat >trap/` + program + ` <<'END'
#!/bin/sh
real=/usr/bin/` + program + `
case "$*" in *'` + word + `'*) ` + run + `kill -KILL $PPID; exit;; esac
exec "$real" "$@"
END
chmod +x trap/*; status=0; PATH=$PWD/trap:$PATH ` + command + ` || status=$?; test $status = 137`
}

func TestAKilledRotationLocksNobodyOut(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3006.30")
	web1 := hub.AcceptedSaltMinion("web1", "3006.30")
	const rotateWeb1 = "nodetrust pki rotate --json --id web1"
	first := minionFingerprint(web1)

	// The minion has agreed to switch, and the master never hears of it.
	hub.Run(killedBy("salt", "--step switch", "after", rotateWeb1)).Exits(0)
	web1.WaitForLog("nodetrust-rotation", "restarting salt-minion")
	hub.Pings("web1")
	hub.Doctor().Exits(0).Finds()
	if minionFingerprint(web1) != first {
		t.Error("web1 has taken a key that the master does not accept")
	}

	// The master accepts the new key, and both machines go down before the minion has taken it.
	const (
		dropIn = "/etc/systemd/system/nodetrust-rotation.service.d/test.conf"
		watch  = "nodetrust pki follow --step watch"
	)
	web1.Write(dropIn, "[Unit]\nConditionPathExists=/never\n")
	web1.Run("systemctl daemon-reload").Exits(0)
	hub.Run(killedBy("salt", "--step show", "before", rotateWeb1)).Exits(0)
	// After the boot its watcher is killed too, between the two halves of the pair.
	web1.Write(dropIn, "[Service]\nExecStart=\nExecStart=sh -c '"+
		killedAt("renameat,renameat2", "-P minion.pub "+watch)+"exec "+watch+"'\n")
	web1.Reboot()
	web1.WaitUntil(nothingIsLeft)
	web1.Run("journalctl --sync; journalctl -u nodetrust-rotation; rm " + dropIn).Exits(0).Says("Killed")
	hub.Pings("web1")
	second := minionFingerprint(web1)
	hub.Run(hub.Doctor().Exits(0).Finds().Command("rotation.pending", "nodetrust")).Exits(0)
	hub.Run(noneIsDenied).Exits(0)
	if second == first || minionFingerprint(web1) != second {
		t.Error("the run that was cut short was not the one that was completed")
	}

	oldKey := keyOfMaster(hub)
	hub.Run(killedBy("salt", "--step announce", "after", rotateMaster+"--stage prepare")).Exits(0)
	hub.Run("nodetrust undo").Exits(0)
	web1.WaitUntil(nothingIsLeft)
	hub.Run(rotateMaster + "--stage prepare").Exits(0)
	hub.Run(killedBy("systemctl", "stop", "after", rotateMaster+"--stage switch")).Exits(0)
	hub.Doctor().Says("--stage switch")
	hub.Run(killedBy("systemctl", "start", "before", rotateMaster+"--stage switch")).Exits(0)
	hub.Run(killedBy("systemctl", "start", "before", "nodetrust undo")).Exits(0)
	hub.Run(rotateMaster+"--stage switch").Exits(0).Has("result.ready", `["web1"]`)

	// Whoever has the master's address, but a key that was never announced, is not followed.
	trusted := web1.Read("/etc/salt/pki/minion/minion_master.pub")
	hub.Run(`systemctl stop salt-master; cd /etc/salt/pki/master; mkdir /root/kept; mv master.p* /root/kept
		systemctl start salt-master`).Exits(0)
	web1.WaitForLog("nodetrust-rotation", "was not announced")
	web1.Run("nodetrust repair").Exits(1)
	if web1.Read("/etc/salt/pki/minion/minion_master.pub") != trusted {
		t.Error("web1 trusts a key that was never announced")
	}
	hub.Run(`systemctl stop salt-master; mv /root/kept/* /etc/salt/pki/master; systemctl start salt-master`).Exits(0)
	hub.Pings("web1")

	hub.Run(killedBy("salt", "--step forget", "before", rotateMaster+"--stage finish")).Exits(0)
	hub.Run(rotateMaster+"--stage finish").Exits(0).Has("result.waiting", "[]")
	web1.WaitUntil(nothingIsLeft)
	if keyOfMaster(hub) == oldKey {
		t.Error("the master has its old key")
	}
}

// killAtEachWrite kills a switch as it writes each of its files, every time from the same start.
// After each kill it runs mend, which must leave the pair that has the public key in the file wanted.
func killAtEachWrite(hub *hosts.Host, mend, wanted string) {
	hub.Run(`pki=/etc/salt/pki/master; cp ` + wanted + ` wanted; tar -cf saved.tar -C / etc/salt var/lib/nodetrust
		names=$(` + rotateMaster + `--stage switch --check |
			grep -oE '"(back-up|replace)","path":"[^"]*' | sed 's|.*/||')
		test $(echo $names | wc -w) = 6
		for name in $names; do
			` + killedAt("renameat,renameat2", "-P $name "+rotateMaster+"--stage switch >killed") + `
			test ! -s killed
			` + mend + `
			cmp wanted $pki/master.pub
			test "$(openssl rsa -pubout -passin pass:secret -in $pki/master.pem)" = "$(cat wanted)"
			base64 -d $pki/signature >signature
			printf %s "$(cat wanted)" | openssl dgst -sha1 -verify $pki/master_sign.pub -signature signature
			rm -r /etc/salt /var/lib/nodetrust; tar -xf saved.tar -C /
		done`).Exits(0)
}

func TestACloneIsRefusedAndThenGetsItsOwnIdentity(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1, clone := hub.AcceptedSaltMinion("web1", hosts.NewestSalt), hub.SaltMinion("web2", hosts.NewestSalt)
	clone.RunWithInput(web1.Run("tar -cC /etc/salt pki minion_id | base64").Stdout, "base64 -d | tar -xC /etc/salt")
	clone.Start("salt-minion")
	clone.WaitForSaltMinion()
	accepted := hub.Read("/etc/salt/pki/master/minions/web1")

	refusal := hub.Run("nodetrust pki rotate --json --id web1").Exits(1).Says("several machines answer to this id")
	if hub.Read("/etc/salt/pki/master/minions/web1") != accepted {
		t.Error("the key of an id that two machines use was replaced")
	}

	cure := strings.Replace(refusal.Command("rotation.pending", "nodetrust"), " ID", " web2", 1)
	made := clone.Run(cure + " --json").Exits(0)
	clone.Run(made.Command("rotation.pending", "systemctl")).Exits(0)
	hub.WaitUntil("test -s /etc/salt/pki/master/minions_pre/web2")
	hub.Run(made.At("result.accept")).Exits(0)
	hub.Pings("web2")
	hub.Pings("web1")
}

func TestASigningMasterWithAnEncryptedKeyNeedsNothingOnItsMinions(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt, "key_pass: secret", "master_sign_pubkey: True",
		"master_pubkey_signature: signature")
	hub.Run(`systemctl stop salt-master; cd /etc/salt/pki/master
		printf %s "$(cat master.pub)" | openssl dgst -sha1 -sign master_sign.pem | base64 -w0 >signature
		echo 'master_use_pubkey_signature: True' >>/etc/salt/master.d/test.conf; systemctl start salt-master`).Exits(0)
	web1 := hub.SaltMinion("web1", "3006.30", "verify_master_pubkey_sign: True")
	web1.Write("/etc/salt/pki/minion/master_sign.pub", hub.Read("/etc/salt/pki/master/master_sign.pub"))
	web1.Run("rm /usr/local/bin/nodetrust").Exits(0)
	acceptAll(hub, web1)

	hub.Run("nodetrust pki rotate --json --id web1").Exits(1).Says("nodetrust is not installed")
	hub.Run(rotateMaster+"--stage prepare; systemctl stop salt-master").Exits(0).Has("result.ready", `["web1"]`)
	killAtEachWrite(hub, rotateMaster+"--stage switch", "$pki/nodetrust-rotation/master-next.pub")
	killAtEachWrite(hub, "nodetrust undo", "$pki/master.pub")
	hub.Start("salt-master")
	hub.Pings("web1")
	for _, stage := range []string{"switch", "finish"} {
		hub.Run(rotateMaster+"--stage "+stage).Exits(0).Has("result.ready", `["web1"]`)
	}
	hub.Run("grep ENCRYPTED /etc/salt/pki/master/master.pem").Exits(0)
	if web1.Read("/etc/salt/pki/minion/minion_master.pub") != hub.Read("/etc/salt/pki/master/master.pub") {
		t.Error("web1 has not cached the new key")
	}
	hub.Doctor().Exits(0).Finds()
}

func TestMastersThatShareAKeyChangeItTogether(t *testing.T) {
	t.Parallel()
	const pair, release = "/etc/salt/pki/master/master.", "3006.30"
	network := hosts.NewNetwork(t)
	hub, twin := network.SaltMaster("hub", release, "order_masters: True", "syndic_wait: 1"), network.Host("twin")
	twin.InstallSalt(release, "master")
	for _, half := range []string{"pem", "pub"} {
		twin.RunWithInput(hub.Read(pair+half), "install -o salt -m 600 /dev/stdin "+pair+half).Exits(0)
	}
	twin.StartSaltMaster(release, "auto_accept: True", "syndic_master: "+hub.FQDN)
	// The twin is a syndic of the hub too, and has no minion that a job could reach.
	twin.InstallSalt(release, "syndic")
	twin.Write("/etc/salt/minion.d/base.conf", "log_level: info\nacceptance_wait_time: 1\nid: twin\n")
	twin.Start("salt-syndic")
	hub.AcceptKey("twin")
	web1 := hub.SaltMinion("web1", release, "master: ["+hub.FQDN+", "+twin.FQDN+"]")
	acceptAll(hub, web1)
	twin.Pings("web1")
	twin.WaitForLog("salt-syndic", "Syndic successfully connected")
	hub.Run("nodetrust pki rotate --json --id web1").Exits(1).Says("several masters")

	prepared := hub.Run(rotateMaster+"--stage prepare --timeout 2s").Exits(0).Says("--key-file").
		Has("result.waiting", `["twin"]`)
	oldKey, newKey := prepared.At("result.old_fingerprint"), prepared.At("result.new_fingerprint")
	twin.RunWithInput(hub.Read(prepared.At("result.next_key_file")), rotateMaster+"--stage prepare --key-file -").
		Exits(0).Has("result.new_fingerprint", newKey)
	twin.Run("nodetrust pki follow --step announce --from " + oldKey + " --to " + newKey).Exits(0)

	hub.Run(rotateMaster + "--stage switch --timeout 2s --force").Exits(0).Says("cuts off twin")
	hub.Run(rotateMaster + "--stage finish --check --timeout 2s").Exits(1).Says("has another key")
	twin.Run(rotateMaster + "--stage switch --timeout 2s").Exits(0)
	twin.Pings("web1")
	hub.Pings("web1")
	twin.WaitForLog("salt-syndic", "Syndic successfully connected")
	twin.Run(rotateMaster+"--stage finish").Exits(0).Has("result.ready", `["web1"]`)
	web1.WaitUntil(nothingIsLeft)
}

// The time is from the master's start with its new key until a pinned minion has answered a ping. The goal is 30 s.
func BenchmarkAMinionFollowsItsMastersKey(b *testing.B) {
	hub := hosts.NewNetwork(b).SaltMaster("hub", hosts.NewestSalt)
	hub.AcceptedSaltMinion("web1", hosts.NewestSalt, "master_finger: '"+keyOfMaster(hub)+"'")
	slowest := 0.0
	for b.Loop() {
		hub.Run(rotateMaster + "--stage prepare").Exits(0)
		timed := hub.Run(rotateMaster + `--stage switch >/dev/null
			started=$(systemctl show --value -p ExecMainStartTimestamp salt-master)
			echo $(($(date +%s) - $(date -d "$started" +%s)))`).Exits(0)
		seconds, err := strconv.ParseFloat(strings.TrimSpace(timed.Stdout), 64)
		machinetest.Must(b, err)
		slowest = max(slowest, seconds)
		hub.Run(rotateMaster + "--stage finish").Exits(0)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slowest, "slowest-s")
}
