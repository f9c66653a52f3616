package repair

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// watched is a minion whose clock the test sets.
type watched struct {
	t   *testing.T
	m   *machine.Machine
	now time.Time
}

func newWatched(t *testing.T, files machinetest.Files) *watched {
	w := &watched{t: t, m: machinetest.Linux(t, with(minion(t, "web1", "a"), files)), now: time.Now()}
	w.m.Now = func() time.Time { return w.now }
	return w
}

func (w *watched) losePublicKey() { machinetest.Must(w.t, w.m.Remove("/"+minionDir+"minion.pub")) }

func (w *watched) run() Outcome {
	w.t.Helper()
	o, err := Unattended(w.t.Context(), w.m, Options{Options: saltOptions(inquiry.Inquiry{})}, 0)
	machinetest.Must(w.t, err)
	return o
}

func (w *watched) wantHeld(why string) {
	w.t.Helper()
	o := w.run()
	held := o.Findings.With(finding.RepairHeld)
	if len(o.Changes) > 0 || len(held) != 1 || !strings.Contains(held[0].Message, why) {
		w.t.Fatalf("want no change, because %q. It changes %v, and finds %v", why, o.Changes, o.Findings)
	}
}

func (w *watched) wantRepaired() {
	w.t.Helper()
	if o := w.run(); len(o.Changes) == 0 || len(o.Findings.With(finding.RepairHeld)) > 0 {
		w.t.Fatalf("nothing was repaired: %v", o.Findings)
	}
}

func (w *watched) wantNothingWritten() {
	w.t.Helper()
	before := machinetest.Snapshot(w.t, machinetest.Root(w.m))
	if o := w.run(); !o.IsIdle {
		w.t.Errorf("the run has something to tell: %v", o.Findings)
	}
	if diff := cmp.Diff(before, machinetest.Snapshot(w.t, machinetest.Root(w.m))); diff != "" {
		w.t.Errorf("the disk (-before +after):\n%s", diff)
	}
}

func TestAFaultThatKeepsComingBackIsRepairedLessAndLess(t *testing.T) {
	w := newWatched(t, nil)
	w.wantNothingWritten()
	w.losePublicKey()
	w.wantRepaired()
	w.wantNothingWritten()
	for _, next := range []struct {
		pause time.Duration
		why   string
	}{{time.Minute, "will try again"}, {time.Hour, "will try again"}, {23 * time.Hour, "repaired 3 times"}} {
		w.losePublicKey()
		w.wantHeld(next.why)
		w.now = w.now.Add(next.pause / 20)
		w.wantNothingWritten()
		w.now = w.now.Add(next.pause)
		w.wantRepaired()
	}
}

func TestWhatWasUndoneIsLeftUntilAPersonRepairsIt(t *testing.T) {
	w := newWatched(t, nil)
	w.losePublicKey()
	w.wantRepaired()
	mustUndo(t, w.m, UndoOptions{})
	w.now = w.now.Add(1000 * time.Hour)
	w.wantHeld("was undone")
	repairSalt(t, w.m, inquiry.Inquiry{})
	w.losePublicKey()
	w.wantRepaired()
}

func TestNoTimerGivesAMinionAnotherIdentity(t *testing.T) {
	for _, private := range []string{"", key(t, "b-private-pkcs1.pem")} {
		newWatched(t, machinetest.Files{minionDir + "minion.pem": private}).wantHeld("another identity")
	}
}

func TestAFaultThatPassesIsWaitedOut(t *testing.T) {
	w := newWatched(t, nil)
	w.losePublicKey()
	// The lock is taken between the two looks.
	w.m.Now = func() time.Time {
		if w.m.Exists(journal.StateDir(w.m)) {
			machinetest.Write(t, machinetest.Root(w.m), minion(t, "web1", "a"))
		}
		return w.now
	}
	if o := w.run(); len(o.Changes) > 0 || !o.IsIdle || !w.m.Exists(journal.StateDir(w.m)) {
		t.Errorf("it changes %v, and finds %v", o.Changes, o.Findings)
	}
}

func TestAMemoryThatCannotBeReadStopsTheRun(t *testing.T) {
	for memory, why := range map[string]string{"": "damaged", "{}": "damaged", `{"version": 2}`: "newer nodetrust"} {
		w := newWatched(t, machinetest.Files{"var/lib/nodetrust/unattended.json": memory})
		w.losePublicKey()
		o, err := Unattended(t.Context(), w.m, Options{Options: saltOptions(inquiry.Inquiry{})}, 0)
		if err == nil || !strings.Contains(err.Error(), why) || len(o.Changes) > 0 {
			t.Errorf("with %q, it changes %v, and returns %v", memory, o.Changes, err)
		}
	}
}

func TestPruningKeepsTheLatestRunsAndTheOnlyCopyOfAKey(t *testing.T) {
	w := newWatched(t, nil)
	const dir = "/" + minionDir
	replace := func(name, data string) {
		writer := journal.Open(w.m, "test", journal.Always)
		_, err := plan.Run(w.m, plan.Mode{Journal: writer}, func(p *plan.Plan) error {
			p.Lock(dir)
			return p.Write(dir+name, machine.Content{Data: []byte(data)}, "")
		})
		machinetest.Must(t, err)
		machinetest.Must(t, writer.Close())
	}
	const crl = "-----BEGIN X509 CRL-----\nAAAA\n-----END X509 CRL-----\n"
	private, public := key(t, "a-private-pkcs1.pem"), key(t, "a-lf.pub")
	for name, versions := range map[string][2]string{
		"respelt": {strings.ReplaceAll(private, "\n", "\r\n"), private}, "crl": {crl, "new"},
		"other-key": {private, key(t, "b-private-pkcs1.pem")}, "only-public-left": {private, public},
		"damaged": {private[:200], private}, "crl-and-key": {crl + private, crl}, "netrc": {"password x", "new"},
	} {
		machinetest.Write(t, machinetest.Root(w.m), machinetest.Files{minionDir + name: versions[0]})
		replace(name, versions[1])
	}
	for i := range runsKept {
		replace("file"+strings.Repeat("x", i), "text")
	}
	for _, want := range []struct {
		later   time.Duration
		runs    int
		backups []string
	}{
		{runsLast - time.Hour, runsKept + 7,
			[]string{"crl", "crl-and-key", "damaged", "netrc", "only-public-left", "other-key", "respelt"}},
		{2 * time.Hour, runsKept, []string{"crl-and-key", "damaged", "netrc", "only-public-left", "other-key"}},
	} {
		w.now = w.now.Add(want.later)
		machinetest.Must(t, prune(w.m))
		runs, _ := journal.Names(w.m)
		entries, _ := w.m.ReadDir(dir + plan.BackupDir)
		var backups []string
		for _, entry := range entries {
			backups = append(backups, plan.OriginalName(entry.Name))
		}
		if slices.Sort(backups); len(runs) != want.runs || !slices.Equal(backups, want.backups) {
			t.Errorf("%d runs and the backups %v are left, want %+v", len(runs), backups, want)
		}
	}
}
