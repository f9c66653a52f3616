package repair

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// record carries out plans as one run.
func record(t testing.TB, m *machine.Machine, builders ...plan.Builder) {
	t.Helper()
	writer := journal.Open(m, "repair", journal.Always)
	for _, build := range builders {
		_, err := plan.Run(m, plan.Mode{Journal: writer}, func(p *plan.Plan) error {
			p.Lock(m.Abs(m.Separator()))
			return build(p)
		})
		machinetest.Must(t, err)
	}
	machinetest.Must(t, writer.Close())
}

func writing(path, text string) plan.Builder {
	return func(p *plan.Plan) error { return p.Write(path, machine.Content{Data: []byte(text)}, "") }
}

func TestUndoAfterRepairGivesBackTheSameTree(t *testing.T) {
	texts := []string{"a-lf.pub", "a-crlf.pub", "a-utf8-bom.pub", "a-utf16le.pub", "b-lf.pub", "empty.pub"}
	privates := []string{"a-private-pkcs1.pem", "a-private-pkcs1-utf8-bom.pem", "b-private-pkcs1.pem"}
	places := map[string][]string{
		minionDir + "minion.pem": privates, minionDir + "minion.pub": texts, minionDir + "minion_master.pub": texts,
		"var/lib/salt/pki/minion/minion.pem": privates, masterDir + "minions/web1": texts,
		masterDir + "minions_denied/web1": texts, masterDir + "minions_pre/web1": texts,
	}
	repaired := 0
	rapid.Check(t, func(r *rapid.T) {
		disk := files{"etc/salt/minion": "id: web1", "etc/salt/master": ""}
		for _, path := range slices.Sorted(maps.Keys(places)) {
			if name := rapid.SampledFrom(append([]string{""}, places[path]...)).Draw(r, path); name != "" {
				disk[path] = key(t, name)
			}
		}
		m := machinetest.Linux(t, disk)
		proof := fingerprintOf(t, key(t, rapid.SampledFrom([]string{"a-lf.pub", "b-lf.pub"}).Draw(r, "proof")))
		before := tree(t, m)
		planned := mustRun(t, m, Options{Options: saltOptions(proof), DryRun: true})
		if wantTree(t, m, before); m.Exists(journal.Dir(m)) {
			r.Fatal("--check wrote a journal")
		}
		first := repairSalt(t, m, proof)
		if (len(planned.Changes) == 0) != (first.Run == "") {
			r.Fatalf("--check said %v, and repair made %v", planned.Changes, first.Changes)
		}
		if second := repairSalt(t, m, proof); second.Run != "" || len(second.Changes) > 0 {
			r.Fatalf("a second repair made %v", second.Changes)
		}
		for name, text := range machinetest.Snapshot(t, machinetest.Root(m)) {
			if strings.HasPrefix(name, "var/lib/nodetrust") && strings.Contains(text, "MII") {
				r.Fatalf("%s holds a key", name)
			}
		}
		repaired += len(first.Repaired)
		mustUndo(t, m, UndoOptions{})
		wantTree(t, m, before)
	})
	if repaired == 0 {
		t.Error("no disk had anything to repair")
	}
}

func TestAnyStepsOnFilesAreTakenBack(t *testing.T) {
	machinetest.NeedRoot(t)
	paths := []string{"/d/one", "/d/two", "/d/new/three", "/d/\xff", "/d/link"}
	owners := rapid.SampledFrom([]machine.Owner{{}, {UID: 700, GID: 700}, {GID: 52}})
	modes := rapid.SampledFrom([]machine.Mode{0o400, 0o640, 0o644, 0o755, 0o2750})
	rapid.Check(t, func(r *rapid.T) {
		m := machinetest.Linux(t, files{"d/one": "1", "d/two": "", "d/link": "-> one"})
		machinetest.Must(t, m.SetOwnerAndMode("/d/one", owners.Draw(r, "owner"), modes.Draw(r, "mode")))
		if os.WriteFile(m.CallerPath("/d/\xff"), nil, 0o600) != nil {
			r.Skip("this file system takes only UTF-8 names")
		}
		giveACL(t, m, "/d/two")
		before := tree(t, m)
		var builders []plan.Builder
		for i := range rapid.IntRange(1, 6).Draw(r, "plans") {
			path, owner, mode := rapid.SampledFrom(paths).
				Draw(r, "path"), owners.Draw(r, "owner"), modes.Draw(r, "mode")
			remove := func(p *plan.Plan) error { return p.Remove(path, "") }
			chown := func(p *plan.Plan) error {
				if !m.Exists(path) {
					return nil
				}
				return p.SetOwnerAndMode(plan.Change{Path: path}, owner, mode)
			}
			secret := func(p *plan.Plan) error {
				return p.Write(path, machine.Content{Data: fmt.Append(nil, "secret", i), Secret: true}, "")
			}
			all := []plan.Builder{chown, remove, secret, writing(path, fmt.Sprint(i))}
			if path == "/d/\xff" {
				all = all[:1]
			}
			builders = append(builders, all[rapid.IntRange(0, len(all)-1).Draw(r, "step")])
		}
		record(t, m, builders...)
		if found := mustUndo(t, m, UndoOptions{}).Findings; len(found) > 0 {
			r.Fatal(found)
		}
		wantTree(t, m, before)
	})
}

