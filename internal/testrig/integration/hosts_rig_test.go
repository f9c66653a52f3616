//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestHostsShareOnlyALoopback(t *testing.T) {
	t.Parallel()
	network := hosts.NewNetwork(t)
	web1, web2 := network.Host("web1"), network.Host("web2")
	web1.Write("/etc/mark", "")
	web1.Run("sleep 1000 &").Exits(0)

	web1.Run("test -e /etc/mark; pgrep -x sleep; hostname -f; getent hosts web2").Exits(0).
		Says("web1.example.test", web2.Address)
	web1.Run("ps -o comm= 1; systemctl is-system-running").Exits(0).Says("systemd")
	web2.Run("test -e /etc/mark").Exits(1)
	web2.Run("pgrep -x sleep").Exits(1)
	web2.Run("ip route get 192.0.2.1").Says("Network is unreachable")
	web2.Doctor().Has("result.components", "[]")
}

func TestASharedServerIsPutBackForTheNextTest(t *testing.T) {
	t.Parallel()
	t.Run("damage", func(t *testing.T) {
		hosts.SharedSaltMaster(t).Run("systemctl stop salt-master; rm -r /etc/salt/pki; touch /etc/salt/mark").Exits(0)
	})
	t.Run("use", func(t *testing.T) {
		hub := hosts.SharedSaltMaster(t)
		hub.Run("systemctl is-active salt-master; test ! -e /etc/salt/mark").Exits(0)
		hub.Doctor().Exits(0).Finds()
	})
}
