package access_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/accesscases"
)

// runsOn is where a job from root runs below a syndic. The salt command takes its nodegroups from top.
func runsOn(t *testing.T, top *machine.Machine, inventory *access.Inventory, target access.Target) []string {
	t.Helper()
	answer, _, err := access.Check(top, access.Options{},
		access.Request{User: "root", Function: "test.ping", Target: target, Syndics: []*access.Inventory{inventory}})
	machinetest.Must(t, err)
	return answer.Syndics[0].Minions
}

func TestVersion1StillOpensHoweverItWasSaved(t *testing.T) {
	sample := machinetest.ReadFixture(t, "stored/access-export-v1.json")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String(strings.ReplaceAll(sample, "\n", "\r\n"))
	machinetest.Must(t, err)
	// The salt command leaves a nodegroup inside such an item for the syndic to look up.
	top := master(t, "order_masters: True\nnodegroups: {there: ['nobody* or N@ubuntu']}", nil)
	for _, saved := range []string{sample, "\ufeff" + sample, utf16,
		`{"schema": 1, "command": "access export", "ok": true, "result": ` + sample + "}"} {
		inventory, err := access.ReadInventory("sample", strings.NewReader(saved))
		machinetest.Must(t, err)
		const every = "G@serial:b'raw' and G@built:2022-09-02?10:30:00 and G@ports:5432:pg and G@load:2.0 and " +
			"G@limit:inf and I@role:db"
		same(t, "minions", []string{"ce1", "ub1", "ub2"}, runsOn(t, top, inventory, compound(every+" or N@there")))
	}
}

func TestAnExportMatchesAsTheMasterItself(t *testing.T) {
	inventory := exported(t, tree(t, "fleet"), "3006.0", true)
	for _, r := range accesscases.Targets(t) {
		if r.Tree == "fleet" && r.Delimiter == "" {
			same(t, strings.Join(r.Expression, " "), r.Reached(), runsOn(t, tree(t, "fleet"), inventory, targetOf(r)))
		}
	}
}

func TestThePillarIsExportedOnlyOnRequest(t *testing.T) {
	for _, withPillar := range []bool{false, true} {
		data, err := json.Marshal(exported(t, master(t, "", nil), "", withPillar))
		machinetest.Must(t, err)
		same(t, "holds the pillar", withPillar, strings.Contains(string(data), secret))
	}
}

func TestAnExportHasTheSyndicsMinionID(t *testing.T) {
	data, err := json.Marshal(exported(t,
		master(t, "id: own\nsyndic_master: 127.0.0.1", files{"etc/salt/minion_id": "s1\n"}), "", false))
	says(t, `"id":"s1"`, string(data), err)
}

const smallExport = `{"format": "nodetrust-access-export", "version": 1, "id": "s1", "salt_version": "3006.0",
	"minions": [{"id": "a", "grains_state": "cached", "grains": {"k": [1]},
		"pillar_state": "cached", "pillar": {"p": "hunter2"}}]}`

func TestBadExportsAreRefused(t *testing.T) {
	changed := func(from, to string) string { return strings.Replace(smallExport, from, to, 1) }
	for data, want := range map[string]string{
		changed(`"version": 1, "id": "s1"`, `"version": 2, "id": {}`): "version 2 of the format",
		"":                               "not JSON",
		smallExport[:len(smallExport)-9]: "cut short",
		`["` + secret + `"]`:             "wrong type",
		`{"result": {"minions": []}}`:    "does not have the format",
		changed(`"minions"`, `"other"`):  "its id or its list of minions is missing",
		changed("3006.0", "new"):         "not a Salt version",
		changed(`"cached"`, `"stale"`):   "grains_state",
		changed(`"id": "a"`, `"id": ""`): "empty or appears twice",
		changed("[1]", strings.Repeat("[", 200)+strings.Repeat("]", 200)): "nesting",
		`{"result": {}, "error": {"message": "no master"}}`:               "failed: no master",
	} {
		_, err := access.ReadInventory("s.json", strings.NewReader(data))
		if !finding.IsInvalid(err) || !strings.HasPrefix(err.Error(), "s.json") {
			t.Errorf("%.60q gives %v", data, err)
		}
		says(t, want, err)
	}
}

func FuzzParseInventory(f *testing.F) {
	f.Add([]byte(smallExport))
	f.Add([]byte(`{"result": ` + strings.Replace(smallExport, "[1]", `{"$pairs": [1, {"$float": "nan"}]}`, 1) + "}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		inventory, err := access.ReadInventory("f", bytes.NewReader(data))
		if err == nil {
			runsOn(t, tree(t, "mom"), inventory, compound("G@*:1 or I@p:h* or S@::/0"))
		} else if !finding.IsInvalid(err) {
			t.Fatalf("%v is not marked as invalid input", err)
		}
	})
}
