package commands

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
