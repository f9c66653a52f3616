//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// manyKeys is a script that gives a master 10,000 keys in the directory $1, and lists them in /tmp/list. Accepted ones
// get grains that were cached long ago.
const manyKeys = `cd /etc/salt/pki/master; rm -rf minions/* minions_pre/* nodetrust-backup
	rm -rf /var/cache/salt/master/grains /var/cache/salt/master/nodetrust-backup
	fingerprint=$(nodetrust pki locate --role master --json | grep -o '\([0-9a-f][0-9a-f]:\)\{31\}..' | head -1)
	/opt/saltstack/salt/bin/python3.10 - "$1" "$fingerprint" >/tmp/list <<-'END'
	import os, pathlib, sys
	key, grains = pathlib.Path("master.pub").read_bytes(), pathlib.Path("/var/cache/salt/master/grains")
	grains.mkdir()
	for n in range(10_000):
	    files = {pathlib.Path(sys.argv[1], f"minion{n}"): key}
	    if sys.argv[1] == "minions":
	        files[grains / f"minion{n}.p"] = b"\x81\xa2os\xa6Debian"
	    for path, content in files.items():
	        path.write_bytes(content)
	        os.utime(path, (1e9, 1e9))
	    print(f"minion{n}", sys.argv[2])
	END
	chown -R salt: minions minions_pre /var/cache/salt/master/grains; sync`

// compareOnManyKeys times each command once, since each run uses up its keys.
// left is how many accepted keys each leaves.
func compareOnManyKeys(b *testing.B, dir, ours, reference, left string) {
	hub := hosts.NewNetwork(b).SaltMaster("hub", hosts.NewestSalt)
	hub.Run("sleep 30").Exits(0) // Until then, nodetrust gives the minions time to find the new master.
	timeOf := func(command string) float64 {
		hub.Run("set -- " + dir + "\n" + manyKeys).Exits(0)
		milliseconds := millisecondsOf(b, hub, command)
		hub.Run("test $(ls /etc/salt/pki/master/minions | wc -l) = " + left).Exits(0)
		return milliseconds
	}
	ourTime := timeOf(ours)
	referenceTime := timeOf(reference)
	for b.Loop() {
	}
	reportSpeeds(b, ourTime, referenceTime)
}

// The goal is a ratio of 0.2.
func BenchmarkAcceptingAgainstSaltKey(b *testing.B) {
	compareOnManyKeys(b, "minions_pre", "nodetrust pki accept --from /tmp/list", "salt-key --yes --accept-all", "10000")
}

// The goal is a ratio of 0.2. It takes --force, since no minion at all is alive.
func BenchmarkPruningAgainstSaltKey(b *testing.B) {
	compareOnManyKeys(b, "minions", "nodetrust pki prune --force", "salt-key --yes --delete 'minion*'", "0")
}
