package fleet_test

import (
	"os"
	"testing"

	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func mergeRecorded(t *testing.T, name string) fleet.Summary {
	t.Helper()
	data, err := os.ReadFile("../../fixtures/fleet/bolt/" + name + ".json")
	machinetest.Must(t, err)
	return merge(t, string(data))
}

func TestBoltsResultsAreRead(t *testing.T) {
	for _, name := range []string{"task", "command", "plan", "failed-plan"} {
		t.Run(name, func(t *testing.T) {
			summary := mergeRecorded(t, name)
			hasHosts(t, summary, "db1 unknown", "web1 failed")
			hasCauses(t, summary, "salt.pair.mismatch web1", "check.incomplete db1", "salt.key.text web1")
			says(t, summary.Causes[0].Fix, "on web1: nodetrust repair")
		})
	}
}

func TestBoltsFailuresAreNamed(t *testing.T) {
	for name, want := range map[string]string{
		"no-task":               "Bolt stopped: Could not find a task",
		"no-plan":               "Bolt stopped: Could not find a plan",
		"task-not-installed":    "on web1, install nodetrust",
		"command-not-installed": "on web1, install nodetrust",
	} {
		t.Run(name, func(t *testing.T) {
			summary := mergeRecorded(t, name)
			if len(summary.Hosts) != 1 {
				t.Fatalf("there are %d hosts", len(summary.Hosts))
			}
			says(t, summary.Causes[0].Message+" "+summary.Causes[0].Fix, want)
		})
	}
}
