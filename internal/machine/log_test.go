package machine

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// events follow the schema that Microsoft documents for an event's XML. They were not recorded on Windows.
const events = `<Events><Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System>
<Provider Name='Puppet'/><Level>2</Level><TimeCreated SystemTime='2027-01-02T03:04:06.1234567Z'/></System>
<EventData><Data>Could not retrieve catalog from 'hüb' &amp; gave up</Data></EventData></Event>
<Event><System><Level>4</Level><TimeCreated SystemTime='2027-01-02T03:04:05.0000000Z'/></System>
<EventData><Data>Starting</Data></EventData></Event></Events>`

func TestWindowsEventsAreReadOldestFirst(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(events))
	if err != nil {
		t.Fatal(err)
	}
	got, err := parseEvents(wide)
	want := []LogEntry{
		{Time: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), Message: "Starting"},
		{
			Time:    time.Date(2027, 1, 2, 3, 4, 6, 123456700, time.UTC),
			Message: "Could not retrieve catalog from 'hüb' & gave up", IsError: true,
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte(events))
	f.Fuzz(func(t *testing.T, output []byte) {
		if entries, err := parseEvents(output); err != nil && entries != nil {
			t.Errorf("%v came with %v", err, entries)
		}
	})
}
