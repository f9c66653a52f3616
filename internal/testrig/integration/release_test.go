//go:build integration

package integration

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

func TestTheRelease(t *testing.T) {
	build := func() string {
		command := exec.Command("go", "run", "./scripts/dist", "linux/"+runtime.GOARCH, "windows/amd64")
		command.Dir, command.Env = testrig.Checkout(""), append(os.Environ(), "VERSION=v1.2.3-rc.1")
		return testrig.Run(t, command).Exits(0).Says(".tar.gz", ".zip", ".deb", ".rpm").Stdout
	}
	if first, second := build(), build(); first != second {
		t.Errorf("two builds differ:\n%s\n%s", first, second)
	}
	sandbox := testrig.NewSandbox(t)
	checkout := testrig.Checkout("")
	sandbox.Run(`
		rm /usr/local/bin/nodetrust
		cp -r '` + checkout + `/dist' '` + checkout + `/fixtures' '` + checkout + `/scripts' .
		(cd dist && sha256sum -c SHA256SUMS)
		rpm -qlp dist/*.rpm | grep -x /usr/bin/nodetrust
		dpkg -i dist/*.deb
		nodetrust --version`).Exits(0).Says("nodetrust 1.2.3-rc.1 ")
	sandbox.Run(`
		version=$(dpkg-deb --field dist/*.deb Version)
		dpkg --compare-versions "$version" lt 1.2.3; dpkg --compare-versions "$version" gt 1.2.2
		version=$(rpm -qp --queryformat '%{VERSION}' dist/*.rpm)
		rpm --eval "%{lua: print(rpm.vercmp('$version', '1.2.3') .. ' and ' .. rpm.vercmp('$version', '1.2.2'))}"`).
		Exits(0).Says("-1 and 1")
	sandbox.Run(`
		dist/install.sh --dir /opt/bin dist
		cmp /opt/bin/nodetrust dist/nodetrust_1.2.3-rc.1_linux_`+runtime.GOARCH+`
		`+powerShellCommand+` -File dist/install.ps1 -Directory /opt/bin dist
		cmp /opt/bin/nodetrust.exe dist/nodetrust_1.2.3-rc.1_windows_amd64.exe
		tar -tf dist/*.tar.gz`).Exits(0).Says("salt/_modules/nodetrust.py", "salt/nodetrust/init.sls")
	sandbox.Run(`
		timer=/etc/systemd/system/timers.target.wants/nodetrust-repair.timer
		nodetrust timer enable; dpkg -i dist/*.deb; test -e $timer
		dpkg --remove nodetrust; test -z "$(find /etc/systemd -name 'nodetrust*')"
		rpm -qp --scripts dist/*.rpm | grep 'timer disable'; dpkg -i dist/*.deb`).Exits(0)
	sandbox.Run("scripts/demo.sh").Exits(0).Says("broken: 5 errors", "broken: 1 error")
	if page := sandbox.Run("nodetrust man | MANWIDTH=120 man --warnings -l -").Exits(0).
		Says("pki reconcile", "--salt-version"); page.Stderr != "" {
		t.Errorf("man warns: %s", page.Stderr)
	}
}

func TestShellsComplete(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	sandbox.Run(`bash -c 'source <(nodetrust completion bash)
		COMP_WORDS=(nodetrust pki audit --ro); COMP_CWORD=3; _nodetrust; echo "[${COMPREPLY[*]}]"'`).
		Exits(0).Says("[--role --root]")
	sandbox.Run(
		`fish -c 'nodetrust completion fish | source; complete -C "nodetrust identity mi"
		complete -C "nodetrust key fingerprint /etc/passw"'`).
		Exits(0).Says("migrate", "/etc/passwd")
	sandbox.Run(`zsh -c 'compdef() { :; }; compadd() { echo "[$*]"; }; source <(nodetrust completion zsh)
		words=(nodetrust pki locate --tool ""); CURRENT=5; _nodetrust'`).Exits(0).Says("[-- salt puppet]")
}
