package doctor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text"
)

func TestAPeersEvidenceIsReadWhateverItsSize(t *testing.T) {
	for _, records := range []int{1, 5000} {
		sent := Report{Schema: finding.Schema, Command: "doctor", Result: Diagnosis{Status: Passed, Time: time.Now()}}
		for range records {
			sent.Result.Evidence = append(sent.Result.Evidence, finding.Evidence{
				Tool: finding.Salt, Kind: finding.MinionKey, ID: "web1", Fingerprint: fingerprintA, Text: "digest",
			})
		}
		data, err := json.MarshalIndent(sent, "", "  ")
		machinetest.Must(t, err)
		peers, err := ReadPeers(append(data, data...), time.Now())
		if err != nil || len(peers) != 2 {
			t.Fatalf("%d records: %d peers, %v", records, len(peers), err)
		}
		if diff := cmp.Diff(sent.Result.Evidence, peers[1].Evidence); diff != "" {
			t.Errorf("evidence (-sent +read):\n%s", diff)
		}
	}
}

func TestAPeerThatIsNoReportIsRefusedWithTheReason(t *testing.T) {
	const start = `{"schema":1,"command":"doctor",`
	tooLong := start + `"result":{"status":"passed","evidence":[` + strings.Repeat("{},", 4<<20) + "{}]}}"
	tooDeep := start + `"a":` + strings.Repeat("[", 400) + strings.Repeat("]", 400) + "}"
	for input, want := range map[string]string{
		"Welcome\n" + start:                  "cut short",
		`[1]`:                                "not the output of nodetrust doctor",
		`{"schema":2,"command":"doctor"}`:    "newer nodetrust",
		start + `"error":{"message":"why"}}`: "doctor failed: why",
		start + `"result":{"status":"passed","evidence":7}}`: "damaged at evidence",
		tooLong: "more values",
		tooDeep: "broken",
	} {
		if _, err := ReadPeers([]byte(input), time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %q", input, err, want)
		}
	}
}

func TestPeersAreFoundInWhatPeoplePaste(t *testing.T) {
	const report = `{"schema":1,"command":"doctor","host":"web1",` +
		`"result":{"status":"passed","time":"2026-01-01T00:00:00Z"}}`
	for input, want := range map[string]int{
		"[" + report + "," + report + "]":         2,
		"[\r\n  " + report + "\r\n]\r\n" + report: 2,
		report + text.BOM + report:                2,
		"[WARNING] Authorised use only\n{ no trespassing }\n" + report + "\nConnection closed.\n": 1,
		"[" + report:          0,
		"[" + report + ", 7]": 0,
		"ssh: connect to host web1 port 22: Connection refused\n": 0,
	} {
		peers, err := ReadPeers([]byte(input), time.Now())
		if len(peers) != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %d reports and %v, want %d", input, len(peers), err, want)
		}
	}
}
