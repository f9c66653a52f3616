package repair

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

type files = machinetest.Files

func TestAMasterReplacesAKeyOnlyOnProof(t *testing.T) {
	a, b, crlf := key(t, "a-lf.pub"), key(t, "b-lf.pub"), key(t, "a-crlf.pub")
	rebuilt := files{"minions/web1": a, "minions_denied/web1": b}
	twoTexts := files{"minions/web1": crlf, "minions_denied/web1": a}
	const undecided, unproven = "salt.denied.other-key web1 decision", "salt.denied.other-key web1 fingerprint"
	for name, c := range map[string]struct {
		records  files
		proof    inquiry.Inquiry
		accepted string
		remains  []string
	}{
		"no proof":                  {rebuilt, inquiry.Inquiry{}, a, []string{unproven}},
		"the new key's fingerprint": {rebuilt, fingerprintOf(t, b), b, nil},
		"the old key's fingerprint": {rebuilt, fingerprintOf(t, a), a, nil},
		"a third key's fingerprint": {rebuilt, fingerprintOf(t, key(t, "c-rsa4096.pub")), a, []string{unproven}},
		"the minion's report":       {rebuilt, reportOf(t, minion(t, "web1", "b")), b, nil},
		"a report of 59 minutes":    {rebuilt, aged(reportOf(t, minion(t, "web1", "b")), 59*time.Minute), b, nil},
		"a report of 61 minutes": {
			rebuilt, aged(reportOf(t, minion(t, "web1", "b")), 61*time.Minute), a, []string{undecided},
		},
		"a report from tomorrow": {
			rebuilt, aged(reportOf(t, minion(t, "web1", "b")), -24*time.Hour), a, []string{undecided},
		},
		"two texts, and an old report": {
			twoTexts, aged(reportOf(t, minion(t, "web1", "a")), 2*time.Hour), crlf,
			[]string{"salt.denied.same-key web1 decision"},
		},
		"another minion's report": {rebuilt, reportOf(t, minion(t, "web2", "b")), a, []string{unproven}},
		"another master's report": {rebuilt, reportOf(t, master(files{"minions/web1": b})), a, []string{unproven}},
		"two hosts with one id": {
			rebuilt, reportOf(t, minion(t, "web1", "a"), minion(t, "web1", "b")), a, []string{undecided},
		},
		"a key that was sent under two ids": {
			with(rebuilt, files{"minions/web2": b}), fingerprintOf(t, b), a, []string{undecided},
		},
		"a rejected id": {
			with(rebuilt, files{"minions_rejected/web1": b}), fingerprintOf(t, b), a,
			[]string{unproven, "salt.state.conflict web1 decision"},
		},
		"a pending key is not enrolled": {
			files{"minions_pre/web1": a}, reportOf(t, minion(t, "web1", "a")), "",
			[]string{"salt.signin.pending web1 person"},
		},
		"nor is a key that was denied beside a pending one": {
			files{"minions_pre/web1": a, "minions_denied/web1": b}, fingerprintOf(t, b), "", []string{unproven},
		},
		"a rebuilt minion that has not signed in": {
			files{"minions/web1": a}, reportOf(t, minion(t, "web1", "b")), a,
			[]string{"salt.denied.other-key web1 person"},
		},
		"two texts, with no report": {
			twoTexts, inquiry.Inquiry{}, crlf, []string{"salt.denied.same-key web1 decision"},
		},
		"two texts, and the minion sends the denied one": {twoTexts, reportOf(t, minion(t, "web1", "a")), a, nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, master(c.records))
			before := tree(t, m)
			outcome := repairSalt(t, m, c.proof)
			if diff := cmp.Diff(c.remains, errorsIn(outcome.Findings)); diff != "" {
				t.Errorf("what remains (-want +got):\n%s", diff)
			}
			if got := content(t, m, masterDir+"minions/web1"); got != c.accepted {
				t.Errorf("the accepted key is %q", got)
			}
			if (outcome.Run == "") != (len(c.remains) > 0) {
				t.Errorf("run %q made the changes %v", outcome.Run, outcome.Changes)
			}
			mustUndo(t, m, UndoOptions{})
			wantTree(t, m, before)
		})
	}
}

func aged(q inquiry.Inquiry, age time.Duration) inquiry.Inquiry {
	q.Peers[0].Age = age
	return q
}

