package pki

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/keys"
)

func fixtureKey(t testing.TB, name string) *keys.Key {
	t.Helper()
	key, err := keys.Parse([]byte(machinetest.ReadFixture(t, "keys/"+name[1:])), nil)
	machinetest.Must(t, err)
	return key
}

func pinOf(t testing.TB, fingerprint string) keys.Pin {
	t.Helper()
	pin, err := keys.ParsePin(fingerprint)
	machinetest.Must(t, err)
	return pin
}

// checkRepair runs a repair three ways, and holds it to what every repair promises.
// It returns whether the repair went ahead.
func checkRepair(t *testing.T, m *machine.Machine, repair func(dryRun bool) (Repair, error)) bool {
	t.Helper()
	snapshot := func() files { return machinetest.Snapshot(t, machinetest.Root(m)) }
	before := snapshot()
	planned, planErr := repair(true)
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Fatalf("a dry run wrote: %s", diff)
	}
	done, err := repair(false)
	after := snapshot()
	if _, refused := finding.Refusal(err); refused && planErr != nil && maps.Equal(before, after) {
		return false
	}
	machinetest.Must(t, err)
	if len(planned.Changes) != len(done.Changes) {
		t.Errorf("planned %v, and did %v", planned.Changes, done.Changes)
	}
	for name, content := range before {
		if content != "" && !slices.Contains(slices.Collect(maps.Values(after)), content) {
			t.Errorf("the content of %s is lost", name)
		}
	}
	if again, err := repair(false); err != nil || len(again.Changes) > 0 || !maps.Equal(after, snapshot()) {
		t.Errorf("a second run gave %v, %v", again.Changes, err)
	}
	return true
}

func draw(rt *rapid.T, choices map[string][]string) files {
	drawn := files{}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if content := rapid.SampledFrom(append(choices[name], "absent")).Draw(rt, name); content != "absent" {
			drawn[name] = content
		}
	}
	return drawn
}

func TestSeedingForAnAccountThatIsYetToComeIsNoSuccess(t *testing.T) {
	machinetest.NeedUnix(t)
	m := machinetest.Linux(t, files{"etc/salt/minion": "user: salt", "etc/passwd": "root:x:0:0::/root:/bin/sh\n"})
	repair, err := salt.Seed(m, Scope{}, fixtureKey(t, privateB), "", Mode{})
	machinetest.Must(t, err)
	if len(repair.Findings.With(finding.OwnershipUnreadable)) != 1 || !repair.Findings.Proves(finding.Error) {
		t.Errorf("found %v", repair.Findings)
	}
}

func TestMinionRepairsConverge(t *testing.T) {
	privates := []string{privateA, "@a-private-pkcs1-utf8-bom.pem", privateB, "", "junk"}
	publics := []string{plainA, "@a-crlf.pub", "@a-utf16le.pub", "@b-lf.pub", ""}
	const unused = "/usr/local/etc/salt/pki/minion/"
	rapid.Check(t, func(rt *rapid.T) {
		disk := draw(rt, map[string][]string{"minion.pem": privates, "minion.pub": publics,
			unused + "minion.pem": privates, unused + "minion.pub": publics})
		disk["/etc/salt/minion"] = ""
		m := machinetest.Linux(t, under(t, "etc/salt/pki/minion", disk))
		seed, force := rapid.Bool().Draw(rt, "seed"), rapid.Bool().Draw(rt, "force")
		went := checkRepair(t, m, func(dryRun bool) (Repair, error) {
			if seed {
				return salt.Seed(m, Scope{}, fixtureKey(t, privateA), "", Mode{DryRun: dryRun, Force: force})
			}
			return salt.ReconcileMinion(m, Scope{}, pinOf(t, fingerprintA), Mode{DryRun: dryRun})
		})
		hasPrivate := strings.Contains(disk["minion.pem"]+disk[unused+"minion.pem"], "@a-")
		if seed && force && !went || !seed && went != hasPrivate || seed && !force && went &&
			disk["minion.pem"] == privateB && !strings.HasPrefix(disk["minion.pub"], "@a-") {
			rt.Fatalf("went ahead: %t", went)
		}
		report, err := Audit(m, AuditOptions{})
		machinetest.Must(t, err)
		faults := slices.DeleteFunc(report.Findings,
			func(f finding.Finding) bool { return seed && f.ID == finding.SaltSplit })
		if went && (faults.Proves(finding.Error) || report.Dirs[0].Fingerprint != fingerprintA) {
			rt.Fatalf("afterwards: %v, %v", report.Dirs, faults)
		}
	})
}

