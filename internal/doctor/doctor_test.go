package doctor

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const fingerprintA = "27:1a:a7:39:b4:9e:08:1e:c3:b7:f3:a7:53:5c:f4:cc:1a:d4:b8:d2:ba:ce:d6:de:90:d6:4b:74:30:27:9d:70"

// minionWithoutItsPrivateKey has hash_type md5, which the evidence must not follow.
func minionWithoutItsPrivateKey(t *testing.T) *machine.Machine {
	m := machinetest.Linux(t, machinetest.Files{
		"etc/salt/minion":                "id: web1\nmaster: 127.0.0.1\nhash_type: md5\n",
		"etc/salt/pki/minion/minion.pub": machinetest.ReadFixture(t, "keys/a-no-final-newline.pub"),
	})
	m.Now = func() time.Time { return time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC) }
	return m
}

func TestTheReportKeepsItsEvidenceAndDecodesAsItEncodes(t *testing.T) {
	diagnosis, findings, err := Examine(t.Context(), minionWithoutItsPrivateKey(t),
		Options{Checks: Choose([]string{"pki"}, nil)})
	machinetest.Must(t, err)
	want := []finding.Evidence{{
		Tool: finding.Salt, Kind: finding.MinionKey, ID: "web1", Fingerprint: fingerprintA,
		Source: "/etc/salt/pki/minion/minion.pub",
	}}
	if diff := cmp.Diff(want, diagnosis.Evidence); diff != "" {
		t.Errorf("evidence (-want +got):\n%s", diff)
	}
	if len(findings) != 1 || findings[0].Check != "pki.salt" || findings[0].Remedy.Needs != finding.NeedsDecision {
		t.Errorf("found %+v", findings)
	}
	sent, received := Report{Schema: finding.Schema, Findings: findings, Result: diagnosis}, Report{}
	encoded, err := json.Marshal(sent)
	machinetest.Must(t, errors.Join(err, json.Unmarshal(encoded, &received)))
	if diff := cmp.Diff(sent, received, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the report (-sent +received):\n%s", diff)
	}
}

func TestACheckThatFailsNeverPasses(t *testing.T) {
	for want, err := range map[Status]error{
		Passed: nil, Unknown: errors.New("it broke"), NotApplicable: finding.NotApplicable("there is nothing here"),
	} {
		var all gathered
		run := &checkRun{Check: Check{Name: "test"}, isChosen: true, err: err}
		all.add(run)
		if got := run.status(all.Findings); got != want {
			t.Errorf("%v gives %s, want %s", err, got, want)
		}
	}
}
