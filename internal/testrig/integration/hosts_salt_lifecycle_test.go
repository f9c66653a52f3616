//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAMinionsKeyFromEnrolmentToRetirement(t *testing.T) {
	t.Parallel()
	for _, release := range []string{hosts.NewestSalt, hosts.SaltReleases[len(hosts.SaltReleases)-1]} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release, "loop_interval: 1")
			pruneMinions(t, hub, acceptMinions(t, hub, release))
		})
	}
}

// listedBy is a line of a list for pki accept, with the fingerprint that the minion's own Salt prints.
func listedBy(minion *hosts.Host, id string) string {
	printed := minion.Run("salt-call --local --out txt key.finger | grep ^local:").Exits(0).Stdout
	return strings.Replace(printed, "local", id, 1)
}

// acceptMinions leaves web1 running, and returns the host of web2, which is accepted and stopped.
func acceptMinions(t *testing.T, hub *hosts.Host, release string) *hosts.Host {
	web1, web2 := hub.SaltMinion("web1", release), hub.SaltMinion("web2", release)
	web1.Start("salt-minion")
	web2.Start("salt-minion")
	hub.WaitUntil("cd /etc/salt/pki/master/minions_pre; test -s web1 -a -s web2")
	const accept = "nodetrust pki accept --timeout 2s --json --from -"
	first := listedBy(web1, "web1")

	t.Log("The list has the wrong fingerprint for web2, whose own report then vouches for it.")
	list := first + strings.Replace(first, "web1", "web2", 1)
	hub.RunWithInput(list, accept).Exits(1).Finds("key.mismatch").Has("result.hosts.0.status", "accepted")
	hub.Pings("web1")
	hub.RunWithInput(first, accept).Exits(0).Has("changed", "false").Has("result.hosts.0.status", "already-in")
	hub.Run("nodetrust undo; ! salt-key --list accepted | grep web").Exits(0)
	hub.RunWithInput(first, accept).Exits(0).Has("changed", "true")
	hub.RunWithInput(web2.Doctor("--offline").Stdout, "nodetrust pki accept --peer -").Exits(0).
		Says("accepted (1): web2")
	hub.Pings("web2")

	t.Log("Another machine takes the id web2, and gets it only once the first is gone.")
	rebuilt := hub.SaltMinion("rebuilt", release, "id: web2")
	rebuilt.Start("salt-minion")
	hub.WaitUntil("test -s /etc/salt/pki/master/minions_denied/web2")
	list = first + listedBy(rebuilt, "web2")
	hub.RunWithInput(list, accept).Exits(1).Says("still answers").Has("changed", "false")
	web2.Destroy()
	hub.RunWithInput(list, accept).Exits(0).Has("result.hosts.1.status", "accepted")
	rebuilt.Run("systemctl restart salt-minion").Exits(0)
	hub.Pings("web2")
	rebuilt.Run("systemctl stop salt-minion").Exits(0)
	return rebuilt
}

func pruneMinions(t *testing.T, hub, web2 *hosts.Host) {
	const prune = "nodetrust pki prune --timeout 2s --json"
	hub.Run("cd /etc/salt/pki/master/minions; cp -p web1 preseeded").Exits(0)
	hub.Run(prune).Exits(0).Has("changed", "false").Says("go back only to")

	t.Log("By the master's records both are long gone, but web1 is only idle.")
	hub.Run("find /etc/salt/pki/master/minions /var/cache/salt/master -exec touch -h -d '100 days ago' {} +").Exits(0)
	hub.Run(prune).Exits(0).Has("changed", "true").Has("result.hosts.0.status", "no-evidence").
		Has("result.hosts.1.status", "answers").Has("result.hosts.2.status", "pruned")
	hub.Run("cd /var/cache/salt/master; ! find . /etc/salt/pki -name 'web2*' | grep -Ev 'nodetrust-backup|/jobs/'").
		Exits(0)
	t.Log("The master takes up the request for a new session key.")
	hub.WaitUntil("test ! -e /var/cache/salt/master/.dfn")
	hub.Pings("web1")
	hub.Run(prune).Exits(0).Has("changed", "false")

	hub.Run("nodetrust undo").Exits(0)
	web2.Start("salt-minion")
	hub.Pings("web2")
}