// giveACL lets one more user read a file, where the file system has ACLs.
func giveACL(t *testing.T, m *machine.Machine, path string) {
	info, err := m.Stat(path)
	machinetest.Must(t, err)
	acl := machine.ACL{
		{Tag: machine.ACLOwner, Rights: 6}, {Tag: machine.ACLUser, ID: 701, Rights: 4}, {Tag: machine.ACLOwningGroup},
		{Tag: machine.ACLMask, Rights: 4}, {Tag: machine.ACLOther},
	}
	if err := m.Protect(path, info.ID, machine.Protection{Mode: 0o640, ACL: acl}); !errors.Is(err, machine.ErrNoACLs) {
		machinetest.Must(t, err)
	}
}

func TestRegistryValuesAndVaultEntriesAreTakenBack(t *testing.T) {
	const conjur = `Software\CyberArk\Conjur`
	m := machinetest.Windows(t, nil)
	old := []machine.Credential{
		{Target: "Conjur:443", User: "host/a", Blob: []byte("first secret")},
		{Target: "other", NullUser: true, Blob: []byte("second secret")},
	}
	values := []machine.RegistryValue{{Name: "ApplianceUrl", Text: "https://old"},
		{Name: "Version", Text: "4", IsDWORD: true}}
	for i := range old {
		machinetest.Must(t, cmp.Or(m.Vault.Write(old[i]), m.Registry.Set(conjur, values[i])))
	}
	record(t, m, func(p *plan.Plan) error {
		return cmp.Or(
			p.DeleteCredential("Conjur:443", ""),
			p.WriteCredential(plan.Create, machine.Credential{Target: "conjur:443", User: "host/a", Blob: old[0].Blob},
				""),
			p.WriteCredential(plan.Replace,
				machine.Credential{Target: "other", User: "b", Blob: []byte("third secret")}, ""),
			p.SetRegistryValue(conjur, machine.RegistryValue{Name: "applianceurl", Text: "https://new"}),
			p.SetRegistryValue(conjur, machine.RegistryValue{Name: "Account", Text: "acme"}),
			p.DeleteRegistryValue(conjur, "Version"))
	})
	for name, text := range machinetest.Snapshot(t, machinetest.Root(m)) {
		if strings.Contains(text, " secret") {
			t.Errorf("%s holds a secret", name)
		}
	}

	another := *m
	another.Caller = func() (machine.Account, error) { return machine.Account{Name: `WEB1\alice`}, nil }
	if _, err := Undo(&another, UndoOptions{}); err == nil || !strings.Contains(err.Error(), "cannot open") {
		t.Errorf("another account's undo: %v", err)
	}

	mustUndo(t, m, UndoOptions{})
	vault, _ := m.Vault.List()
	slices.SortFunc(vault, func(a, b machine.Credential) int { return cmp.Compare(a.Target, b.Target) })
	registry, _ := m.Registry.Values(conjur)
	slices.SortFunc(registry, func(a, b machine.RegistryValue) int { return cmp.Compare(a.Name, b.Name) })
	if !reflect.DeepEqual(vault, old) || !slices.Equal(registry, values) {
		t.Errorf("the vault is %+v, and the registry %+v", vault, registry)
	}
}

