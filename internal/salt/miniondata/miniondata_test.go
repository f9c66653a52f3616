package miniondata

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestLargeMinionsAreReadLastAndWhole(t *testing.T) {
	large := strings.Repeat("x", int(sideBySide.Bytes))
	grains := map[string]string{"a": large, "b": "small", "c": large}
	files, store := map[string]string{}, &Store{}
	for id, value := range grains {
		n := len(value)
		str32 := string([]byte{0xdb, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
		files["cache/grains/"+id+".p"] = "\x81\xa1k" + str32 + value
		machinetest.Must(t, store.Add(Entry{
			ID: id, GrainsState: Cached, PillarState: omitted, Grains: fmt.Appendf(nil, `{"k":%q}`, value),
		}))
	}
	exported, err := store.Cache("export", false)
	machinetest.Must(t, err)
	ids := []string{"a", "b", "c"}
	onDisk := Read(machinetest.Linux(t, files), Disk{CacheDir: "/cache", Layout: Split, Driver: LocalDriver}, ids, ids)
	for name, cache := range map[string]*Cache{"disk": onDisk, "export": exported} {
		var visited []string
		machinetest.Must(t, cache.Each(Need{string(Grains): nil}, HasKey, func(i int, record *Record) error {
			if visited = append(visited, ids[i]); record.Grains.Value.Get("k").Text != grains[ids[i]] {
				t.Errorf("%s: %s is %s: %v", name, ids[i], record.Grains.State, record.Grains.Cause)
			}
			return nil
		}))
		if !slices.Equal(visited, []string{"b", "a", "c"}) {
			t.Errorf("%s: the order is %v", name, visited)
		}
	}
}
