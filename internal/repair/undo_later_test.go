package repair

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const keyPath, firstKey, laterKey = "/d/key", "the first key", "the later key"

func protect(t *testing.T, m *machine.Machine, to machine.Protection) {
	t.Helper()
	info, err := m.Stat(keyPath)
	machinetest.Must(t, err)
	if err = m.Protect(keyPath, info.ID, to); to.ACL != nil && err != nil {
		t.Skip(err)
	}
	machinetest.Must(t, err)
}

// closedKey is a machine on which run 1 has made a key root's alone. /d/next is a key that is older than the run.
func closedKey(t *testing.T, from machine.Protection) *machine.Machine {
	m := machinetest.Linux(t, files{keyPath[1:]: firstKey, "d/next": laterKey})
	protect(t, m, from)
	machinetest.Must(t, os.Chmod(m.CallerPath("/d/next"), 0o600))
	record(t, m, func(p *plan.Plan) error {
		trail, err := m.Trace(keyPath)
		p.SetPermissions(trail.Place, from, machine.Protection{Mode: 0o600}, plan.Change{Path: keyPath})
		return err
	})
	return m
}

// dropDigests makes run 1 what earlier releases wrote, and lets the file system's clock move on.
func dropDigests(t *testing.T, m *machine.Machine) {
	path := m.CallerPath(journal.Dir(m) + "/1/steps-1.json")
	steps, err := os.ReadFile(path)
	steps = regexp.MustCompile(`,"protects":"\w+"`).ReplaceAll(steps, nil)
	machinetest.Must(t, cmp.Or(err, os.WriteFile(path, steps, 0)))
	time.Sleep(20 * time.Millisecond)
}

func TestUndoOpensNoKeyThatWasReplacedSince(t *testing.T) {
	machinetest.NeedRoot(t)
	openings := map[string]machine.Protection{
		"mode":  {Mode: 0o644},
		"owner": {Owner: machine.Owner{UID: 700}, Mode: 0o600},
		"group": {Owner: machine.Owner{GID: 700}, Mode: 0o640},
		"ACL": {Mode: 0o640, ACL: machine.ACL{
			{Tag: machine.ACLOwner, Rights: 6}, {Tag: machine.ACLUser, ID: 701, Rights: 4},
			{Tag: machine.ACLOwningGroup}, {Tag: machine.ACLMask, Rights: 4}, {Tag: machine.ACLOther},
		}},
	}
	replacements := map[string]func(m *machine.Machine) error{
		"in place": func(m *machine.Machine) error { return os.WriteFile(m.CallerPath(keyPath), []byte(laterKey), 0) },
		"by rename": func(m *machine.Machine) error {
			return os.Rename(m.CallerPath("/d/next"), m.CallerPath(keyPath))
		},
	}
	journals := map[string]func(*testing.T, *machine.Machine){
		"with digests": func(*testing.T, *machine.Machine) {}, "without digests": dropDigests,
	}
	for opening, from := range openings {
		for format, rewrite := range journals {
			t.Run(opening+", "+format+", not replaced", func(t *testing.T) {
				m := closedKey(t, from)
				rewrite(t, m)
				if strings.Contains(content(t, m, "var/lib/nodetrust/journal/1/steps-1.json"), firstKey) {
					t.Error("the journal holds the key")
				}
				mustUndo(t, m, UndoOptions{})
				if got := tree(t, m)[keyPath]; got.Mode != from.Mode || *got.Owner != from.Owner ||
					!slices.Equal(got.ACL, from.ACL) {
					t.Errorf("undo leaves %+v", got)
				}
			})
			for how, replace := range replacements {
				t.Run(opening+", "+format+", "+how, func(t *testing.T) {
					m := closedKey(t, from)
					rewrite(t, m)
					machinetest.Must(t, replace(m))
					before := tree(t, m)
					refused := errorsIn(mustUndo(t, m, UndoOptions{}).Findings)
					if !slices.Equal(refused, []string{"change.refused /d/key decision"}) {
						t.Errorf("found %v", refused)
					}
					if forced := mustUndo(t, m, UndoOptions{Force: true}).Findings; forced.Proves(finding.Error) {
						t.Errorf("--force finds %v", forced)
					}
					wantTree(t, m, before)
				})
			}
		}
	}
}

