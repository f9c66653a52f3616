//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

// killedAt runs a command, and kills it at its first use of a system call.
func killedAt(call, line string) string {
	return "strace -f -o /dev/null -e trace=" + call + " -e inject=" + call + ":signal=KILL " + line + " || true; "
}

func TestTheLockOfAKilledRunDoesNotBlockTheService(t *testing.T) {
	const normalize = "nodetrust key normalize /srv/keys/minion.pub"
	sandbox := testrig.NewSandbox(t)
	sandbox.Run(`
		mkdir -p /srv/keys; openssl genrsa 2048 | openssl rsa -pubout | sed 's/$/\r/' >/srv/keys/minion.pub
		chown -R 65534:65534 /srv/keys
	` + killedAt("flock", "-P /srv/keys/.nodetrust-lock "+normalize) + "ls -A /srv/keys").Says(".nodetrust-lock")
	// An earlier release left its lock to root.
	sandbox.Run("cp -a /srv/keys /srv/older; chown root /srv/older/.nodetrust-lock; "+
		asNobody+"nodetrust key normalize /srv/older/minion.pub").
		Exits(3).Says("/srv/older/.nodetrust-lock", "delete that file")
	sandbox.Run(asNobody + normalize + " && test ! -e /srv/keys/.nodetrust-lock").Exits(0)
}

func TestAKilledRunLeavesNoOutputBehind(t *testing.T) {
	const write, isEmpty = "nodetrust man --out out/page", `test -z "$(ls -A out)"`
	sandbox := testrig.NewSandbox(t)
	sandbox.Run("mkdir out; " + killedAt("fsync", write) + isEmpty).Exits(0)
	sandbox.Run(killedAt("renameat,renameat2", write) + "ls -A out").Says(".nodetrust-tmp-")
	sandbox.Run(write + " && rm out/page && " + isEmpty).Exits(0)
	// Where a file without a name cannot be given one, an ordinary temporary file does.
	sandbox.Run("strace -f -o /dev/null -e trace=linkat -e inject=linkat:error=EPERM " + write +
		" && rm out/page && " + isEmpty).Exits(0)
}
