package repair

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki"
)

const (
	hourAgo  = -time.Hour
	salt3008 = "opt/saltstack/salt/lib/python3.10/site-packages/salt-3008.6.dist-info/METADATA"
)

// runSince has a daemon run, which started that long from now. The disk's files were all changed just now.
func runSince(m *machine.Machine, service string, since time.Duration) {
	machinetest.Run(m, machine.Process{PID: 9, Words: []string{service}, Unit: service, Since: time.Now().Add(since)})
}

func backdate(t *testing.T, m *machine.Machine, by time.Duration, names ...string) {
	t.Helper()
	for _, name := range names {
		machinetest.Must(t, os.Chtimes(m.CallerPath("/"+name), time.Time{}, time.Now().Add(by)))
	}
}

func without(disk files, names ...string) files {
	disk = with(disk)
	for _, name := range names {
		delete(disk, name)
	}
	return disk
}

func wantErrors(t *testing.T, outcome Outcome, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, errorsIn(outcome.Findings)); diff != "" {
		t.Errorf("what remains (-want +got):\n%s\nin %v", diff, outcome.Findings)
	}
}

func TestOnlyAMinionThatIsDownGetsANewKeyUnasked(t *testing.T) {
	machinetest.NeedUnix(t)
	const pem, backup = minionDir + "minion.pem", minionDir + "nodetrust-backup/minion.pem.0123456789ab.bak"
	own, foreign := key(t, "a-private-pkcs1.pem"), key(t, "b-private-pkcs1.pem")
	const unreadable, mismatch = "salt.key.unreadable /" + pem + " decision",
		"salt.pair.mismatch /" + minionDir + "minion.pub decision"
	for name, c := range map[string]struct {
		damage files
		// started is when the minion did, from now. It is zero for one that is stopped.
		started time.Duration
		proof   inquiry.Inquiry
		remains []string
		isNew   bool
	}{
		"emptied under the minion":      {damage: files{pem: ""}, started: hourAgo, remains: []string{unreadable}},
		"emptied, with a backup":        {damage: files{pem: "", backup: own}, started: hourAgo},
		"emptied, with a copy":          {damage: files{pem: "", pem + ".orig": own}},
		"emptied, with a copied dir":    {damage: files{pem: "", "etc/salt/pki/minion.bak/minion.pem": own}},
		"emptied before it started":     {damage: files{pem: ""}, started: time.Hour, isNew: true},
		"foreign, under the minion":     {damage: files{pem: foreign}, started: hourAgo, remains: []string{mismatch}},
		"foreign, and stopped":          {damage: files{pem: foreign}, isNew: true},
		"foreign, stopped, with backup": {damage: files{pem: foreign, backup: own}, remains: []string{mismatch}},
		"foreign, and the backup is accepted": {
			damage: files{pem: foreign, backup: own}, started: hourAgo, proof: fingerprintOf(t, key(t, "a-lf.pub")),
		},
		"foreign, and it is accepted": {
			damage: files{pem: foreign}, started: hourAgo, proof: fingerprintOf(t, key(t, "b-lf.pub")), isNew: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, with(minion(t, "web1", "a"), c.damage))
			if c.started != 0 {
				runSince(m, "salt-minion", c.started)
			}
			outcome := repairSalt(t, m, c.proof)
			wantErrors(t, outcome, c.remains...)
			isNew := content(t, m, minionDir+"minion.pub") != key(t, "a-lf.pub")
			isWarned := slices.ContainsFunc(outcome.Findings, func(f finding.Finding) bool {
				return strings.Contains(f.Message, "will deny the new one")
			})
			if isNew != c.isNew || isWarned != c.isNew {
				t.Errorf("has a new key: %v, with %v", isNew, outcome.Findings)
			}
		})
	}
}

func TestAMinionWithItsOnlyKeyInMemoryIsNotRestartedForAnotherRepair(t *testing.T) {
	machinetest.NeedUnix(t)
	m := machinetest.Linux(t, with(minion(t, "web1", "a"), files{
		minionDir + "minion.pem": "", minionDir + "minion_master.pub": "\ufeff" + key(t, "b-lf.pub"),
	}))
	runSince(m, "salt-minion", hourAgo)
	outcome := repairSalt(t, m, inquiry.Inquiry{})
	if outcome.Run == "" || len(outcome.Restart)+len(outcome.Findings.With(finding.Restart)) > 0 {
		t.Errorf("changed %v, and is to restart %v, with %v", outcome.Changes, outcome.Restart, outcome.Findings)
	}
}