func TestAnOldReportCountsWithAYesOrAFingerprint(t *testing.T) {
	b := key(t, "b-lf.pub")
	old := aged(reportOf(t, minion(t, "web1", "b")), 3*365*24*time.Hour)
	confirmed := old
	confirmed.Fingerprints = fingerprintOf(t, b).Fingerprints
	for name, options := range map[string]Options{
		"a yes":         {Options: saltOptions(old), Operator: &person{agrees: true}},
		"a fingerprint": {Options: saltOptions(confirmed)},
	} {
		m := machinetest.Linux(t, master(files{"minions/web1": key(t, "a-lf.pub"), "minions_denied/web1": b}))
		if outcome := mustRun(t, m, options); content(t, m, masterDir+"minions/web1") != b {
			t.Errorf("with %s, the key is not accepted: %v", name, outcome.Findings)
		}
	}
}

func TestReportsAreComparedInBothDirections(t *testing.T) {
	a, b, third := key(t, "a-lf.pub"), key(t, "b-lf.pub"), key(t, "c-rsa4096.pub")
	hub := func(records files) files {
		return master(with(records, files{"master.pem": key(t, "b-private-pkcs1.pem"), "master.pub": b}))
	}
	web1 := func(cached string) files {
		return with(minion(t, "web1", "a"), files{minionDir + "minion_master.pub": cached})
	}
	for name, c := range map[string]struct {
		master, minion     files
		onMaster, onMinion string
	}{
		"sound": {hub(files{"minions/web1": a}), web1(b), "", ""},
		"another master key": {
			hub(files{"minions/web1": a}), web1(third),
			"salt.master-key.changed web1 person", "salt.master-key.changed hub person",
		},
		"another minion key": {
			hub(files{"minions/web1": third}), web1(b),
			"salt.denied.other-key web1 person", "salt.denied.other-key web1 person",
		},
		"pending": {
			hub(files{"minions_pre/web1": a}), web1(b),
			"salt.signin.pending web1 person", "salt.signin.pending web1 person",
		},
		"rejected": {
			hub(files{"minions_rejected/web1": a}), web1(b),
			"salt.signin.refused web1 decision", "salt.signin.refused web1 decision",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for want, sides := range map[*string][2]files{
				&c.onMaster: {c.master, c.minion}, &c.onMinion: {c.minion, c.master},
			} {
				outcome := repairSalt(t, machinetest.Linux(t, sides[0]), reportOf(t, sides[1]))
				if got := strings.Join(errorsIn(outcome.Findings), "; "); got != *want || outcome.Run != "" {
					t.Errorf("%s finds %q and changes %v, want %q", sides[0]["etc/hostname"], got, outcome.Changes,
						*want)
				}
				if *want != "" && !strings.Contains(outcome.Findings[0].Message, "made less than a minute ago") {
					t.Errorf("the report's age is not in %q", outcome.Findings[0].Message)
				}
			}
		})
	}
}

func TestAMinionWithTwoKeysKeepsTheOneThatItsMasterAccepts(t *testing.T) {
	a, b := key(t, "a-lf.pub"), key(t, "b-lf.pub")
	split := with(minion(t, "web1", "b"), files{
		"var/lib/salt/pki/minion/minion.pem": key(t, "a-private-pkcs1.pem"), "var/lib/salt/pki/minion/minion.pub": a,
	})
	for name, c := range map[string]struct {
		proof   inquiry.Inquiry
		isCured bool
	}{
		"no proof":          {inquiry.Inquiry{}, false},
		"both fingerprints": {fingerprintOf(t, a, b), false},
		"a fingerprint":     {fingerprintOf(t, a), true},
		"the master's old report": {
			aged(reportOf(t, master(files{"master.pub": b, "minions/web1": a})), 2*time.Hour), false,
		},
		"the master's report": {
			reportOf(t, master(files{"master.pub": b, "minions/web1": a, "minions_denied/web1": b})), true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, split)
			outcome := repairSalt(t, m, c.proof)
			isCured := !outcome.Findings.Proves(finding.Error)
			if sendsA := content(t, m, minionDir+"minion.pub") == a; isCured != c.isCured || sendsA != c.isCured {
				t.Errorf("changed %v, and found %v", outcome.Changes, outcome.Findings)
			}
		})
	}
}

