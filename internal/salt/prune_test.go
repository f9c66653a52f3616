package salt_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt"
)

const (
	storeDir = "etc/salt/pki/master/"
	cacheDir = "var/cache/salt/master/"
)

// agedMaster makes a master's disk from the age in days of each file. Each holds a key.
func agedMaster(t *testing.T, settings string, ages map[string]int) *machine.Machine {
	t.Helper()
	disk := machinetest.Files{"etc/salt/master": settings}
	for path := range ages {
		disk[path] = machinetest.ReadFixture(t, "keys/a-lf.pub")
	}
	m := machinetest.Linux(t, disk)
	for path, age := range ages {
		written := time.Now().AddDate(0, 0, -age)
		path = strings.TrimSuffix(path, "/return.p") // A result is dated by its directory.
		machinetest.Must(t, os.Chtimes(m.CallerPath("/"+path), written, written))
	}
	return m
}

func prune(t *testing.T, m *machine.Machine) (fates []string, done keydir.Repair, err error) {
	t.Helper()
	want := salt.Pruning{UnseenFor: salt.DefaultUnseenFor}
	suspects, done, err := salt.Prune(t.Context(), m, keydir.Scope{}, want, keydir.Mode{})
	for _, s := range suspects {
		fates = append(fates, strings.TrimSpace(fmt.Sprintf("%s %s %s", s.ID, s.Fate, s.Source)))
	}
	return fates, done, err
}

func TestAMinionIsPrunedByItsLatestSignOfLife(t *testing.T) {
	gone := map[string]int{
		storeDir + "minions/dead": 400, storeDir + "minions_denied/dead": 300,
		cacheDir + "minions/dead/data.p": 200, cacheDir + "minions/dead/mine.p": 100,
		storeDir + "minions/dead8": 400, cacheDir + "grains/dead8.p": 200, cacheDir + "pillar/dead8:base.p": 200,
		cacheDir + "sessions/dead8": 91,
	}
	kept := map[string]int{
		cacheDir + "sessions/session": 89, cacheDir + "jobs/ab/cd/returned/return.p": 0, cacheDir + "mine/mined.p": 1,
		storeDir + "minions_denied/denied": 1, cacheDir + "syndics/syndic": 300, storeDir + "minions/preseeded": 400,
		storeDir + "minions_rejected/dead8": 400, cacheDir + "grains/stranger.p": 400,
	}
	for _, id := range []string{"session", "returned", "mined", "denied", "syndic", "rebuilt"} {
		kept[storeDir+"minions/"+id], kept[cacheDir+"grains/"+id+".p"] = 400, 300
	}
	kept[storeDir+"minions/rebuilt"] = 2
	all := maps.Clone(gone)
	maps.Copy(all, kept)
	m := agedMaster(t, "", all)

	var report keydir.Report
	machinetest.Must(t, salt.Audit(m, keydir.AuditOptions{List: true}, inquiry.Inquiry{}, &report))
	if warnings := report.Findings.With(finding.SaltDeadMinions); len(warnings) != 1 ||
		!strings.Contains(warnings[0].Message, "2 accepted minions") {
		t.Errorf("the audit finds %v", warnings)
	}
	if !slices.ContainsFunc(report.Evidence, func(e finding.Evidence) bool {
		return e.ID == "session" && time.Since(e.LastSeen).Round(24*time.Hour) == 89*24*time.Hour
	}) {
		t.Errorf("the evidence has no date: %v", report.Evidence)
	}

	fates, _, err := prune(t, m)
	want := []string{
		"dead pruned cached mine", "dead8 pruned cached session key", "preseeded no-evidence",
		"rebuilt new-key cached grains", "syndic syndic cached grains",
	}
	if diff := cmp.Diff(want, fates); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	for path := range all {
		if _, isKept := kept[path]; m.Exists("/"+path) != isKept {
			t.Errorf("%s should be there: %v", path, isKept)
		}
	}
	if _, again, err := prune(t, m); len(again.Changes) > 0 || err != nil {
		t.Errorf("a second run made %v, %v", again.Changes, err)
	}
}

func TestNoMinionIsPrunedOnRecordsThatCannotTell(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		ages     [2]int
		says     string
	}{
		"young records":    {"", [2]int{3, 1}, "go back only to"},
		"nobody was seen":  {"", [2]int{200, 100}, "not one minion"},
		"no cache":         {"minion_data_cache: False", [2]int{200, 1}, "minion_data_cache is off"},
		"another driver":   {"cache: redis", [2]int{200, 1}, "redis"},
		"one of a cluster": {"cluster_id: a\ncluster_pki_dir: /" + storeDir, [2]int{200, 1}, "cluster"},
	} {
		m := agedMaster(t, c.settings, map[string]int{
			storeDir + "minions/a": 400, storeDir + "minions/b": 400, storeDir + "minions/c": 400,
			cacheDir + "grains/a.p": c.ages[0], cacheDir + "grains/b.p": c.ages[1],
		})
		if _, done, err := prune(t, m); len(done.Changes) > 0 ||
			!strings.Contains(fmt.Sprint(done.Findings, err), c.says) {
			t.Errorf("%s: %v, %v", name, done, err)
		}
	}
}

func TestAPruneKeepsTheCacheThatSaltKeyWouldKeep(t *testing.T) {
	m := agedMaster(t, "preserve_minion_cache: True", map[string]int{
		storeDir + "minions/a": 400, cacheDir + "grains/a.p": 200,
	})
	_, _, err := prune(t, m)
	if err != nil || m.Exists("/"+storeDir+"minions/a") || !m.Exists("/"+cacheDir+"grains/a.p") {
		t.Errorf("%v: the disk has %v", err, machinetest.Snapshot(t, machinetest.Root(m)))
	}
}

func TestAPruneKeepsAKeyThatAnotherIsALinkTo(t *testing.T) {
	machinetest.NeedUnix(t)
	m := agedMaster(t, "", map[string]int{storeDir + "minions/old": 400, cacheDir + "grains/old.p": 200})
	machinetest.Must(t, m.MakeLink("/"+storeDir+"minions/new", "old"))
	fates, done, err := prune(t, m)
	if err != nil || len(done.Changes) > 0 || !strings.Contains(fmt.Sprint(fates), "old linked") {
		t.Errorf("%v, %v, %v", fates, done, err)
	}
}
