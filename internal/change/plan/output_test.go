package plan_test

import (
	"fmt"
	"hash/crc32"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestOutputRemovesWhatAKilledRunLeft(t *testing.T) {
	leftover := fmt.Sprintf(".nodetrust-tmp-%08x-KILLED", crc32.ChecksumIEEE([]byte("out")))
	for _, old := range []string{"old", "new"} {
		m := machinetest.Linux(t, machinetest.Files{"out": old, leftover: "pillar"})
		machinetest.Must(t, plan.WriteNow(m, "/out", machine.Content{Data: []byte("new")}))
		if diff := cmp.Diff(machinetest.Files{"out": "new"}, machinetest.Snapshot(t, machinetest.Root(m))); diff != "" {
			t.Errorf("over %q (-want +got):\n%s", old, diff)
		}
	}
}

func TestWritersOfOneOutputSurviveEachOthersSweeps(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"out": ""})
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 20 {
				if err := plan.WriteNow(m, "/out", machine.Content{Data: fmt.Append(nil, writer, i)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if disk := machinetest.Snapshot(t, machinetest.Root(m)); len(disk) != 1 {
		t.Errorf("the directory holds %v", disk)
	}
}
