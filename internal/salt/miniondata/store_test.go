package miniondata

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestALargeStoreIsCompressedAndLosesNothing(t *testing.T) {
	var want, got []Entry
	store := &Store{heldBytes: compressFrom - 10_000}
	for i := range 50 {
		entry := Entry{
			ID: fmt.Sprintf("m%02d", i), GrainsState: Cached, PillarState: omitted,
			Grains: fmt.Appendf(nil, `{"serial":%d,"flags":%q}`, i, strings.Repeat("flag ", 400)),
		}
		if i%2 == 0 {
			entry.PillarState, entry.Pillar = Cached, fmt.Append(nil, i)
		}
		if err := store.Add(entry); err != nil {
			t.Fatal(err)
		}
		want = append(want, entry)
	}
	for _, entry := range store.All() {
		got = append(got, entry)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if last := store.minions[49]; len(last.banks) > last.grainsSize/10 {
		t.Errorf("%d bytes take %d", last.grainsSize, len(last.banks))
	}
}
