package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// repairCommands are the subcommands that a report may advise for its own host.
var repairCommands = []string{
	"repair", "key normalize", "pki reconcile", "pki renew", "identity migrate", "identity configure", "ownership fix",
}

// repairFlags are the flags that those may have. None overrides a refusal, names a new owner or writes a report.
var repairFlags = []string{
	"live", "sign-in", "id", "fingerprint", "keep", "salt-version", "pki-dir", "config-dir", "cadir", "crl", "client",
	"as-system", "root", "os",
}

// vetted is the next step for a finding in a report. A host that was broken into could advise anything, so a command
// is passed on only if it is one of nodetrust's repairs, is for that host itself, and needs no decision.
// For all else the next step is doctor on that host, which gives the whole remedy.
func (h *Host) vetted(f reportedFinding) *finding.Remedy {
	if f.Severity == finding.Info || f.CausedBy != "" {
		return nil
	}
	argv := f.argv
	if words := strings.Split(f.Fix, " "); h.Time == nil && shell.POSIX.Command(words...) == f.Fix {
		argv = words // The first release gave only the text, which can be split where nothing in it is quoted.
	}
	if isRepair(argv) {
		return finding.NeedsPerson.Remedy(finding.Run(h.shell().Call(argv...)).On(h.where()))
	}
	return finding.NeedsPerson.Remedy(finding.Do("run doctor to see how to fix " +
		"it").By(h.doctorCommand(h.asked)).On(h.where()))
}

func isRepair(argv []string) bool {
	isCalled := func(command string) bool {
		words := strings.Fields("nodetrust " + command)
		return len(argv) >= len(words) && slices.Equal(argv[:len(words)], words)
	}
	isOtherFlag := func(word string) bool {
		name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
		return strings.HasPrefix(word, "-") && !slices.Contains(repairFlags, name)
	}
	return slices.ContainsFunc(repairCommands, isCalled) && !slices.ContainsFunc(argv, isOtherFlag)
}

func (h *Host) doctorCommand(asked inquiry.Asked) shell.Call {
	return h.shell().Call("nodetrust", "doctor").Switch("live", asked == inquiry.Live).
		Switch("sign-in", asked == inquiry.SignIn)
}

// where names the host in advice. A report can claim any host's name, and its carrier knows who sent it.
func (h *Host) where() string { return cmp.Or(h.target, h.Name) }

// shell is the one that a command for this host is typed into.
func (h *Host) shell() shell.Shell { return h.marks.OS.Shell() }
