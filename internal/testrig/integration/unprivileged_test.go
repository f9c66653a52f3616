//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

const asNobody = "HOME=/nonexistent setpriv --reuid 65534 --regid 65534 --clear-groups "

func TestAClosedHomeOfRootNeverPasses(t *testing.T) {
	const doctor = "nodetrust doctor --only conjur --json"
	sandbox := testrig.NewSandbox(t)
	sandbox.Run("rm -f /root/.netrc /root/.conjurrc; chmod 755 /root; " + asNobody + doctor).Exits(0).Finds()
	sandbox.Run("printf 'appliance_url: https://127.0.0.1\naccount: a\n' >/root/.conjurrc; " + doctor).Exits(1)
	for _, mode := range []string{"700", "755"} {
		sandbox.Run("chmod "+mode+" /root; "+asNobody+doctor).Exits(3).
			Finds("check.incomplete").Says("/root/.conjurrc", "as root").Has("result.components.#", "0")
	}
}

func TestAClosedServerDirectoryNeverPasses(t *testing.T) {
	const doctor = "nodetrust doctor --only ownership.check --root disk --json"
	sandbox := testrig.NewSandbox(t)
	sandbox.Run(`
		mkdir -p disk/etc/puppetlabs/puppet disk/opt/puppetlabs/server
		printf 'root:x:0:0::/root:/bin/sh\npe-puppet:x:991:991::/:/bin/false\n' >disk/etc/passwd
		printf 'root:x:0:\npe-puppet:x:991:\n' >disk/etc/group
		echo 2023.8.0 >disk/opt/puppetlabs/server/pe_version
		install -m 600 /dev/null disk/etc/puppetlabs/puppet/puppet.conf
		chmod 604 disk/etc/puppetlabs/puppet/puppet.conf; chgrp 991 disk/etc/puppetlabs/puppet/puppet.conf
	` + doctor).Exits(1).Finds("ownership.unreadable")
	sandbox.Run("chmod 700 disk/opt/puppetlabs/server; " + asNobody + doctor).Exits(3).
		Says("pe_version: permission denied")
	// With none of Puppet's settings or keys, a closed directory of its programs hides nothing that matters.
	sandbox.Run("rm -r disk/etc/puppetlabs; chmod 700 disk/opt/puppetlabs; " + asNobody + doctor).Exits(0).Finds()
}

func TestAClosedPasswdFileNeverHidesAHome(t *testing.T) {
	testrig.NewSandbox(t).Run(`
		mkdir -p disk/etc disk/root
		echo 'root:x:0:0::/root:/bin/sh' >disk/etc/passwd; chmod 600 disk/etc/passwd
		echo 'appliance_url: https://127.0.0.1' >disk/root/.conjurrc
	` + asNobody + "nodetrust doctor --only conjur --root disk").Exits(3).Says("/etc/passwd: permission denied")
}

func TestOutIsNoMoreOpenThanAFileThatTheShellMakes(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	for umask, mode := range map[string]string{"077": "600", "027": "640", "000": "644"} {
		sandbox.Run("umask " + umask + "; nodetrust version --out " + mode + "; stat -c mode=%a " + mode).
			Says("mode=" + mode)
	}
	// A file that exists keeps its mode, as a collector needs.
	sandbox.Run("umask 077; nodetrust version --json --out 644; stat -c mode=%a 644").Says("mode=644")
}
