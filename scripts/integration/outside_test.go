//go:build integration

package integration

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAProgramOutsideTheModuleCanCallEveryLibrary(t *testing.T) {
	t.Parallel()
	const module = "github.com/nodetrust/nodetrust"
	read := func(name string) string {
		data, err := os.ReadFile(testrig.Checkout(name))
		machinetest.Must(t, err)
		return string(data)
	}
	// It requires all that nodetrust does, so that the build needs nothing new from the network.
	goMod := strings.Replace(read("go.mod"), "module "+module, "module example.test/outside", 1) +
		"\nrequire " + module + " v0.0.0\nreplace " + module + " => " + testrig.Checkout("") + "\n"
	dir := machinetest.Disk(t, machinetest.Files{
		"go.mod": goMod, "go.sum": read("go.sum"), "main.go": read("scripts/integration/testdata/outside/main.go"),
		"disk/etc/salt/master": "", "disk/etc/salt/pki/master/minions/web1": keyFixture(t, "a-lf.pub"),
		"disk/etc/salt/pki/master/minions_denied/web1": keyFixture(t, "a-crlf.pub"),
	})
	run := exec.Command("go", "run", ".", "disk")
	run.Dir = dir
	testrig.Run(t, run).Exits(0).Says(
		"audit: salt.denied.same-key needs person", "reconcile: replace /etc/salt/pki/master/minions/web1",
		"ownership: checked", "access: no fault", "conjur: false")
}

func TestDoctorReadsEachSettingsFileOnce(t *testing.T) {
	t.Parallel()
	host := hosts.NewNetwork(t).Host("all")
	settings := map[string]string{
		"/etc/salt/master": "interface: 127.0.0.1\n", "/etc/salt/minion": "master: 127.0.0.1\n",
		"/etc/puppet/puppet.conf": "[main]\nserver = 127.0.0.1\n",
	}
	for path, content := range settings {
		host.Write(path, content)
	}
	opened := host.Run("strace -f -e trace=openat -o /tmp/opened nodetrust doctor || true; cat /tmp/opened").
		Says("salt-master", "salt-minion", "puppet-agent").Stdout
	for path := range settings {
		if n := strings.Count(opened, `"`+path+`", O_RDONLY`); n != 1 {
			t.Errorf("%s was opened %d times", path, n)
		}
	}
}
