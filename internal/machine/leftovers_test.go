package machine_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func leftoverOf(name string) string {
	return fmt.Sprintf(".nodetrust-tmp-%08x-KILLED", crc32.ChecksumIEEE([]byte(name)))
}

func TestManySweepsEachRemoveTheirOwnLeftovers(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{leftoverOf("a"): "", leftoverOf("b"): "", leftoverOf("c"): "kept"})
	batch := m.ForManyWrites()
	for _, path := range []string{"/a", "/b", "/a"} {
		machinetest.Must(t, batch.Sweep(path))
	}
	want := machinetest.Files{leftoverOf("c"): "kept"}
	if diff := cmp.Diff(want, machinetest.Snapshot(t, machinetest.Root(m))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOutputHasNoNameUntilItIsWhole(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux makes a file without a name")
	}
	m := machinetest.Linux(t, machinetest.Files{"out": "old"})
	machinetest.Must(t, m.WriteOutput("/out", machine.Content{Stream: func(w io.Writer) error {
		if entries, _ := os.ReadDir(machinetest.Root(m)); len(entries) != 1 {
			t.Errorf("a kill would now leave %v", entries)
		}
		_, err := io.WriteString(w, "new")
		return err
	}}))
	if data, _ := os.ReadFile(filepath.Join(machinetest.Root(m), "out")); string(data) != "new" {
		t.Errorf("the file holds %q", data)
	}
}
