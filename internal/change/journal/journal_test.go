package journal_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestAnOrdinaryUserHasAJournalOfTheirOwn(t *testing.T) {
	m, home := machine.Running(), t.TempDir()
	if m.IsWindows() {
		t.Skip("the paths are those of Unix")
	}
	m.Getenv = func(name string) string { return map[string]string{"HOME": home}[name] }
	want := filepath.Join(home, ".local/state/nodetrust/journal")
	if os.Geteuid() == 0 {
		want = "/var/lib/nodetrust/journal" // also where sudo has kept the user's HOME
	}
	if got := journal.Dir(m); got != want {
		t.Errorf("the journal is in %s, want %s", got, want)
	}
}

func TestAWaitingEnrolmentHoldsUpNoOtherRun(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"etc/hostname": "web1"})
	write := func(w *journal.Writer, path string) {
		_, err := plan.Run(m, plan.Mode{Journal: w}, func(p *plan.Plan) error {
			p.Lock("/etc")
			return p.Write(path, machine.Content{Data: []byte(path)}, "")
		})
		machinetest.Must(t, err)
	}
	enrolment, repair := journal.Open(m, "identity enroll", journal.NameOnly), journal.Open(m, "repair", journal.Always)
	write(enrolment, "/etc/first")
	write(repair, "/etc/second")
	write(enrolment, "/etc/third") // Nor does the repair keep it from saving its key.
	machinetest.Must(t, repair.Close())
	machinetest.Must(t, enrolment.Close())
	for name, want := range map[journal.RunName]journal.Status{"1": journal.Irreversible, "2": journal.Done} {
		if record, err := journal.Read(m, name); err != nil || record.Status != want {
			t.Errorf("run %s is %q (%v), want %q", name, record.Status, err, want)
		}
	}
}

func TestARunThatIsCutShortNamesWhatItHadRepaired(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"etc/hostname": "web1"})
	w := journal.Open(m, "repair", journal.Always)
	for _, path := range []string{"/etc/a", "/etc/b", "/etc/c"} {
		_, err := plan.Run(m, plan.Mode{Journal: w}, func(p *plan.Plan) error {
			p.Lock("/etc")
			return p.Write(path, machine.Content{Data: []byte(path)}, "")
		})
		machinetest.Must(t, err)
		w.Run.Repaired = append(w.Run.Repaired, journal.Fault{ID: finding.SaltKeyText, Subject: path})
	}
	expect := func(want []journal.Fault) {
		t.Helper()
		record, err := journal.Read(m, "1")
		machinetest.Must(t, err)
		if diff := cmp.Diff(want, record.Repaired); diff != "" {
			t.Error(diff)
		}
	}
	expect(w.Run.Repaired[:2])
	machinetest.Must(t, w.Close())
	expect(w.Run.Repaired)
}
