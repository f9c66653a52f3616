package machine_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestAContestedFileKeepsWhatTheOtherWriterWrote(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can make two files swap names")
	}
	// The other writer strikes each time that the file is looked at, as often as it has something to write.
	for _, theirs := range [][]string{nil, {"first"}, {"first", "second"}} {
		m := machinetest.Linux(t, machinetest.Files{"crl": "old"})
		want, looks := "ours", 0
		err := m.WriteContested("/crl", machine.Content{Data: []byte("ours")}, func(old []byte) bool {
			if looks++; looks <= len(theirs) {
				want = theirs[looks-1]
				machinetest.Must(t, m.WriteFile("/crl", machine.Content{Data: []byte(want)}))
			}
			return string(old) == "old"
		})
		var displaced []string
		if overtaken, ok := errors.AsType[*machine.OvertakenError](err); ok {
			for _, data := range overtaken.Displaced {
				displaced = append(displaced, string(data))
			}
		} else {
			machinetest.Must(t, err)
		}
		disk := machinetest.Snapshot(t, machinetest.Root(m))
		if diff := cmp.Diff(machinetest.Files{"crl": want}, disk) + cmp.Diff(theirs, displaced); diff != "" {
			t.Errorf("with the other writer's %v (-want +got):\n%s", theirs, diff)
		}
	}
}
