package ownership

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// withRemedies gives each fault its remedy. It plans the repair first, so that
// a remedy is automatic only if Fix would really carry it out.
func withRemedies(m *machine.Machine, request Request, faults []fault, atFault placesByTop) finding.List {
	if len(faults) == 0 {
		return nil
	}
	// If planning fails, the command that is advised reports the same error itself.
	planned, _ := planRepair(m, request, atFault)
	a := adviser{
		repair: planned, reversalAt: map[string]*reversal{}, reversalWithin: map[string]*reversal{},
		faultsIn: map[string]int{},
	}
	for _, u := range planned.reversals {
		a.reversalAt[u.path] = &u
		for path := range pathAndParents(m, u.path) {
			a.reversalWithin[path] = &u
		}
	}
	groups := a.group(faults)
	for _, g := range groups {
		a.faultsIn[a.treeOf(g.Subject)] += g.count
	}
	return lists.Map(groups, func(g faultGroup) finding.Finding {
		f := g.finding()
		return f.WithRemedy(a.remedyFor(g.Finding, a.pathToFix(f.Subject)))
	})
}

// withCauses folds each fault of access under that of a directory above it, if that one's remedy cures both.
func withCauses(m *machine.Machine, faults finding.List) finding.List {
	curedAt := map[string]finding.ID{}
	isCurable := func(f finding.Finding) bool { return isAboutAccess(f.ID) && f.Remedy.Needs == finding.NeedsNothing }
	for _, f := range faults {
		if isCurable(f) {
			curedAt[f.Subject] = f.ID
		}
	}
	for i, f := range faults {
		for dir := range pathAndParents(m, f.Subject) {
			if cause, found := curedAt[dir]; found && dir != f.Subject && isCurable(f) {
				faults[i] = f.Following(cause)
			}
		}
	}
	return faults
}

// adviser chooses remedies from a planned repair.
type adviser struct {
	*repair
	// reversalAt holds what Puppet would undo by its path, and reversalWithin also by each directory above that.
	reversalAt, reversalWithin map[string]*reversal
	// faultsIn counts the faults by the tree that holds them.
	faultsIn map[string]int
}

// treeOf returns the top of the closest tree that a rule makes path a part of, or else path.
func (a adviser) treeOf(path string) string {
	if trees := a.s.inherited(path); len(trees) > 0 && a.s.inScope(trees[0].trail.Path) {
		return trees[0].trail.Path
	}
	return path
}

// pathToFix is the path that the command for a fault names. Many faults in one tree share a command.
func (a adviser) pathToFix(subject string) string {
	const fewEnough = 10
	if tree := a.treeOf(subject); a.faultsIn[tree] > fewEnough && a.reversalWithin[tree] == nil {
		return tree
	}
	return subject
}

// remedyFor takes the path that its command is to name.
func (a adviser) remedyFor(f finding.Finding, path string) *finding.Remedy {
	request := a.s.request
	call := request.fixCall(a.m, path)
	if refusal, isRefused := a.refusalFor(f); isRefused {
		return refusal.Remedy.WithCaveat("It cannot be repaired automatically: " + refusal.Message + ".")
	}
	if u := a.reversalFor(f); u != nil {
		change := "change " + u.party.Describe() + ", which would undo a repair"
		if !isAboutAccess(f.ID) {
			return finding.Manual(change)
		}
		// A server that cannot read its key cannot compile the corrected manifest, so this may not wait for Puppet.
		return finding.NeedsPerson.Remedy(finding.Do(change), finding.Do("repair the file in the meantime").By(call)).
			WithCaveat("As long as the cached catalog would undo the repair, the command changes nothing, and says " +
				"how to make the change anyway.")
	}
	if slices.ContainsFunc(request.Policies, func(p Policy) bool { return p.IsStream }) {
		return finding.NeedsPerson.Remedy(
			finding.Do("save the policy to a file, and put its name in place of " + policyPlaceholder).By(call))
	}
	return finding.Automatic(call, fixOp(a.m, request.narrowedTo(path), path))
}

// fixOp lets repair run Fix. It never forces, so what Puppet would undo is refused there too.
func fixOp(m *machine.Machine, request Request, path string) plan.Op {
	return func(_ context.Context, mode plan.Mode) (plan.Done, error) {
		done, _, err := fix(m.WithoutSettingsCache(), request, mode, lockDirAbove(m, path))
		return done, err
	}
}

func isAboutAccess(id finding.ID) bool {
	return id == IDUnreadable || id == finding.OwnershipUnwritable
}

// refusalFor returns why Fix would leave the file, or a directory that keeps an account from it, as it is.
func (a adviser) refusalFor(f finding.Finding) (finding.Finding, bool) {
	for path := range pathAndParents(a.m, f.Subject) {
		if refusal, isRefused := a.refusals[path]; isRefused || !isAboutAccess(f.ID) || len(a.refusals) == 0 {
			return refusal, isRefused
		}
	}
	return finding.Finding{}, false
}

// reversalFor returns a change that Puppet would undo, and that would therefore stop the command for this fault.
func (a adviser) reversalFor(f finding.Finding) *reversal {
	if len(a.reversals) == 0 {
		return nil
	}
	// The repair of a path takes in what is below it and, for access, the directories above it.
	resolved, _ := a.m.Resolve(f.Subject)
	found := a.reversalWithin[resolved]
	for path := range pathAndParents(a.m, resolved) {
		if isAboutAccess(f.ID) {
			found = cmp.Or(found, a.reversalAt[path])
		}
	}
	if !a.s.request.Rule.isEmpty() {
		// The command for a rule covers all of its paths at once.
		found = cmp.Or(found, &a.reversals[0])
	}
	return found
}
