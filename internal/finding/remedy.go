package finding

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Need is what must be supplied before a remedy can be carried out.
type Need string

// The needs.
const (
	// NeedsNothing means that the evidence proves the remedy right, so its command can be run as it is.
	NeedsNothing Need = "nothing"
	// NeedsFingerprint means that a fingerprint must be read on the machine that owns the key.
	NeedsFingerprint Need = "fingerprint"
	// NeedsDecision means that two stories fit, and only the operator can tell which is true.
	NeedsDecision Need = "decision"
	// NeedsPerson means an edit, or another tool's command.
	NeedsPerson Need = "person"
)

// FingerprintPlaceholder stands in a command for the fingerprint that the operator is to read elsewhere.
const FingerprintPlaceholder = "FINGERPRINT"

// Remedy is what cures a finding. A nil Remedy means that there is nothing to do.
type Remedy struct {
	Needs Need `json:"needs"`
	// Host and Argv are those of the step that cures. Host is empty for this machine,
	// and Argv is empty if no command does it.
	Host string   `json:"host"`
	Argv []string `json:"argv"`
	// Steps are all that is to be done, in order.
	Steps []Step `json:"steps"`
	// Caveat is what to make sure of before the first step.
	Caveat string `json:"caveat"`

	// Op, unless nil, lets repair carry the remedy out: at once if it needs nothing, or after a yes to Question.
	Op       Op     `json:"-"`
	Question string `json:"-"`
	// Work, unless empty, is the same for the remedies whose Ops do the same.
	Work string `json:"-"`
	// IsRestart means that its command only starts or restarts the service that the finding is about.
	IsRestart bool `json:"-"`
	// NewSettings goes with IsRestart, and is empty unless the restart gives the daemon other settings.
	NewSettings Trial `json:"-"`
	// Spared are the running services that a restart would take down, until the remedy has been carried out.
	Spared []string `json:"-"`
	// IsNewIdentity means that Op has the machine present another key than the one that it has presented so far.
	IsNewIdentity bool `json:"-"`
	// Setting, unless nil, is the one that Op corrects.
	Setting *Setting `json:"-"`
	// Attempt, unless nil, is tried once by a repair that may ask servers, whatever the remedy needs. It looks for
	// evidence that a check may not gather, and changes nothing without it.
	Attempt Op `json:"-"`
}

// Trial says whether a daemon's new settings can be shown to work before it is restarted with them.
type Trial string

// The trials.
const (
	TriedByAsking Trial = "by asking its server"
	Untried       Trial = "not at all"
)

// Setting is a value for one setting of a file.
type Setting struct{ Path, Name, Value string }

// Op changes the machine that was examined. It is a plan.Op, which this package stands below.
type Op interface{ IsOp() }

// Step is one thing to do: an instruction, a command, or a command with the words that lead up to it.
type Step struct {
	// Host is where to do it, and is empty for this machine.
	Host string `json:"host"`
	// Text holds no command. It must not hold a name that a stranger can choose either, since it may be pasted.
	Text string   `json:"text"`
	Argv []string `json:"argv"`
	// Command is Argv, quoted for the shell that it is typed into.
	Command string `json:"command"`
}

// Do is a step that is only words. Add a command to it with By.
func Do(text string) Step { return Step{Text: text} }

// Run is a step that is only a command.
func Run(call shell.Call) Step { return Step{}.By(call) }

// By gives the step its command.
func (s Step) By(call shell.Call) Step {
	s.Argv, s.Command = call.Argv(), call.String()
	return s
}

// On moves the step to another machine.
func (s Step) On(host string) Step {
	s.Host = host
	return s
}

// String is the step as a sentence that ends in its command.
func (s Step) String() string {
	lead := cmp.Or(s.Text, "run")
	if where := "on " + shell.Local().Quote(s.Host); s.Host != "" && s.Text == "" {
		lead = where
	} else if s.Host != "" {
		lead = where + ", " + s.Text
	}
	if s.Command == "" {
		return lead
	}
	return lead + ": " + s.Command
}

// Remedy returns the remedy that consists of these steps. The last command among them is the one that cures.
func (n Need) Remedy(steps ...Step) *Remedy {
	remedy := &Remedy{Needs: n, Host: steps[len(steps)-1].Host, Steps: steps}
	for _, step := range steps {
		if len(step.Argv) > 0 {
			remedy.Host, remedy.Argv = step.Host, step.Argv
		}
	}
	return remedy
}

