package ownership

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// mostListed is how many like faults in one tree get a finding each. More are one finding about the tree.
const mostListed = 100

// faultGroup is the first of some faults that one finding stands for.
type faultGroup struct {
	fault
	count int
}

// faultKind is the same for the faults in a tree that one remedy fits.
type faultKind struct {
	top                   string
	id                    finding.ID
	severity              finding.Severity
	isRefused, isReversed bool
}

func (a adviser) kindOf(f fault) faultKind {
	_, isRefused := a.refusalFor(f.Finding)
	return faultKind{f.top, f.ID, f.Severity, isRefused, a.reversalFor(f.Finding) != nil}
}

func (a adviser) group(faults []fault) (groups []faultGroup) {
	kinds, counts := make([]faultKind, len(faults)), map[faultKind]int{}
	for i, f := range faults {
		kinds[i] = a.kindOf(f)
		counts[kinds[i]]++
	}
	isGrouped := map[faultKind]bool{}
	for i, kind := range kinds {
		// The command for the whole tree would stop at what Puppet would undo, and those for these paths do not.
		needsOwnCommand := !kind.isRefused && !kind.isReversed && a.reversalWithin[kind.top] != nil
		switch {
		case kind.top == "" || counts[kind] <= mostListed || needsOwnCommand:
			groups = append(groups, faultGroup{faults[i], 1})
		case !isGrouped[kind]:
			groups, isGrouped[kind] = append(groups, faultGroup{faults[i], counts[kind]}), true
		}
	}
	return groups
}

func (g faultGroup) finding() finding.Finding {
	f := g.Finding
	if g.count > 1 {
		f.Subject = g.top
		f.Message = fmt.Sprintf("%s in %s have faults like this one: %s", text.Count(g.count, "path"), g.top, f.Message)
	}
	return f
}
