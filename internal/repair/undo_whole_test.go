package repair

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func removing(path string) plan.Builder {
	return func(p *plan.Plan) error { return p.Remove(path, "") }
}

func TestWhatAServiceChangesByItselfIsNoObstacle(t *testing.T) {
	machinetest.NeedRoot(t)
	const pki, ssl = "/etc/salt/pki/minion", "/etc/puppetlabs/puppet/ssl"
	type change func(path string) error
	chown := func(uid, gid int) change { return func(path string) error { return os.Chown(path, uid, gid) } }
	chmod := func(mode os.FileMode) change { return func(path string) error { return os.Chmod(path, mode) } }
	both := func(a, b change) change { return func(path string) error { return cmp.Or(a(path), b(path)) } }
	write := func(path string) error { return os.WriteFile(path, []byte("later"), 0o644) }
	rewriting := func(path string) plan.Builder { return writing(path, "new") }
	giving := func(path string) plan.Builder {
		return func(p *plan.Plan) error {
			return p.SetOwnerAndMode(plan.Change{Path: path}, machine.Owner{UID: 700}, 0o755)
		}
	}
	for name, c := range map[string]struct {
		path      string
		run       func(path string) plan.Builder
		later     change
		isRefused bool
	}{
		"Salt sets its group":       {pki + "/minion.pem", giving, chown(700, 701), false},
		"Salt takes a new file":     {"/etc/salt/minion.d/a.conf", rewriting, chown(700, 701), false},
		"Salt takes its cache":      {"/var/cache/salt/minion", giving, chown(700, 701), false},
		"Salt caches a master":      {pki + "/minion_master.pub", removing, write, false},
		"someone takes a CRL":       {ssl + "/crl.pem", giving, chmod(0o644), true},
		"Puppet takes its ssldir":   {ssl, giving, both(chown(0, 0), chmod(0o771)), false},
		"Puppet fetches a CRL":      {ssl + "/crl.pem", rewriting, write, false},
		"someone sets a group":      {pki + "/minion.pem", giving, chown(700, 5), true},
		"someone opens a key":       {pki + "/minion.pem", rewriting, chmod(0o666), true},
		"someone replaces a key":    {pki + "/minion.pem", rewriting, write, true},
		"someone gives Salt a file": {"/etc/passwd", giving, chown(700, 701), true},
		"Salt closes its keys":      {pki, giving, both(chown(700, 701), chmod(0o700)), false},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, files{
				"etc/passwd": "salt:x:700:701::/:/bin/false\n", "etc/salt/minion": "user: salt\nid: web1",
				"etc/salt/minion.d/": "", "var/cache/salt/minion/": "", pki + "/minion.pem": "key",
				pki + "/minion_master.pub": "master", "etc/puppetlabs/puppet/puppet.conf": "", ssl + "/crl.pem": "crl",
			})
			want := tree(t, m)
			record(t, m, c.run(c.path))
			machinetest.Must(t, c.later(m.CallerPath(c.path)))
			if c.isRefused {
				want = tree(t, m)
			}
			wasWritten := content(t, m, c.path[1:]) == "later"
			if found := mustUndo(t, m, UndoOptions{}).Findings; found.Proves(finding.Error) != c.isRefused {
				t.Fatalf("undo finds %v", found)
			}
			if !wasWritten || c.isRefused {
				wantTree(t, m, want)
			} else if disk := machinetest.Snapshot(t, machinetest.Root(m)); !want[c.path].Matches(tree(t, m)[c.path]) ||
				!slices.Contains(slices.Collect(maps.Values(disk)), "later") {
				t.Errorf("undo leaves %v", disk)
			}
		})
	}
}

func TestALaterRunIsNotTakenForAService(t *testing.T) {
	const cached = "/" + minionDir + "minion_master.pub"
	m := machinetest.Linux(t, with(minion(t, "web1", "a"), files{cached: "old"}))
	record(t, m, removing(cached))
	record(t, m, writing(cached, "new"))
	if !mustUndo(t, m, UndoOptions{Run: "1"}).Findings.Proves(finding.Error) {
		t.Error("run 1 was taken back from under run 2")
	}
}

func TestAnyFileNameIsTakenBack(t *testing.T) {
	machinetest.NeedUnix(t)
	for _, name := range []string{
		"d/" + strings.Repeat("€", 85), "d/" + strings.Repeat("n", 255), "d/caf\xe9", "\xff/a",
	} {
		m := machinetest.Linux(t, files{"d/": ""})
		if os.MkdirAll(m.CallerPath(m.Dir("/"+name)), 0o755) != nil ||
			os.WriteFile(m.CallerPath("/"+name), nil, 0o644) != nil {
			continue // this file system takes only UTF-8 names
		}
		machinetest.Write(t, machinetest.Root(m), files{name: "old", "link": "-> " + name})
		before := tree(t, m)
		for _, build := range []plan.Builder{writing("/"+name, "new"), removing("/" + name), removing("/link")} {
			record(t, m, build)
			mustUndo(t, m, UndoOptions{})
			wantTree(t, m, before)
		}

		record(t, m, writing("/"+name, "new"))
		path := m.CallerPath(journal.Dir(m) + "/4/steps-1.json")
		steps, err := os.ReadFile(path)
		asInVersion1 := regexp.MustCompile(`"backup":\{.*?\}`).ReplaceAll(steps, []byte(`"backup":"/d/\ufffd"`))
		machinetest.Must(t, cmp.Or(err, os.WriteFile(path, asInVersion1, 0)))
		mustUndo(t, m, UndoOptions{})
		wantTree(t, m, before)
	}
}

func TestAForcedUndoWithoutABackupCanBeTriedAgain(t *testing.T) {
	const backup = "/d/nodetrust-backup/one.6b86b273ff34.bak"
	m := machinetest.Linux(t, files{"d/one": "1", "d/two": "2"})
	before := tree(t, m)
	record(t, m, writing("/d/one", "one"), writing("/d/two", "two"))
	aside := t.TempDir() + "/aside"
	machinetest.Must(t, os.Rename(m.CallerPath(backup), aside))

	forced := mustUndo(t, m, UndoOptions{Force: true})
	if run, _ := journal.Read(m, "1"); run.Status != journal.PartlyUndone || !forced.Findings.Proves(finding.Error) ||
		content(t, m, "d/two") != "2" {
		t.Fatalf("the run is %s, and undo says %v", run.Status, forced.Findings)
	}
	machinetest.Must(t, os.Rename(aside, m.CallerPath(backup)))
	mustUndo(t, m, UndoOptions{})
	wantTree(t, m, before)
}

func TestAFileRejoinsItsHardLinks(t *testing.T) {
	machinetest.NeedUnix(t)
	for _, builders := range [][]plan.Builder{
		{writing("/d/one", "new")}, {removing("/d/one")}, {writing("/d/one", "new"), writing("/e/other", "newer")},
	} {
		m := machinetest.Linux(t, files{"d/one": "old", "e/": ""})
		machinetest.Must(t, os.Link(m.CallerPath("/d/one"), m.CallerPath("/e/other")))
		before := tree(t, m)
		record(t, m, builders...)
		if content(t, m, "e/other") == "new" {
			t.Error("the write reached a name that it was not meant for")
		}
		mustUndo(t, m, UndoOptions{})
		wantTree(t, m, before)
		one, _ := m.Stat("/d/one")
		if other, _ := m.Stat("/e/other"); one.ID != other.ID || one.HardLinks != 2 {
			t.Errorf("the two names are %+v and %+v", one, other)
		}
	}
}