// Automatic is the remedy that is one single-purpose command, which the evidence proves right, and op is what that
// command does. Get both from one function of the same values. Findings with the same command share one run of op.
func Automatic(call shell.Call, op Op) *Remedy {
	remedy := ByRepair(call, op)
	remedy.Work = call.String()
	return remedy
}

// ByRepair is Automatic for what has no command of its own. call is repair, which finds the same fault and runs op.
func ByRepair(call shell.Call, op Op) *Remedy {
	remedy := InAnotherRun(call)
	remedy.Op = op
	return remedy
}

// InAnotherRun is the remedy that is one command, which can be run as it is, but not by this run:
// it needs another account, or a server that this run may not ask.
func InAnotherRun(call shell.Call) *Remedy { return NeedsNothing.Remedy(Run(call)) }

// IsAutomatic reports whether repair carries the remedy out without asking.
func (r *Remedy) IsAutomatic() bool { return r.Needs == NeedsNothing && r.Op != nil }

// ByRestart is the remedy for a service that needs nothing but to be started or restarted, as repair --restart does.
func ByRestart(text string, call shell.Call) *Remedy { return ByRestartStep(Do(text).By(call)) }

// ByRestartStep is ByRestart for a step that has its command.
func ByRestartStep(step Step) *Remedy {
	remedy := NeedsPerson.Remedy(step)
	remedy.IsRestart = true
	return remedy
}

// Manual is the remedy that a person carries out from one instruction.
func Manual(text string) *Remedy {
	if text == "" {
		return nil
	}
	return NeedsPerson.Remedy(Do(text))
}

// Decide is the remedy that puts a choice to the operator, in one instruction.
func Decide(text string) *Remedy { return NeedsDecision.Remedy(Do(text)) }

// After returns the remedy with steps in front of its own. The command that cures stays the same.
func (r Remedy) After(steps ...Step) *Remedy {
	r.Steps = slices.Concat(steps, r.Steps)
	return &r
}

// Then returns the remedy with steps behind its own. The command that cures stays the same.
func (r Remedy) Then(steps ...Step) *Remedy {
	r.Steps = slices.Concat(r.Steps, steps)
	return &r
}

// CuredBy returns the remedy with another command in place of the one that cures.
func (r Remedy) CuredBy(call shell.Call) *Remedy {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if step.Host == r.Host && slices.Equal(step.Argv, r.Argv) {
			r.Steps[i] = step.By(call)
		}
	}
	r.Argv = call.Argv()
	return &r
}

// AsNewIdentity returns the remedy, marked as one that no timer may carry out.
func (r Remedy) AsNewIdentity() *Remedy {
	r.IsNewIdentity = true
	return &r
}

// Asking returns the remedy with a question for a terminal, and the Op that a yes carries out.
func (r Remedy) Asking(question string, op Op) *Remedy {
	r.Question, r.Op = question, op
	return &r
}

// WithCaveat returns the remedy with something to make sure of first.
func (r Remedy) WithCaveat(caveat string) *Remedy {
	r.Caveat = caveat
	return &r
}

// Sparing returns the remedy with the warning not to restart services that work only with what they have in memory.
func (r Remedy) Sparing(services ...string) *Remedy {
	if r.Spared = services; len(services) > 0 && r.Needs != NeedsNothing {
		r.Caveat = strings.TrimSpace(r.Caveat + " Do not restart " + strings.Join(services, " or ") +
			" before this is settled. It may still be working, with the key that it has in memory.")
	}
	return &r
}

// IsOneCommand reports whether the remedy is a single command for this machine, with no words before it.
func (r *Remedy) IsOneCommand() bool {
	return r != nil && len(r.Steps) == 1 && r.Steps[0].Host == "" && r.Steps[0].Text == ""
}

// Equal reports whether two remedies say the same.
func (r *Remedy) Equal(other *Remedy) bool {
	return r == other || r != nil && other != nil && r.Caveat == other.Caveat && r.String() == other.String()
}

// Lines returns each step as text. Scripts rely on a fix that starts with "nodetrust" being
// a whole command, so any remedy but a single command starts with words.
func (r *Remedy) Lines() []string {
	if r == nil {
		return nil
	}
	if r.IsOneCommand() {
		return []string{r.Steps[0].Command}
	}
	lines := make([]string, len(r.Steps))
	for i, step := range r.Steps {
		lines[i] = step.String()
	}
	return lines
}

// String is the remedy on one line, as a finding's "fix" has it.
func (r *Remedy) String() string { return strings.Join(r.Lines(), "; ") }
