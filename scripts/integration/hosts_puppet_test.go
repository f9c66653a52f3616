//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestSoundPuppetHostsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.SignedPuppetAgent("web1")
	web1.RunPuppet().Exits(0)

	ca.Doctor().Exits(0).Finds()
	web1.Doctor().Exits(0).Finds()
}