func TestUndoChangesNothingUnlessItCanTakeAllBack(t *testing.T) {
	machinetest.NeedUnix(t)
	const backup = "d/nodetrust-backup/one.6b86b273ff34.bak"
	for name, c := range map[string]struct {
		disturb func(m *machine.Machine) error
		// forced is what the file holds after --force.
		forced string
	}{
		"new bytes": {
			func(m *machine.Machine) error { return os.WriteFile(m.CallerPath("/d/one"), []byte("x"), 0) }, "1",
		},
		"a new mode": {func(m *machine.Machine) error { return os.Chmod(m.CallerPath("/d/one"), 0o600) }, "1"},
		"removed":    {func(m *machine.Machine) error { return m.Remove("/d/one") }, "1"},
		"a link in its place": {
			func(m *machine.Machine) error { return cmp.Or(m.Remove("/d/one"), m.MakeLink("/d/one", "two")) }, "-> two",
		},
		"no backup": {func(m *machine.Machine) error { return m.Remove("/" + backup) }, "one"},
		"an altered backup": {
			func(m *machine.Machine) error { return m.WriteFile("/"+backup, machine.Content{}) }, "one",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, files{"d/one": "1", "d/two": "2"})
			record(t, m, writing("/d/one", "one"), writing("/d/two", "two"))
			machinetest.Must(t, c.disturb(m))
			before, later := tree(t, m), content(t, m, "d/one")

			refused := errorsIn(mustUndo(t, m, UndoOptions{}).Findings)
			if !slices.Equal(refused, []string{"change.refused /d/one decision"}) {
				t.Errorf("found %v", refused)
			}
			wantTree(t, m, before)

			mustUndo(t, m, UndoOptions{Force: true})
			disk := machinetest.Snapshot(t, machinetest.Root(m))
			if disk["d/one"] != c.forced || disk["d/two"] != "2" {
				t.Errorf("--force leaves %v", disk)
			}
			if later == "x" && !slices.Contains(slices.Collect(maps.Values(disk)), later) {
				t.Errorf("--force lost the later change: %v", disk)
			}
		})
	}
}

func TestRunsAreTakenBackLastFirst(t *testing.T) {
	m := machinetest.Linux(t, files{"d/one": "0"})
	before := tree(t, m)
	for i := range 11 {
		record(t, m, writing("/d/one", fmt.Sprint(i+1)))
	}
	if found := mustUndo(t, m, UndoOptions{Run: "9"}).Findings; !found.Proves(finding.Error) {
		t.Error("run 9 was taken back from under run 10")
	}
	if _, err := Undo(m, UndoOptions{Run: "../1"}); !finding.IsInvalid(err) {
		t.Errorf("a run that does not exist: %v", err)
	}
	for i := 11; i > 0; i-- {
		if run := mustUndo(t, m, UndoOptions{}).Run; string(run) != fmt.Sprint(i) {
			t.Fatalf("took back run %q, want %d", run, i)
		}
	}
	if run := mustUndo(t, m, UndoOptions{}).Run; run != "" {
		t.Errorf("took back run %s twice", run)
	}
	wantTree(t, m, before)
}

func TestABadJournalIsNeverObeyed(t *testing.T) {
	machinetest.NeedRoot(t)
	edit := func(from, to string) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			return cmp.Or(err, os.WriteFile(path, []byte(strings.Replace(string(data), from, to, 1)), 0))
		}
	}
	cut := func(path string) error { return os.Truncate(path, 40) }
	open := func(path string) error { return os.Chmod(path, 0o772) }
	give := func(path string) error { return os.Chown(path, 700, 0) }
	const damaged, foreign = "the journal is damaged", "could have written"
	for _, c := range []struct {
		file string
		harm func(path string) error
		says string
	}{
		{"1/run.json", edit(`"version":2`, `"version":3,"parts":{}`), "a newer nodetrust"},
		{"1/run.json", edit(`"done"`, `"gone"`), damaged},
		{"1/run.json", cut, damaged},
		{"1/steps-1.json", cut, damaged},
		{"1/steps-1.json", os.Remove, damaged},
		{"1/steps-1.json", edit(`"kind":"file"`, `"kind":"fyle"`), damaged},
		{"1/steps-1.json", edit(`"digest"`, `"digezt"`), damaged},
		{"1/steps-1.json", open, foreign}, {"1/steps-1.json", give, foreign},
		{"1/run.json", give, foreign}, {"1", open, foreign}, {".", give, foreign}, {"..", open, foreign},
	} {
		m := machinetest.Linux(t, master(files{"minions/web1": key(t, "a-utf16le.pub")}))
		repairSalt(t, m, inquiry.Inquiry{})
		machinetest.Must(t, c.harm(m.CallerPath(m.Join(journal.Dir(m), c.file))))
		before := tree(t, m)
		if _, err := Undo(m, UndoOptions{Force: true}); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %v, want %q", c.file, err, c.says)
		}
		if found, err := History(m, func(journal.Record) {}); err == nil && len(found.With(finding.Incomplete)) == 0 {
			t.Errorf("%s: history sees nothing wrong", c.file)
		}
		wantTree(t, m, before)
	}
}
