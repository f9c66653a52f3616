//go:build unix

package machine

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const journal = `
{"__REALTIME_TIMESTAMP":"1798797600000001","_PID":"1","PRIORITY":"6","JOB_TYPE":"start","MESSAGE":"Up"}
{"__REALTIME_TIMESTAMP":"1798797601000000","_PID":"77","PRIORITY":"3","MESSAGE":[27,91,48,109,104,105]}
{"__REALTIME_TIMESTAMP":"1798797602000000","MESSAGE":null}
`

func TestTheJournalIsReadWithItsColoursAndGaps(t *testing.T) {
	got, err := parseJournal([]byte(journal))
	want := []LogEntry{
		{Time: time.UnixMicro(1798797600000001), Message: "Up", PID: 1, Job: "start"},
		{Time: time.Unix(1798797601, 0), Message: "\x1b[0mhi", PID: 77, IsError: true},
		{Time: time.Unix(1798797602, 0)},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(journal))
	f.Fuzz(func(t *testing.T, output []byte) {
		if entries, err := parseJournal(output); err != nil && entries != nil {
			t.Errorf("%v came with %v", err, entries)
		}
	})
}
