package commands

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

func printed(width int, findings ...finding.Finding) string {
	p := printer{width: width}
	p.findings(findings)
	return p.String()
}

func TestATerminalGetsWrappedProseAndWholeCommands(t *testing.T) {
	first, second := strings.Repeat("aa:", 31)+"aa", strings.Repeat("bb:", 31)+"bb"
	trust := shell.POSIX.Call("nodetrust", "pki", "trust").Flag("fingerprint", first)
	got := printed(60,
		finding.New(finding.SaltMasterKeyChanged, "hub",
			"the master hub sends "+first+", but this minion has cached "+second,
			finding.NeedsFingerprint.Remedy(
				finding.Do("read the fingerprint of the key that the master holds today").
					By(shell.POSIX.Call("salt-key", "-F")).On("hub"),
				finding.Run(trust))),
		finding.New(finding.SaltKeyText, "a", "a has CRLF line ends", finding.InAnotherRun(trust)).As(finding.Warning))
	want := `error salt.master-key.changed: The master hub sends
    aa:aa:aa:aa:aa:aa:aa:aa:..., but this minion has cached
    bb:bb:bb:bb:bb:bb:bb:bb:...
  fix:
    1. On hub, read the fingerprint of the key that the
       master holds today:
         salt-key -F
    2. On this machine, run:
         ` + trust.String() + `
warning salt.key.text: a has CRLF line ends.
  fix: Run:
         ` + trust.String() + "\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFingerprintsThatStartAlikeStayWhole(t *testing.T) {
	message := strings.Repeat("aa:", 31) + "aa is not " + strings.Repeat("aa:", 31) + "bb"
	if got := shortenFingerprints(message); got != message {
		t.Errorf("it became %s", got)
	}
}

func TestRepeatsAreFoldedAndTheirFixIsSaidOnce(t *testing.T) {
	var findings finding.List
	for _, id := range []finding.ID{finding.OwnershipGroup, finding.OwnershipOwner} {
		for i := range 40 {
			findings.AddAs(finding.Error, id, "/srv/"+strconv.Itoa(i), "it is root's",
				finding.InAnotherRun(shell.POSIX.Call("nodetrust", "ownership", "fix")))
		}
	}
	got := printed(0, findings...)
	counts := []int{strings.Count(got, "error "), strings.Count(got, "and 30 more"), strings.Count(got, "fix:")}
	if !cmp.Equal(counts, []int{20, 2, 1}) || !strings.HasSuffix(got, "  fix: nodetrust ownership fix\n") {
		t.Error(got)
	}
}

func TestWholeFingerprintsNeverShareALine(t *testing.T) {
	first, second := strings.Repeat("aa:", 31)+"aa", strings.Repeat("bb:", 31)+"bb"
	for _, width := range []int{0, 80, 300} {
		got := printed(width, finding.New(finding.SaltKeyText, "a", "a is odd",
			finding.Manual("compare it with these: "+first+", "+second)))
		if want := " these:\n       " + first + ",\n       " + second + ".\n"; !strings.HasSuffix(got, want) {
			t.Errorf("at %d columns:\n%s", width, got)
		}
	}
}

func TestAdviceIsGivenOnceAndNamesOnlyOtherHosts(t *testing.T) {
	reload := finding.Do("reload it").By(shell.POSIX.Call("reload")).On("ca")
	expired := func(name, renewed, caveat string) finding.Finding {
		renew := finding.Do("renew it").By(shell.POSIX.Call("renew", renewed)).On("here")
		return finding.New(finding.PuppetCertExpired, name, name+" has expired",
			finding.NeedsPerson.Remedy(renew, reload, finding.Do("look again")).
				WithCaveat(finding.ClockCheck(time.Unix(0, 0))+caveat))
	}
	p := printer{isThisHost: func(name string) bool { return name == "here" }}
	p.findings(finding.List{
		expired("a", "a", " Keep the key."), expired("b", "b", " Keep the key."), expired("c", "a", ""),
	})
	want := `error puppet.cert.expired: a has expired.
  note: Check the clock first. It says that today is 1970-01-01. Keep the key.
  fix:
    1. Renew it:
         renew a
    2. On ca, reload it:
         reload
    3. On this machine, look again.
error puppet.cert.expired: b has expired.
  note: The note above holds here too.
  fix:
    4. Renew it:
         renew b
    5. As in steps 2 and 3.
error puppet.cert.expired: c has expired.
  fix: As in steps 1 to 3.
`
	if diff := cmp.Diff(want, p.String()); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheNotesThatMatterNowAreShown(t *testing.T) {
	note := func(id finding.ID, check string) finding.Finding {
		return finding.Finding{ID: id, Severity: finding.Info, Check: check}
	}
	all := finding.List{
		{ID: finding.SaltKeyText, Severity: finding.Warning, Check: "pki.salt"},
		note(finding.KeyNote, "pki.salt"), note(finding.KeyNote, ""), note(finding.RotationPending, "live.salt"),
		note(finding.KeyNote, "pki.puppet"), note(finding.OwnershipExecUnknown, "ownership.conflicts"),
	}
	if shown, counted := worthShowing(all); !cmp.Equal(shown, all[:4]) || counted != 1 {
		t.Errorf("shown: %v; counted: %d", shown, counted)
	}
}

func TestBackupsTakeOneLineUnlessTheCommandFailed(t *testing.T) {
	changes := []plan.Change{
		{Action: plan.MakeDir, Path: "/k/nodetrust-backup"},
		{Action: plan.BackUp, Path: "/k/nodetrust-backup/a.bak"}, {Action: plan.Replace, Path: "/k/a"},
		{Action: plan.BackUp, Path: "/k/nodetrust-backup/b.bak"}, {Action: plan.Remove, Path: "/k/b"},
	}
	removals := []plan.Change{
		{Action: plan.Remove, Path: `C:\k\nodetrust-backup\a.bak`},
		{Action: plan.Remove, Path: "nodetrust-backup:https://c/a"},
	}
	for name, tt := range map[string]struct {
		p       printer
		changes []plan.Change
		want    string
	}{
		"one":     {changes: changes[:3], want: "replace /k/a\nback up to /k/nodetrust-backup/a.bak\n"},
		"several": {changes: changes, want: "replace /k/a\nremove /k/b\nback up to /k/nodetrust-backup/\n"},
		"removed": {printer{dryRun: true}, removals,
			`would remove 2 backups from C:\k\nodetrust-backup\ and nodetrust-backup:*` + "\n"},
		"failed": {printer{isCutShort: true}, changes[:2],
			"make directory /k/nodetrust-backup\nback up /k/nodetrust-backup/a.bak\n"},
	} {
		if tt.p.changes(tt.changes); tt.p.String() != tt.want {
			t.Errorf("%s: got\n%s", name, tt.p.String())
		}
	}
}

func TestACommandInASentenceIsNeverBroken(t *testing.T) {
	const command = "`nodetrust pki audit --list`"
	for width := 40; width < 90; width++ {
		got := printed(width, finding.New(finding.SaltKeyText, "a",
			"the master may have another key, so compare the two with "+command+" before you go on", nil).
			As(finding.Warning))
		if !strings.Contains(got, command) {
			t.Errorf("at %d columns:\n%s", width, got)
		}
	}
}