func TestALostPairIsToldFromAnImage(t *testing.T) {
	const id, cached, jobs = "etc/salt/minion_id", minionDir + "minion_master.pub", "var/cache/salt/minion/proc/"
	hasRun := with(minion(t, "web1", "a"),
		files{"etc/salt/minion": "master: hub", id: "web1", cached: key(t, "b-lf.pub"), jobs: ""})
	for name, disk := range map[string]files{
		"a cached id": hasRun, "an id in the settings": with(hasRun, files{"etc/salt/minion": "master: hub\nid: web1"}),
	} {
		t.Run(name, func(t *testing.T) {
			lost := machinetest.Linux(t, without(disk, minionDir+"minion.pem", minionDir+"minion.pub"))
			backdate(t, lost, hourAgo, id, "etc/salt/minion")
			wantErrors(t, repairSalt(t, lost, inquiry.Inquiry{}), "salt.pair.lost /etc/salt/pki/minion decision")

			image := machinetest.Linux(t, disk)
			backdate(t, image, 2*hourAgo, "etc/salt/minion")
			backdate(t, image, hourAgo, cached, jobs)
			_, err := pki.Reset(image, pki.Scope{Tool: pki.Salt}, pki.Mode{})
			machinetest.Must(t, err)
			wantErrors(t, repairSalt(t, image, inquiry.Inquiry{}))
			machinetest.Write(t, machinetest.Root(image), files{id: "clone"})
			wantErrors(t, repairSalt(t, image, inquiry.Inquiry{}))
		})
	}
}

