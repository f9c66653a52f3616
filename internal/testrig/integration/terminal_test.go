//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// script(1) gives a command a terminal.
func TestOnATerminal(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	machinetest.Write(t, sandbox.Dir, machinetest.Files{
		"key.pem": keyFixture(t, "a-private-encrypted-pkcs8.pem"), "crlf.pub": keyFixture(t, "a-crlf.pub"),
		"disk/etc/salt/pki/master/minions/a": "",
	})
	lacks := func(result testrig.Result, part string) {
		t.Helper()
		if strings.Contains(result.Stdout, part) {
			t.Errorf("%q is in %s", part, result)
		}
	}
	// The passphrase is typed once the prompt is up.
	lacks(sandbox.Run(`: >seen
		{ for i in $(seq 100); do grep -q Enter seen && break; sleep 0.1; done; sleep 0.5; echo throwaway; sleep 1; } |
		script -qefc 'nodetrust key fingerprint key.pem' seen`).
		Exits(0).Says("Enter the passphrase", saltFingerprintA), "throwaway")
	sandbox.Run(`script -qec 'nodetrust key fingerprint crlf.pub' /dev/null`).Exits(0).Says("CRLF")
	sandbox.Run(`script -qec 'nodetrust pki audit --root disk' /dev/null`).Exits(1).Says("\x1b[1;31merror")
	lacks(sandbox.Run(`NO_COLOR=1 script -qec 'nodetrust pki audit --root disk' /dev/null`).Exits(1), "\x1b")
	// strace slows every read, so that the audit takes long enough to show its progress.
	sandbox.Run(`cd disk/etc/salt/pki/master/minions; seq 3000 | xargs touch; cd - >/dev/null
		script -qec 'strace -f -o /dev/null -e trace=read -e inject=read:delay_enter=800 \
			nodetrust pki audit --root disk' /dev/null`).Exits(1).Says("\rreading keys: ")
	sandbox.Run(`echo first >log; nodetrust key fingerprint crlf.pub --out /dev/stdout >>log; cat log`).Exits(0).
		Says("first\n" + saltFingerprintA)
}

func TestRepairAsksOnlyOnATerminal(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	const master = "disk/etc/salt/pki/master/"
	machinetest.Write(t, sandbox.Dir, machinetest.Files{
		master + "minions/web1": keyFixture(t, "b-lf.pub"), master + "minions_denied/web1": keyFixture(t, "a-lf.pub"),
	})
	const repair = "nodetrust repair --only pki.salt --root disk"
	sandbox.Run("echo " + saltFingerprintA + " | " + repair).Exits(1).Says("Nothing was changed")
	sandbox.Run("echo | script -qec '"+repair+"' /dev/null").Exits(1).Says("Paste the", "Nothing was changed")
	sandbox.Run("printf '%s\\n' nonsense " + saltFingerprintA + " | script -qec '" + repair + "' /dev/null").
		Exits(0).Says("Repaired salt.denied.other-key")
}
