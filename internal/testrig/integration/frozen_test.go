//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

// seededMinion puts a minion on a file system that ends with the script, so that no immutable file outlives a test.
const seededMinion = `
	mkdir -p /etc/salt; mount -t tmpfs -o mode=755 tmpfs /etc/salt
	echo 'master: 127.0.0.1' >/etc/salt/minion
	openssl genrsa -out old.pem 2048; openssl genrsa -out new.pem 2048
	nodetrust pki seed --key-file old.pem -q
	K=/etc/salt/pki/minion
`

func TestARepairThatCannotFinishDoesNotStart(t *testing.T) {
	for freeze, advice := range map[string]string{
		"chattr +i $K/minion.pub":       "chattr -i /etc/salt/pki/minion/minion.pub",
		"chattr +a $K/minion.pub":       "chattr -a /etc/salt/pki/minion/minion.pub",
		"chattr +i $K":                  "chattr -i /etc/salt/pki/minion",
		"chattr +a $K":                  "chattr -a /etc/salt/pki/minion",
		"mount -o remount,ro /etc/salt": "read-only file system",
	} {
		t.Run(advice, func(t *testing.T) {
			result := testrig.NewSandbox(t).Run(seededMinion+freeze+`
				state() { find /etc/salt -type f -exec sha256sum {} + -o -print; }
				state >before
				nodetrust pki seed --key-file new.pem --force --check || echo "check exits $?"
				nodetrust pki seed --key-file new.pem --force || echo "seed exits $?"
				nodetrust pki reset --tool salt --yes || echo "reset exits $?"
				state | diff before -
			`).Exits(0).Says("check exits 3", "seed exits 3", "reset exits 3", advice)
			said := result.Stdout + result.Stderr
			if strings.Contains(said, "restart") || strings.Contains(said, "as root") {
				t.Errorf("wrong advice from %s", result)
			}
		})
	}
}

func TestARepairThatFailsAdvisesNoRestart(t *testing.T) {
	result := testrig.NewSandbox(t).Run(seededMinion + `
		mount --bind $K/minion.pub $K/minion.pub # nothing can be renamed over a mount point
		nodetrust pki seed --key-file new.pem --force
	`).Exits(3).Says("/etc/salt/pki/minion/minion.pub is mounted by itself")
	if strings.Contains(result.Stdout+result.Stderr, "restart") {
		t.Errorf("a restart is advised by %s", result)
	}
}

func TestOwnershipFixGoesPastAnImmutableFile(t *testing.T) {
	testrig.NewSandbox(t).Run(seededMinion+`
		chmod 666 $K/minion.pem $K/minion.pub; chattr +i $K/minion.pub $K
		nodetrust ownership fix --profile salt-minion >said || echo "fix exits $?"
		stat -c '%n is %a' $K/minion.pem
		eval "$(grep '^ *chattr ' said)"
		nodetrust ownership fix --profile salt-minion
		nodetrust ownership check --profile salt-minion
	`).Exits(0).Says("fix exits 1", "minion.pem is 660")
}

func TestABindMountedNetrcIsNamed(t *testing.T) {
	testrig.NewSandbox(t).Run(`
		touch /etc/conjur.identity given; chmod 600 given; mount --bind given /etc/conjur.identity
		echo 1madeupkey | nodetrust identity store --url https://127.0.0.1 --login host/web1 --key-file -
	`).Exits(3).Says("bind mount", "mount the directory")
}