func TestALostPrivateKey(t *testing.T) {
	private, public := key(t, "a-private-pkcs1.pem"), key(t, "a-lf.pub")
	const backup, pem = minionDir + "nodetrust-backup/minion.pem.0123456789ab.bak", minionDir + "minion.pem"
	for name, c := range map[string]struct {
		damage files
		want   string
	}{
		"empty, with a backup":         {files{pem: "", backup: private}, "the old key"},
		"cut short, with a backup":     {files{pem: private[:200], backup: private}, "the old key"},
		"empty, with a copy elsewhere": {files{pem: "", "var/lib/salt/pki/minion/minion.pem": private}, "the old key"},
		"empty":                        {files{pem: ""}, "a new key"},
		"zeros":                        {files{pem: "\x00\x00\x00\x00"}, "a new key"},
		"empty, with another's backup": {files{pem: "", backup: key(t, "b-private-pkcs1.pem")}, "a new key"},
		"cut short":                    {files{pem: private[:200]}, "no change"},
		"encrypted":                    {files{pem: key(t, "a-private-encrypted-pkcs8.pem")}, "no change"},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, with(minion(t, "web1", "a"), c.damage))
			before := tree(t, m)
			outcome := repairSalt(t, m, inquiry.Inquiry{})
			got := "a new key"
			if outcome.Run == "" {
				got = "no change"
			} else if now := content(t, m, minionDir+"minion.pub"); now == public {
				got = "the old key"
			} else if now == key(t, "b-lf.pub") {
				got = "a key that does not fit"
			}
			if got != c.want || outcome.Findings.Proves(finding.Error) != (c.want == "no change") {
				t.Errorf("got %s, and %v", got, outcome.Findings)
			}
			if outcome.Run != "" && !cmp.Equal(outcome.Services(), []string{"salt-minion"}) {
				t.Errorf("is to restart %v", outcome.Services())
			}
			made := content(t, m, pem)
			mustUndo(t, m, UndoOptions{})
			if c.want == "a new key" {
				takeOutBackupOf(t, m, made)
			}
			wantTree(t, m, before)
		})
	}
}

// takeOutBackupOf requires a backup with that text among the minion's, and removes it, with a directory left empty.
func takeOutBackupOf(t *testing.T, m *machine.Machine, text string) {
	t.Helper()
	const dir = "/" + minionDir + "nodetrust-backup"
	backups, _ := m.Glob(dir + "/*.bak")
	i := slices.IndexFunc(backups, func(path string) bool { return content(t, m, path[1:]) == text })
	if i < 0 {
		t.Fatal("the new key is lost")
	}
	if machinetest.Must(t, m.Remove(backups[i])); len(backups) == 1 {
		machinetest.Must(t, m.Remove(dir))
	}
}

// person answers yes or no to each question, and gives one fingerprint if it has any.
type person struct {
	agrees bool
	knows  []inquiry.Fingerprint
	asked  []finding.ID
}

func (p *person) Confirms(f finding.Finding) bool {
	p.asked = append(p.asked, f.ID)
	return p.agrees
}

func (p *person) Fingerprint(f finding.Finding) (inquiry.Fingerprint, bool) {
	if p.asked = append(p.asked, f.ID); len(p.knows) == 0 {
		return inquiry.Fingerprint{}, false
	}
	return p.knows[0], true
}

func TestAnOperatorIsAskedOnceForEachDecision(t *testing.T) {
	a, b, third := key(t, "a-lf.pub"), key(t, "b-lf.pub"), key(t, "c-rsa4096.pub")
	records := master(files{
		"minions/web1": key(t, "a-crlf.pub"), "minions_denied/web1": a, "minions/web2": third, "minions_denied/web2": b,
	})
	for operator, remaining := range map[*person]int{{}: 2,
		{agrees: true, knows: fingerprintOf(t, b).Fingerprints}: 0} {
		m := machinetest.Linux(t, records)
		outcome := mustRun(t, m, Options{Options: saltOptions(inquiry.Inquiry{}), Operator: operator})
		if got := errorsIn(outcome.Findings); len(got) != remaining || (outcome.Run == "") != (remaining > 0) {
			t.Errorf("%+v leaves %v, and changes %v", operator, got, outcome.Changes)
		}
		if diff := cmp.Diff([]finding.ID{finding.SaltDeniedOtherKey, finding.SaltDeniedSameKey},
			operator.asked); diff != "" {
			t.Error(diff)
		}
	}
}