func TestAMasterThatHasLostKeys(t *testing.T) {
	machinetest.NeedUnix(t)
	const grains, dir = "var/cache/salt/master/grains/web1.p", "/etc/salt/pki/master"
	const lostKey = "salt.master-key.lost " + dir
	oldPem, oldPub := key(t, "a-private-pkcs1.pem"), key(t, "a-no-final-newline.pub")
	served := with(master(files{"minions/web1": key(t, "c-rsa4096.pub")}), files{salt3008: "", grains: "\x80"})
	pairOf := func(id, pem, pub string) files {
		return master(files{id + ".pem": pem, id + ".pub": pub, "master.pem": "-> " + id + ".pem",
			"master.pub": "-> " + id + ".pub"})
	}
	sound, moved := with(served, pairOf("hub", oldPem, oldPub)), with(served, pairOf("old", oldPem, oldPub))
	restarted := with(moved, pairOf("hub", key(t, "b-private-pkcs1.pem"), key(t, "b-lf.pub")))
	abandon := func(made, seen time.Duration) func(*testing.T, *machine.Machine) {
		return func(t *testing.T, m *machine.Machine) {
			machinetest.NeedRoot(t)
			machinetest.Must(t, os.Chmod(m.CallerPath(dir+"/old.pem"), 0o200))
			backdate(t, m, made, masterDir+"hub.pem")
			backdate(t, m, seen, grains)
		}
	}
	for name, c := range map[string]struct {
		disk    files
		prepare func(*testing.T, *machine.Machine)
		proof   inquiry.Inquiry
		remains []string
		isBack  bool
	}{
		"sound":              {disk: sound},
		"no pair":            {disk: served, remains: []string{lostKey + " person"}},
		"no pair, never run": {disk: without(served, grains)},
		"no key directory": {
			disk: without(served, masterDir+"minions/web1"), remains: []string{lostKey + " person"},
		},
		"moved, before a start": {disk: moved, isBack: true},
		"moved, without links":  {disk: without(moved, masterDir+"master.pem", masterDir+"master.pub"), isBack: true},
		"named by DNS":          {disk: with(served, pairOf("hub.example.test", oldPem, oldPub))},
		"moved and started":     {disk: restarted, prepare: abandon(hourAgo, 2*hourAgo), isBack: true},
		"moved, and followed":   {disk: restarted, prepare: abandon(2*hourAgo, hourAgo)},
		"moved long ago": {
			disk: restarted, prepare: abandon(1000*hourAgo, 2000*hourAgo), remains: []string{lostKey + " decision"},
		},
		"moved long ago, with the old fingerprint": {
			disk: restarted, prepare: abandon(1000*hourAgo, 2000*hourAgo),
			proof: fingerprintOf(t, oldPub), isBack: true,
		},
		"no pair, and a backup": {
			disk:    with(served, master(files{"nodetrust-backup/hub.pem.0123456789ab.bak": oldPem})),
			remains: []string{lostKey + " decision"},
		},
		"a key that it made as it started": {
			disk: sound, remains: []string{lostKey + " decision"}, prepare: func(t *testing.T, m *machine.Machine) {
				backdate(t, m, hourAgo, grains)
				runSince(m, "salt-master", -time.Minute)
			},
		},
		"a key that it made as it started, and a job since": {
			disk: with(sound, files{"var/cache/salt/master/jobs/0a/1b/web1/return.p": ""}),
			prepare: func(t *testing.T, m *machine.Machine) {
				backdate(t, m, hourAgo, grains)
				backdate(t, m, -30*time.Second, masterDir+"hub.pem")
				runSince(m, "salt-master", -time.Minute)
			},
		},
		"no accepted key": {
			disk:    without(sound, masterDir+"minions/web1"),
			remains: []string{"salt.minions.lost " + dir + "/minions decision"},
		},
		"its only minion was rejected": {
			disk: with(without(sound, masterDir+"minions/web1"),
				master(files{"minions_rejected/web1": key(t, "b-lf.pub")})),
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, c.disk)
			if c.prepare != nil {
				c.prepare(t, m)
			}
			before := tree(t, m)
			outcome := mustRun(t, m, Options{Options: doctor.Options{
				Checks: doctor.Choose([]string{"pki.salt"}, nil), Inquiry: c.proof,
			}})
			wantErrors(t, outcome, c.remains...)
			isBack := outcome.Run != "" && keydir.Read(m, dir+"/master.pem").Holds(keydir.Read(m, dir+"/old.pub").Key)
			if isBack != c.isBack || (outcome.Run != "") != c.isBack {
				t.Errorf("changed %v", outcome.Changes)
			}
			mustUndo(t, m, UndoOptions{})
			wantTree(t, m, before)
		})
	}
}

func TestAMasterThatHasLostMostAcceptedKeysIsWarned(t *testing.T) {
	const grains = "var/cache/salt/master/grains/"
	disk := with(master(files{"minions/web1": key(t, "b-lf.pub")}), files{salt3008: "", grains + "web1.p": "\x80"})
	for lost, want := range []int{0, 1} {
		disk[grains+strings.Repeat("db", lost+1)+".p"] = "\x80"
		found := repairSalt(t, machinetest.Linux(t, disk), inquiry.Inquiry{}).Findings
		if len(found.With(finding.SaltMinionsLost)) != want {
			t.Errorf("with %d keys lost: %v", lost+1, found)
		}
	}
}

func TestAResetLeavesTheHistoryOfOtherKeys(t *testing.T) {
	crlf := key(t, "a-crlf.pub")
	disk := with(minion(t, "web1", "a"), master(files{"minions/web2": crlf}))
	m := machinetest.Linux(t, without(disk, minionDir+"minion.pub"))
	options := saltOptions(inquiry.Inquiry{})
	options.SaltVersion = "3007.1"
	if outcome := mustRun(t, m, Options{Options: options}); len(outcome.Repaired) != 2 {
		t.Fatalf("repaired %v, and found %v", outcome.Repaired, outcome.Findings)
	}
	_, err := pki.Reset(m, pki.Scope{Tool: pki.Salt}, pki.Mode{})
	machinetest.Must(t, err)
	outcome := mustUndo(t, m, UndoOptions{})
	if content(t, m, masterDir+"minions/web2") != crlf || m.Exists("/"+minionDir+"minion.pem") {
		t.Errorf("undid %v, with %v", outcome.Changes, outcome.Findings)
	}
}
