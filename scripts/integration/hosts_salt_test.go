//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestSoundSaltHostsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for _, release := range hosts.SaltReleases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release)
			web1 := hub.AcceptedSaltMinion("web1", release)
			hub.Pings("web1")

			hub.Run("ps -o user= -p $(cat /run/salt-master.pid)").Says("salt")
			for _, host := range []*hosts.Host{hub, web1} {
				host.Doctor().Exits(0).Finds()
			}
		})
	}
}
