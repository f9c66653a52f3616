package ownership

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/sddl"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/fight"
)

// FixOptions say how far Fix may go.
type FixOptions struct {
	// DryRun returns the changes without making them.
	DryRun bool
	// Force makes changes that Puppet would undo. It lifts no other refusal.
	Force bool
}

// Fix makes the smallest changes that satisfy the request's rules, and returns them sorted
// by path. The findings are what it had to leave. If the cached catalog would undo any
// change, it makes none unless forced. A mistake in the rules stops it before any change.
func Fix(m *machine.Machine, request Request, options FixOptions) ([]plan.Change, finding.List, error) {
	var r *repair
	changes, err := plan.Run(m, options.DryRun, func(p *plan.Plan) (err error) {
		if r, err = planRepair(m, request); err == nil && r.mayProceed(options.Force) {
			p.Lock(r.lockDir())
			r.addSteps(p)
		}
		return err
	})
	slices.SortStableFunc(changes, func(a, b plan.Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes, r.s.findings, err
}

// repair is the plan for one request.
type repair struct {
	m *machine.Machine
	s *survey
	// edits are by path without links.
	edits map[string]*edit
	// puppet is what this agent enforces. It is read when there first is something to change.
	puppet    *fight.Field
	puppetErr error
	undone    []undoing
}

// edit is all that changes on one file. It is made in one step.
type edit struct {
	file
	settings []setting
	// from and to are for Unix, and the descriptors for Windows.
	from, to                     machine.Protection
	fromDescriptor, toDescriptor sddl.Descriptor
}

type setting struct {
	attribute fight.Attribute
	from, to  string
}

const aclAttribute fight.Attribute = "acl"

func (e *edit) set(attribute fight.Attribute, from, to string) {
	if from != to {
		e.settings = append(e.settings, setting{attribute, from, to})
	}
}

// undoing is a change that Puppet would take back.
type undoing struct {
	path, resource, message string
	// bySetting marks the work of Puppet's own settings, and not of the catalog.
	bySetting bool
}

func planRepair(m *machine.Machine, request Request) (*repair, error) {
	s, err := newSurvey(m, request)
	r := &repair{m: m, s: s, edits: map[string]*edit{}}
	if err != nil {
		return r, err
	}
	for _, t := range s.chosen() {
		r.openApproaches(t)
	}
	mend := r.mendUnix
	if m.IsWindows() {
		mend = r.mendWindows
	}
	err = s.visit(func(f file) {
		e, err := mend(f)
		if keep(&s.findings, f.named, err); e != nil {
			r.edits[f.Path] = e
		}
	})
	for _, e := range r.deepestFirst() {
		r.vet(e)
	}
	return r, err
}

// openApproaches asks each directory that keeps a reader from t to let it through.
func (r *repair) openApproaches(t *target) {
	for _, a := range r.s.approaches(t) {
		obstacles, err := a.reader.account.OnTheWay(r.m, a.trail)
		if len(obstacles) > 0 {
			err = a.refusal
		}
		if err != nil {
			keep(&r.s.findings, a.named, err)
			continue
		}
		for _, obstacle := range obstacles {
			if i := slices.IndexFunc(a.trail.Searched, func(s machine.Step) bool { return s.Path == obstacle.Path }); i >= 0 {
				dir := r.s.target(a.trail.Searched[i])
				dir.searchers = withReaders(dir.searchers, []reader{a.reader})
			} else {
				r.s.findings.Error(finding.OwnershipUnreadable, a.named, a.named+" stays closed to "+a.reader.name+": "+obstacle.Reason, finding.Manual("name the file itself in place of the link"))
			}
		}
		r.keepApproachOpen(a)
	}
}

// keepApproachOpen stops another rule from closing a directory that lets a reader through now.
func (r *repair) keepApproachOpen(a approach) {
	for _, step := range a.trail.Searched {
		dir := r.s.targets[r.m.PathKey(step.Path)]
		if a.refusal == nil && r.s.inScope(step.Path) && (dir != nil || len(r.s.inherited(step.Path)) > 0) {
			dir = r.s.target(step)
			dir.searchers = withReaders(dir.searchers, []reader{a.reader})
		}
	}
}

// vet drops an edit that cannot be made or would uncover a key, and notes what Puppet would undo of the others.
func (r *repair) vet(e *edit) {
	if err := r.m.CheckAlter(e.Path); err != nil {
		delete(r.edits, e.Path)
		r.s.findings.Error(finding.Refused, e.named, err.Error()+"; it is left as it is", finding.Manual(finding.Advice(err)))
		return
	}
	if key := r.keyBehind(e); key != "" {
		delete(r.edits, e.Path)
		keep(&r.s.findings, e.named, refuseExposure(e.named, fmt.Sprintf("mode %s on %s would open the private key %s to every account", e.to.Mode, e.named, key)))
		return
	}
	for _, u := range r.undoers(e) {
		if u.bySetting {
			r.s.findings.Warn(IDConflict, e.named, u.message, finding.Manual("allow what Puppet sets, or change that setting's {owner, group, mode} in puppet.conf"))
		} else {
			r.undone = append(r.undone, u)
		}
	}
}

func (r *repair) undoers(e *edit) []undoing {
	if r.puppet == nil {
		r.puppet, r.puppetErr = enforced(r.m)
	}
	var found []undoing
	for _, s := range e.settings {
		for _, party := range r.puppet.Undoers(e.Path, e.Info.Kind, s.attribute, s.to) {
			found = append(found, undoing{
				path: e.Path, resource: party.Describe(), bySetting: party.IsSetting(),
				message: fmt.Sprintf("%s would get the %s %s, but %s sets it to %s on the next Puppet run", e.named, s.attribute, s.to, party.Describe(), party.Value),
			})
		}
	}
	return found
}

// mayProceed reports what Puppet would undo, and whether to go ahead even so.
func (r *repair) mayProceed(force bool) bool {
	if r.puppetErr != nil && len(r.edits) > 0 {
		// A broken cache must not stand in the way of a repair.
		r.s.findings.Warn(finding.OwnershipSkipped, "", "could not tell whether Puppet would undo this: "+r.puppetErr.Error(), nil)
	}
	for _, u := range r.undone {
		if force {
			r.s.findings.Warn(IDConflict, u.path, u.message, finding.Manual("change "+u.resource))
		} else {
			r.s.findings.Error(IDConflict, u.path, u.message+", so nothing was changed", finding.Manual("change "+u.resource+", or add --force"))
		}
	}
	return force || len(r.undone) == 0
}

// deepestFirst orders the edits so that a file is closed before its directory opens or changes hands.
func (r *repair) deepestFirst() []*edit {
	return slices.SortedFunc(maps.Values(r.edits), func(a, b *edit) int { return cmp.Compare(b.Path, a.Path) })
}

func (r *repair) addSteps(p *plan.Plan) {
	for _, e := range r.deepestFirst() {
		changes := make([]plan.Change, len(e.settings))
		for i, s := range e.settings {
			action := plan.Action("set-" + s.attribute)
			changes[i] = plan.Change{Action: action, Path: e.Path, Detail: "from " + s.from + " to " + s.to}
		}
		switch {
		case len(changes) == 0:
		case r.m.IsWindows():
			p.SetDescriptor(e.Path, e.fromDescriptor, e.toDescriptor, changes...)
		default:
			p.SetPermissions(e.Step, e.from, e.to, changes...)
		}
	}
}

// lockDir is the nearest directory above the first edit that the caller can write to. For
// root that is one of its own, where no service account can hold the lock or stand in its way.
func (r *repair) lockDir() string {
	if len(r.edits) == 0 {
		return ""
	}
	first := r.edits[slices.Min(slices.Collect(maps.Keys(r.edits)))]
	trail, _ := r.m.Trace(first.Path)
	places := append([]machine.Step{first.Step}, trail.Searched...)
	for _, dir := range slices.Backward(places) {
		const writeAndSearch = 0o300
		ours := dir.Info.IsCallers() && (dir.Info.UID == 0 || dir.Info.Mode&writeAndSearch == writeAndSearch)
		if dir.Info.Kind == machine.Directory && (ours || r.m.IsWindows()) && r.m.CheckAlter(dir.Path) == nil {
			return dir.Path
		}
	}
	return r.m.Dir(first.Path)
}
