//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAMasterWithNoRoomForAJobIsDown(t *testing.T) {
	t.Parallel()
	const jobs = "/var/cache/salt/master/jobs"
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	hub.Run("mount -t tmpfs -o size=256k,uid=$(id -u salt) tmpfs " + jobs).Exits(0)
	saltWorks(hub, web1)

	hub.Run("! runuser -u salt -- dd if=/dev/zero of=" + jobs + "/filler bs=4k").Exits(0)
	saltIsDown(hub, finding.ServiceFailing, jobs+" is full")
	hub.Run("! salt --timeout 1 web1 test.ping | grep True").Exits(0)
	saltIsDown(hub, finding.ServiceFailing, "make room in the file system of "+jobs)

	hub.Run("rm " + jobs + "/filler").Exits(0)
	saltWorks(hub, web1)
}

func TestAMinionThatDiesAtItsStartIsNotBlamedOnAnEarlierError(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)

	t.Log("A drop-in renames the minion.")
	web1.Write(minionSettingsFile, "id: other\n")
	restartUntil(web1, "The Salt Master has cached the public key")
	saltIsDown(web1, finding.SaltSignInPending, "It had the id web1, until "+minionSettingsFile+":1")

	t.Log("It has its id again, but its cache is a link to nowhere.")
	web1.Write(minionSettingsFile, "")
	web1.Run(`systemctl stop salt-minion; rm -r /var/cache/salt/minion; ln -s /mnt/gone/cache /var/cache/salt/minion
		systemctl start salt-minion || true`).Exits(0)
	web1.WaitUntil("! systemctl is-active salt-minion && journalctl --sync")
	failing := saltIsDown(web1, finding.ServiceFailing).Finding(finding.ServiceFailing)
	says(t, failing, "Failed to create directory")

	web1.Run("mkdir -p /mnt/gone/cache; nodetrust repair --restart " + patient).Exits(0)
	saltWorks(hub, web1)
}
