package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// advice is what a report has told the operator so far, so that it tells nothing twice.
type advice struct {
	clockChecks []string
	lastNote    string
	// steps are numbered through the whole report, so that one list can point to a step of another.
	steps   int
	numbers map[stepKey]int
}

type stepKey struct{ host, text, command string }

func keyOf(step finding.Step) stepKey { return stepKey{step.Host, step.Text, step.Command} }

// remedy prints each command alone on its line. Only for a program does a single one follow "fix:".
func (p *printer) remedy(remedy *finding.Remedy) {
	if remedy == nil {
		return
	}
	p.caveat(remedy.Caveat)
	steps := slices.Clone(remedy.Steps)
	for i, step := range steps {
		if step.Host != "" && p.isThisHost != nil && p.isThisHost(step.Host) {
			steps[i].Host = ""
		}
	}
	switch first := steps[0]; {
	case len(steps) > 1:
		p.numberedSteps(steps)
	case first.Host == "" && first.Text == "" && p.width == 0:
		p.line("  fix: %s", first.Command)
	default:
		p.step("  fix: ", first, false)
	}
}

// caveat says once what holds for the whole machine. What holds for one fix is marked at each.
func (p *printer) caveat(caveat string) {
	clock, note := finding.CutClockCheck(caveat)
	if slices.Contains(p.said.clockChecks, clock) {
		clock = ""
	} else {
		p.said.clockChecks = append(p.said.clockChecks, clock)
	}
	if note != "" && note == p.said.lastNote {
		note = "The note above holds here too."
	} else if clock+note != "" {
		p.said.lastNote = note
	}
	if clock+note != "" {
		p.prose("  note: ", strings.TrimSpace(clock+" "+note))
	}
}

// numberedSteps prints a list, in which the steps that an earlier list has are only pointed to.
func (p *printer) numberedSteps(steps []finding.Step) {
	if n, pointer := p.said.pointerTo(steps); n == len(steps) {
		p.line("  fix: %s", pointer)
		return
	}
	p.line("  fix:")
	numbers, wasElsewhere := map[stepKey]int{}, false
	for len(steps) > 0 {
		p.said.steps++
		lead := fmt.Sprintf("    %d. ", p.said.steps)
		n, pointer := p.said.pointerTo(steps)
		if n > 0 {
			p.line("%s%s", lead, pointer)
		} else {
			p.step(lead, steps[0], wasElsewhere)
			n, numbers[keyOf(steps[0])] = 1, p.said.steps
		}
		wasElsewhere, steps = steps[n-1].Host != "", steps[n:]
	}
	if p.said.numbers == nil {
		p.said.numbers = map[stepKey]int{}
	}
	maps.Copy(p.said.numbers, numbers)
}

// pointerTo counts the steps at the start of a list that have been printed in that order, and says where.
func (a advice) pointerTo(steps []finding.Step) (n int, pointer string) {
	first := a.numbers[keyOf(steps[0])]
	for first > 0 && n < len(steps) && a.numbers[keyOf(steps[n])] == first+n {
		n++
	}
	hasCommand := func(step finding.Step) bool { return step.Command != "" }
	switch {
	case n < len(steps) && !slices.ContainsFunc(steps[:n], hasCommand):
		return 0, "" // Words such as "if it answers" mean something only among their own steps.
	case n == 1:
		return n, fmt.Sprintf("As in step %d.", first)
	case n == 2:
		return n, fmt.Sprintf("As in steps %d and %d.", first, first+1)
	}
	return n, fmt.Sprintf("As in steps %d to %d.", first, first+n-1)
}

// step says where a step is done, if that is elsewhere or the step before it was.
func (p *printer) step(lead string, step finding.Step, wasElsewhere bool) {
	words := cmp.Or(step.Text, "run")
	switch {
	case step.Host != "":
		words = "on " + shell.Local().Quote(step.Host) + ", " + words
	case wasElsewhere:
		words = "on this machine, " + words
	}
	words = text.Capitalised(words)
	if step.Command == "" {
		p.prose(lead, text.Sentence(words, ""))
		return
	}
	p.prose(lead, words+":")
	p.line("%*s%s", len(lead)+2, "", step.Command)
}
