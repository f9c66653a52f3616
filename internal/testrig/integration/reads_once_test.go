//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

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