func TestUndoGivesARewrittenFileBackToRoot(t *testing.T) {
	machinetest.NeedRoot(t)
	m := machinetest.Linux(t, files{keyPath[1:]: firstKey})
	protect(t, m, machine.Protection{Mode: 0o600})
	record(t, m, func(p *plan.Plan) error {
		return p.SetOwnerAndMode(plan.Change{Path: keyPath}, machine.Owner{UID: 700, GID: 700}, 0o600)
	})
	machinetest.Must(t, os.WriteFile(m.CallerPath(keyPath), []byte(laterKey), 0))
	mustUndo(t, m, UndoOptions{})
	if owner := *tree(t, m)[keyPath].Owner; owner != (machine.Owner{}) {
		t.Errorf("the owner is %v", owner)
	}
}

func TestUndoOpensAFileOnlyOnceItsOldBytesAreBack(t *testing.T) {
	machinetest.NeedUnix(t)
	m := machinetest.Linux(t, files{keyPath[1:]: firstKey})
	record(t, m, func(p *plan.Plan) error {
		return p.Write(keyPath, machine.Content{Data: []byte(laterKey), Secret: true}, "")
	})
	changes := mustUndo(t, m, UndoOptions{}).Changes
	want := []plan.Change{{Action: plan.Restore, Path: keyPath}, {Action: plan.RestoreAccess, Path: keyPath}}
	if !slices.Equal(changes[:2], want) || tree(t, m)[keyPath].Mode != 0o644 {
		t.Errorf("undo makes %v", changes)
	}
}

func TestWhatTheMasterFilesIsNoObstacleToUndo(t *testing.T) {
	const accepted, denied = masterDir + "minions/web1", masterDir + "minions_denied/web1"
	evicted, intruder := key(t, "a-lf.pub"), key(t, "b-lf.pub")
	for _, filed := range []string{evicted, key(t, "c-rsa4096.pub")} {
		m := machinetest.Linux(t, master(files{"minions/web1": evicted, "minions_denied/web1": intruder}))
		repairSalt(t, m, fingerprintOf(t, intruder))
		machinetest.Write(t, machinetest.Root(m), files{denied: filed})
		if os.Geteuid() == 0 {
			machinetest.Must(t, os.Chown(m.CallerPath("/"+accepted), 0, 700))
		}

		advice := mustUndo(t, m, UndoOptions{}).Findings
		disk := machinetest.Snapshot(t, machinetest.Root(m))
		if disk[accepted] != evicted || disk[denied] != intruder ||
			!slices.Contains(slices.Collect(maps.Values(disk)), filed) {
			t.Errorf("undo leaves %v", disk)
		}
		if len(advice) != 1 || advice[0].Fix != "on web1: systemctl restart salt-minion" {
			t.Errorf("undo says %+v", advice)
		}
	}
}

func TestAKeyThatWasAcceptedSinceIsAnObstacleToUndo(t *testing.T) {
	m := machinetest.Linux(t,
		master(files{"minions/web1": key(t, "a-lf.pub"), "minions_denied/web1": key(t, "b-lf.pub")}))
	repairSalt(t, m, fingerprintOf(t, key(t, "b-lf.pub")))
	machinetest.Write(t, machinetest.Root(m), files{masterDir + "minions/web1": key(t, "c-rsa4096.pub")})
	before := tree(t, m)
	if !mustUndo(t, m, UndoOptions{}).Findings.Proves(finding.Error) {
		t.Error("undo does not refuse")
	}
	wantTree(t, m, before)
}
