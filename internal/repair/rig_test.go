package repair

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	minionDir = "etc/salt/pki/minion/"
	masterDir = "etc/salt/pki/master/"
)

func key(t testing.TB, name string) string { return machinetest.ReadFixture(t, "keys/"+name) }

func with(base machinetest.Files, more ...machinetest.Files) machinetest.Files {
	files := maps.Clone(base)
	for _, extra := range more {
		maps.Copy(files, extra)
	}
	return files
}

// minion is a sound minion with the pair "a" or "b".
func minion(t testing.TB, id, pair string) machinetest.Files {
	return machinetest.Files{
		"etc/hostname": id, "etc/salt/minion": "master: hub\nid: " + id,
		minionDir + "minion.pem": key(t, pair+"-private-pkcs1.pem"), minionDir + "minion.pub": key(t, pair+"-lf.pub"),
	}
}

// master holds files by their path below its key directory.
func master(records machinetest.Files) machinetest.Files {
	files := machinetest.Files{"etc/hostname": "hub", "etc/salt/master": ""}
	for name, content := range records {
		files[masterDir+name] = content
	}
	return files
}

func saltOptions(q inquiry.Inquiry) doctor.Options {
	return doctor.Options{Checks: doctor.Choose([]string{"pki.salt"}, nil), SaltVersion: "3006.0", Inquiry: q}
}

func mustRun(t testing.TB, m *machine.Machine, options Options) Outcome {
	t.Helper()
	outcome, err := Run(t.Context(), m, options)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, outcome.Findings)
	return outcome
}

func repairSalt(t testing.TB, m *machine.Machine, q inquiry.Inquiry) Outcome {
	t.Helper()
	return mustRun(t, m, Options{Options: saltOptions(q)})
}

func mustUndo(t testing.TB, m *machine.Machine, options UndoOptions) Outcome {
	t.Helper()
	outcome, err := Undo(m, options)
	machinetest.Must(t, err)
	return outcome
}

// reportOf is the proof that doctor --json --list on those machines gives.
func reportOf(t testing.TB, disks ...machinetest.Files) (q inquiry.Inquiry) {
	for _, files := range disks {
		m, options := machinetest.Linux(t, files), saltOptions(inquiry.Inquiry{})
		options.List = true
		diagnosis, _, err := doctor.Examine(t.Context(), m, options)
		machinetest.Must(t, err)
		q.PeerFiles = []string{"report.json"}
		q.Peers = append(q.Peers, inquiry.Peer{Host: m.Hostname(), Evidence: diagnosis.Evidence})
	}
	return q
}

func fingerprintOf(t testing.TB, publicKeys ...string) (q inquiry.Inquiry) {
	for _, text := range publicKeys {
		parsed, err := keys.Parse([]byte(text), nil)
		machinetest.Must(t, err)
		pin, err := keys.ParsePin(parsed.SaltFingerprint(keys.SHA256))
		machinetest.Must(t, err)
		q.Fingerprints = append(q.Fingerprints,
			inquiry.Fingerprint{Pin: pin, Text: parsed.SaltFingerprint(keys.SHA256)})
	}
	return q
}

// errorsIn gives each error as "id subject needs".
func errorsIn(findings finding.List) (errors []string) {
	for _, f := range findings.Causes() {
		if f.Severity == finding.Error {
			errors = append(errors, fmt.Sprint(f.ID, " ", f.Subject, " ", f.Remedy.Needs))
		}
	}
	return errors
}

// tree is every path of a disk with its bytes, owner, mode and ACL, but for the journal and its parents.
func tree(t testing.TB, m *machine.Machine) map[string]plan.State {
	t.Helper()
	root, states := machinetest.Root(m), map[string]plan.State{}
	machinetest.Must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		name := m.Join(m.Abs(m.Separator()), filepath.ToSlash(strings.TrimPrefix(path, root)))
		if err == nil && !m.Within(name, journal.Dir(m)) && !m.Within(journal.Dir(m), name) {
			states[name], err = plan.Observe(m, plan.Target{Kind: plan.File, Path: name})
		}
		return err
	}))
	return states
}

func wantTree(t testing.TB, m *machine.Machine, want map[string]plan.State) {
	t.Helper()
	if diff := cmp.Diff(want, tree(t, m)); diff != "" {
		t.Fatalf("the disk (-want +got):\n%s", diff)
	}
}

func content(t testing.TB, m *machine.Machine, name string) string {
	return machinetest.Snapshot(t, machinetest.Root(m))[name]
}
