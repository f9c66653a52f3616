//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAMasterRefusesAcceptedKeysBehindALink(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3007.17", "log_level: warning")
	web1 := hub.AcceptedSaltMinion("web1", "3007.17")
	hub.Run("mv " + masterKeys + "/minions /srv/minions; ln -s /srv/minions " + masterKeys + "/minions").Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	hub.WaitForLog("salt-master", "Invalid minion id: web1")
	manualLeadsTo(t, hub, "Invalid minion id", finding.SaltKeyUnreadable)

	hub.Doctor().Exits(1).FindsErrors("salt.key.unreadable").Says(masterKeys + "/minions is a symbolic link")
	hub.Run("rm " + masterKeys + "/minions; mv /srv/minions " + masterKeys).Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	checkBackAtWork(hub, web1)
}

func TestAMasterOf3008PassesOverMasterPem(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt, "id: hub")
	first := masterFingerprint(hub)
	hub.Doctor().Exits(0).Finds()

	// Under another id, the link that Salt left in the place of master.pem counts for nothing.
	hub.Write("/etc/salt/master.d/test.conf", "id: renamed\n")
	hub.Doctor().Exits(1).FindsErrors("salt.master-key.lost")
	restartMaster(hub)
	if masterFingerprint(hub) == first {
		t.Fatal("the master kept its key")
	}

	// As it removed the links, Salt has made their targets write-only.
	hub.Run("cd " + masterKeys + "; chmod 400 hub.*; rm master.pem master.pub; cp -p hub.pem master.pem; " +
		"cp -p hub.pub master.pub").Exits(0)
	restartMaster(hub)
	hub.Doctor().Exits(0).Finds("salt.pair.ignored").Says("renamed.pem")
	hub.Run("cd " + masterKeys + "; mv renamed.pem renamed.pub /srv").Exits(0)
	restartMaster(hub)
	hub.Doctor().Exits(0).Finds()
	if masterFingerprint(hub) != first {
		t.Error("the advice did not bring back the first key")
	}
}

func TestAMinionOf3008CannotLoadALinkedKey(t *testing.T) {
	t.Parallel()
	web1 := hosts.SharedSaltMaster(t).AcceptedSaltMinion("web1", hosts.NewestSalt)
	web1.Run("systemctl stop salt-minion; cd " + minionKeys + "; mv minion.pem key; ln -s key minion.pem").Exits(0)
	web1.Run("! timeout 60 salt-call test.ping").Exits(0).Says("Traceback")
	web1.Doctor().Exits(1).FindsErrors("salt.pair.ignored")
	web1.Run("cd " + minionKeys + "; mv key minion.pem; salt-call test.ping").Exits(0)
}

func TestAClusterMasterStopsAtAnotherTextOfItsOwnKey(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).Host("hub")
	hub.Run("install -d -m 777 /srv/ring /srv/ring/peers").Exits(0)
	hub.StartSaltMaster("3007.17", "id: "+hub.Address, "cluster_id: ring", "cluster_pki_dir: /srv/ring")
	hub.Doctor().Exits(0).FindsErrors()
	hub.Run("echo >>/srv/ring/peers/" + hub.Address + ".pub; systemctl restart salt-master")
	hub.WaitForLog("salt-master", "Shared key does not match")
	manualLeadsTo(t, hub, "Shared key does not match", finding.SaltClusterPeer)

	stopped := hub.Doctor().Exits(1).FindsErrors("salt.cluster.peer").Finding("salt.cluster.peer")
	runArgv(hub, stopped.Remedy).Exits(0)
	restartMaster(hub)
	hub.Doctor().Exits(0).FindsErrors()
}

func TestAMinionBesideItsMasterIsCuredWithoutTheNetwork(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", "3006.30", "auto_accept: True")
	hub.InstallSalt("3006.30", "minion")
	hub.Write("/etc/salt/minion", "id: own\nlog_level: info\nenable_fqdns_grains: False\n"+
		"metadata_server_grains: False\nmaster: "+hub.FQDN+"\n")
	hub.Start("salt-minion")
	hub.WaitForSaltMinion()

	// This release means to rebuild its public key, and crashes in the attempt.
	hub.Run("rm " + masterKeys + "/master.pub; systemctl restart salt-minion").Exits(0)
	hub.WaitForLog("salt-master", "has no attribute 'public_key'")
	hub.Doctor("--offline").Exits(1).FindsErrors("salt.pair.incomplete")
	hub.Run("systemctl stop salt-minion; nodetrust repair --offline --restart").Exits(0)
	hub.WaitForSaltMaster()
	hub.Run("systemctl restart salt-minion").Exits(0)
	hub.WaitForSaltMinion()

	replaceMasterKey(hub)
	restartUntil(hub, masterKeyRefused)

	changed := hub.Doctor("--offline").Exits(1).FindsErrors("salt.master-key.changed", "salt.master-key.lost").
		Finding("salt.master-key.changed")
	checkRepairChangesNothing(t, hub)
	runArgv(hub, changed.Remedy).Says("Repaired salt.master-key.changed")
	hub.Run("systemctl restart salt-minion").Exits(0)
	hub.Pings("own")
}