func TestMasterRepairsConverge(t *testing.T) {
	texts := []string{"@a-lf.pub", "@a-crlf.pub", "@a-utf8-bom.pub", "@b-lf.pub", ""}
	rapid.Check(t, func(rt *rapid.T) {
		disk := draw(rt, map[string][]string{"minions/web1": texts, "minions_denied/web1": texts,
			"minions_pre/web1": texts, "minions_rejected/web1": {plainA}})
		disk["minions/web2"] = "@c-rsa4096.pub"
		m := machinetest.Linux(t, under(t, "etc/salt/pki/master", disk))
		want := salt.Acceptance{
			ID: "web1", Pin: pinOf(t, fingerprintA),
			Keep: rapid.SampledFrom([]State{"", keydir.Accepted, keydir.Denied}).
				Draw(rt, "keep"), SaltVersion: "3004",
		}
		force := rapid.Bool().Draw(rt, "force")
		if !checkRepair(t, m, func(dryRun bool) (Repair, error) {
			return salt.ReconcileMaster(t.Context(), m, Scope{}, want, Mode{DryRun: dryRun, Force: force})
		}) {
			return
		}
		report, err := Audit(m, AuditOptions{SaltVersion: "3004", List: true})
		machinetest.Must(t, err)
		if report.Findings.Proves(finding.Error) || report.Counts != (keydir.Counts{Accepted: 2}) ||
			report.Keys[0].Fingerprint != fingerprintA {
			rt.Fatalf("afterwards: %+v", report)
		}
	})
}

func TestSeedGivesTheFilesToTheMinionsUser(t *testing.T) {
	machinetest.NeedRoot(t)
	m := machinetest.Linux(t, files{"etc/salt/minion": "user: salt\nappend_minionid_config_dirs: [pki_dir]",
		"etc/passwd": "salt:x:700:701::/:/bin/false"})
	checkRepair(t, m, func(dryRun bool) (Repair, error) {
		return salt.Seed(m, Scope{}, fixtureKey(t, privateA), "web1", Mode{DryRun: dryRun})
	})
	for name, mode := range map[string]machine.Mode{"": 0o700, "minion.pem": 0o400, "minion.pub": 0o644} {
		if info, err := m.Stat("/etc/salt/pki/minion/web1/" + name); err != nil || info.Mode != mode ||
			info.Owner != (machine.Owner{UID: 700, GID: 701}) {
			t.Errorf("%s: %+v, %v", name, info, err)
		}
	}
}

func TestSeedCoversTheWindowsInstallersChoice(t *testing.T) {
	for name, tt := range map[string]struct {
		files files
		want  []string
	}{
		"a fresh machine":       {files{}, []string{programData}},
		"a bare C:\\salt\\conf": {files{"salt/conf/": ""}, []string{programData, "salt/conf/"}},
		"settings in C:\\salt":  {files{"salt/conf/minion": ""}, []string{"salt/conf/"}},
	} {
		m := machinetest.Windows(t, tt.files)
		checkRepair(t, m, func(dryRun bool) (Repair, error) {
			return salt.Seed(m, Scope{}, fixtureKey(t, privateA), "", Mode{DryRun: dryRun})
		})
		var got []string
		for _, path := range slices.Sorted(maps.Keys(machinetest.Snapshot(t, machinetest.Root(m)))) {
			if conf, ok := strings.CutSuffix(path, "pki/minion/minion.pem"); ok {
				got = append(got, conf)
			}
		}
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
