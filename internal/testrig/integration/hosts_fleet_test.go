//go:build integration

package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAFleetNamesACloneARebuiltMinionAndAStaleMasterKey(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	hub.ServeSaltFiles()
	hub.AcceptedSaltMinion("sound", "3006.30")
	original := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	stale := hub.AcceptedSaltMinion("stale", hosts.NewestSalt)

	// The clone keeps the image's host name and machine id, as well as its minion id and key.
	clone := hub.SaltMinion("clone", hosts.NewestSalt)
	image := original.Run("tar -C / -c etc/salt etc/machine-id etc/hostname | base64").Exits(0).Stdout
	clone.RunWithInput(image, "base64 -d | tar -C / -x; hostname web1; systemctl start salt-minion").Exits(0)

	stale.Write(minionKeys+"/minion_master.pub", original.Read(minionKeys+"/minion.pub"))
	restartUntil(stale, masterKeyRefused)

	hub.AcceptedSaltMinion("rebuilt", hosts.NewestSalt).Destroy()
	rebuilt := hub.SaltMinion("rebuilt", hosts.NewestSalt)
	rebuilt.Start("salt-minion")
	hub.WaitUntil("test -s " + masterKeys + "/minions_denied/rebuilt")
	rebuilt.WaitUntil("! systemctl is-active salt-minion") // A minion that is denied exits.

	clone.WaitForSaltMinion()
	hub.Run("salt --timeout 120 --list sound,web1 saltutil.sync_modules").Exits(0)
	for _, twin := range []*hosts.Host{original, clone} {
		twin.WaitUntil("test -s /var/cache/salt/minion/extmods/modules/nodetrust.py")
	}

	// salt prints one answer for each id, so the other clone's is taken from the master's events.
	hub.Run(`mkdir /tmp/fleet; cd /tmp/fleet
		salt-run state.event 'salt/job/*/ret/*' >events 2>/dev/null </dev/null & echo $! >.listener`).Exits(0)
	t.Cleanup(func() { hub.Run("rm -r /tmp/fleet").Exits(0) })
	hub.WaitUntil("salt sound test.ping; grep -q test.ping /tmp/fleet/events")
	hub.Run("salt --timeout 5 --out json '*' nodetrust.doctor >/tmp/fleet/minions.json")
	hub.WaitUntil(`test "$(grep -c '"command": "doctor"' /tmp/fleet/events)" = 3`)
	hub.Run("kill $(cat /tmp/fleet/.listener)").Exits(0)
	hub.Write("/tmp/fleet/hub.json", hub.Doctor("--list").Stdout)
	hub.Run("nodetrust fleet /tmp/fleet/minions.json").Exits(3).Says("Minion did not return")

	for _, silent := range []*hosts.Host{stale, rebuilt} {
		hub.Write("/tmp/fleet/"+silent.Name+".json", silent.Doctor().Stdout)
	}
	merged := hub.Run(strings.Replace(commandFor(t, "One id answers from many hosts"), "reports", "/tmp/fleet", 1)).
		Exits(1).Has("result.unreported", "[]")
	var report finding.Report[fleet.Summary]
	machinetest.Must(t, json.Unmarshal([]byte(merged.Stdout), &report))
	blamed := map[finding.ID][]string{}
	for _, cause := range report.Result.Causes {
		blamed[cause.ID] = cause.Hosts
	}
	want := map[finding.ID][]string{
		finding.FleetClone: {"web1", "web1"}, finding.SaltMasterKeyChanged: {"stale"},
		finding.SaltDeniedOtherKey: {"rebuilt"},
	}
	if diff := cmp.Diff(want, blamed); diff != "" || len(report.Result.Hosts) != 6 {
		t.Errorf("causes (-want +got):\n%s\nfrom %s", diff, merged)
	}

	stale.Run(merged.Command(finding.SaltMasterKeyChanged, "nodetrust repair --restart") + " " + patient).Exits(0)
	hub.Pings("stale")
}
