package fleet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text/shell"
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

// advice is the kind of next step that a fault has.
type advice int

const (
	// asWorded is the fleet's own remedy, or none.
	asWorded advice = iota
	passedOn
	byRepair
	byDoctor
)

// vetted keeps a finding in a report, with the next step for it. A host that was broken into could advise
// anything, so a command is passed on only if it is one of nodetrust's repairs, is for that host itself, and needs
// no decision.
// In place of any other such command comes repair, which goes by that host's own files.
// For all else the next step is doctor on that host, which gives the whole remedy.
func (h *Host) vetted(f finding.Finding) fault {
	if f.Severity == finding.Info || f.CausedBy != "" {
		return newFault(f, asWorded)
	}
	var automatic []string
	if f.Remedy != nil && f.Remedy.Needs == finding.NeedsNothing && f.Remedy.Host == "" {
		automatic = f.Remedy.Argv
	}
	argv := automatic
	// The first release gave only the text, which can be split where nothing in it is quoted.
	// It did not say whether its choice between two keys, or between two formats of one, was a guess.
	isChoice := strings.HasPrefix(f.Fix, "nodetrust pki reconcile") || strings.HasPrefix(f.Fix, "nodetrust key")
	if h.Time == nil && !isChoice {
		if words := strings.Split(f.Fix, " "); shell.POSIX.Command(words...) == f.Fix {
			argv = words
		}
	}
	switch {
	case isRepair(argv):
		kept := newFault(f, passedOn)
		kept.argv = argv
		return kept
	case len(automatic) > 0:
		return newFault(f, byRepair)
	}
	return newFault(f, byDoctor)
}

// remedyOf words the next step for one of the host's faults.
func (h *Host) remedyOf(f *fault) *finding.Remedy {
	var step finding.Step
	switch advice := f.class.Value().advice; {
	case advice == asWorded:
		return f.remedy
	case advice == passedOn && slices.Contains(f.argv, "--root"):
		step = finding.Do("on the machine that has this host's disk mounted, run").By(h.shell().Call(f.argv...))
	case advice == passedOn:
		step = finding.Run(h.shell().Call(f.argv...)).On(h.where())
	case advice == byRepair:
		step = finding.Run(h.command("repair", h.asked)).On(h.where())
	default:
		step = finding.Do("run doctor to see how to fix it").By(h.command("doctor", h.asked)).On(h.where())
	}
	return finding.NeedsPerson.Remedy(step)
}

// notInstalled matches what sh, bash, cmd, PowerShell and nodetrust's own modules say where there is no binary.
var notInstalled = regexp.MustCompile(`nodetrust'?:? (is not installed|(command )?not found|is not recognized)`)

// withoutReport is the next step for a host that has sent no report, for the reason that its carrier gives.
func (h *Host) withoutReport(reason string) *finding.Remedy {
	var step finding.Step
	switch {
	case h.target == "":
		step = finding.Do("look at that part of the input, and fetch the report again")
	case notInstalled.MatchString(reason):
		step = finding.Do("install nodetrust, or put it on the PATH, and fetch the report again").On(h.target)
	case strings.Contains(reason, "'nodetrust.doctor' is not available"):
		step = finding.Do("on the master, put nodetrust's Salt module in file_roots and send it to the minions").
			By(shell.POSIX.Call("salt", "*", "saltutil.sync_modules"))
	default:
		step = finding.Do("fetch its report another way, such as over ssh").
			By(h.shell().Call("nodetrust", "doctor", "--json")).On(h.target)
	}
	return finding.NeedsPerson.Remedy(step)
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

// command is doctor or repair, with the flag that makes it ask this much.
func (h *Host) command(name string, asked inquiry.Asked) shell.Call {
	return h.shell().Call("nodetrust", name).Switch("live", asked == inquiry.Live).
		Switch("sign-in", asked == inquiry.SignIn)
}

// where names the host in advice. A report can claim any host's name, and its carrier knows who sent it.
func (h *Host) where() string { return cmp.Or(h.target, h.Name) }

// shell is the one that a command for this host is typed into.
func (h *Host) shell() shell.Shell { return h.marks.OS.Shell() }
