package ownership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// FixOptions say how far Fix may go. Force makes changes that Puppet would undo, and lifts no other refusal.
type FixOptions = plan.Mode

// Fix makes the smallest changes that satisfy the request's rules, and returns them sorted
// by path. The findings are what it had to leave. If the cached catalog would undo any
// change, it makes none unless forced. A mistake in the rules stops it before any change.
func Fix(m *machine.Machine, request Request, options FixOptions) ([]plan.Change, finding.List, error) {
	done, err := Apply(m, request, options)
	return done.Changes, done.Findings, err
}

// Apply is Fix, and also returns the services that have gained access which they lacked.
func Apply(m *machine.Machine, request Request, options FixOptions) (plan.Done, error) {
	done, r, err := fix(m, request, options, "")
	if err == nil && len(r.edits) == 0 {
		r.pointToConflicts()
		done.Findings = r.s.findings
	}
	slices.SortStableFunc(done.Changes, func(a, b plan.Change) int { return cmp.Compare(a.Path, b.Path) })
	return done, err
}

// fix is Apply, less the advice for when there is nothing to change. It returns the plan that it followed.
// lockDir is empty, unless a check has just found the work.
func fix(m *machine.Machine, request Request, options FixOptions, lockDir string) (plan.Done, *repair, error) {
	r := &repair{s: &survey{}}
	build := func(p *plan.Plan) (err error) {
		if r, err = planRepair(m, request, nil); err == nil && r.mayProceed(options.Force) && len(r.edits) > 0 {
			p.Lock(lockDirAbove(m, r.ordered[len(r.ordered)-1].Path))
			r.addSteps(p)
		}
		return err
	}
	changes, err := plan.RunUnder(m, options, lockDir, build)
	done := plan.Done{Changes: changes, Findings: r.s.findings}
	if err == nil && len(changes) > 0 {
		r.adviseAftermath(&done)
	}
	return done, r, err
}

// repair is the plan for one request.
type repair struct {
	m *machine.Machine
	s *survey
	// edits are by path without links. ordered has them so that a file is closed before its directory opens or
	// changes hands.
	edits   map[string]*edit
	ordered []*edit
	// puppet is what this agent enforces. It is read when there first is something to change.
	puppet    *claims.Index
	puppetErr error
	// reversals are the changes that the cached catalog would undo.
	reversals []reversal
	// refusals say why a path, as it is named, is left as it is.
	refusals map[string]finding.Finding
	// aclSupport is by device.
	aclSupport parallel.Memo[uint64, bool]
}

// edit is all that changes on one file. It is made in one step.
type edit struct {
	file
	changes []attributeChange
	// from and to are for Unix, and the descriptors for Windows.
	from, to                     machine.Protection
	fromDescriptor, toDescriptor *sddl.Descriptor
}

// attributeChange is the old and the new value of one attribute, as the operator is shown them.
type attributeChange struct {
	attribute claims.Attribute
	from, to  string
}

const aclAttribute claims.Attribute = "acl"

var actions = map[claims.Attribute]plan.Action{
	claims.Owner: SetOwner, claims.Group: SetGroup, claims.Mode: SetMode, aclAttribute: SetACL,
}

func (e *edit) add(attribute claims.Attribute, from, to string) {
	e.changes = append(e.changes, attributeChange{attribute, from, to})
}

// reversal is a change that Puppet would take back on its next run.
type reversal struct {
	path    string
	party   claims.Party
	message string
}

// planRepair walks the request's trees, unless a check has just listed what is at fault in them.
func planRepair(m *machine.Machine, request Request, atFault placesByTop) (*repair, error) {
	s, err := newSurvey(m, request)
	s.shortlist = atFault
	r := &repair{m: m, s: s, edits: map[string]*edit{}, refusals: map[string]finding.Finding{}}
	if err != nil {
		return r, err
	}
	for _, t := range s.selected() {
		r.openRoutes(t)
	}
	editFor := r.editOnUnix
	if m.IsWindows() {
		editFor = r.editOnWindows
	}
	err = s.visit(func(f file) {
		e, err := editFor(f)
		if r.leave(f.named, err); e != nil {
			r.edits[f.Path] = e
		}
	})
	r.ordered = slices.SortedFunc(maps.Values(r.edits), func(a, b *edit) int { return cmp.Compare(b.Path, a.Path) })
	r.ordered = slices.DeleteFunc(r.ordered, func(e *edit) bool {
		r.reviewEdit(e)
		return r.edits[e.Path] == nil
	})
	return r, err
}

// leave records why a path stays as it is. It does nothing if err is nil.
func (r *repair) leave(named string, err error) {
	recordError(&r.s.findings, named, err)
	if refusal, ok := finding.Refusal(err); ok {
		r.refusals[named] = refusal
	}
}

// openRoutes asks each directory that keeps an account from t to let it through.
func (r *repair) openRoutes(t *target) {
	for _, a := range r.s.routes(t) {
		obstacles, err := a.need.unix.OnTheWay(r.m, a.trail)
		if len(obstacles) > 0 {
			err = a.refusal
		}
		if err != nil {
			r.leave(a.named, err)
			continue
		}
		for _, obstacle := range obstacles {
			isObstacle := func(s machine.Place) bool { return s.Path == obstacle.Path }
			if i := slices.IndexFunc(a.trail.Searched, isObstacle); i >= 0 {
				r.letPass(a.trail.Searched[i], a.need)
			} else {
				r.leave(a.named, finding.Refuse(a.need.access.faultID(), a.named,
					a.named+" still cannot be reached by "+a.need.name+": "+obstacle.Reason,
					finding.Manual("give the path of the file itself, in place of the link")))
			}
		}
		r.keepRouteOpen(a)
	}
}

func (r *repair) letPass(dir machine.Place, n need) {
	t := r.s.target(dir)
	t.passage = withNeeds(t.passage, need{account: n.account, access: toEnter, daemon: n.daemon})
}

// keepRouteOpen stops another rule from closing a directory that lets an account through now.
func (r *repair) keepRouteOpen(a route) {
	for _, step := range a.trail.Searched {
		hasRule := r.s.targets[r.m.PathKey(step.Path)] != nil || len(r.s.inherited(step.Path)) > 0
		if a.refusal == nil && r.s.inScope(step.Path) && hasRule {
			r.letPass(step, a.need)
		}
	}
}

// reviewEdit drops an edit that cannot be made or would uncover a key, and notes what Puppet would undo of the others.
func (r *repair) reviewEdit(e *edit) {
	if frozen, ok := errors.AsType[*machine.FrozenError](r.m.CheckPlace(e.Place)); ok {
		delete(r.edits, e.Path)
		r.leave(e.named,
			finding.Refuse(finding.Refused, e.named, frozen.Error()+". It was left as it is", frozen.Remedy()))
		return
	}
	if key := r.keyExposedBy(e); key != "" {
		delete(r.edits, e.Path)
		r.leave(e.named,
			refuseExposure(e.named,
				fmt.Sprintf("mode %s on %s would open the private key %s to every account", e.to.Mode, e.named, key)))
		return
	}
	for _, u := range r.reversalsOf(e) {
		if u.party.IsSetting() {
			r.s.findings.AddAs(finding.Warning, finding.OwnershipConflict, e.named, u.message,
				finding.Manual("change the rule to allow what Puppet sets, or change that setting's {owner, group, "+
					"mode} in puppet.conf"))
		} else {
			r.reversals = append(r.reversals, u)
		}
	}
}

func (r *repair) reversalsOf(e *edit) []reversal {
	if r.puppet == nil {
		r.puppet, r.puppetErr = loadAgentClaims(r.m)
	}
	var found []reversal
	for _, s := range e.changes {
		for _, party := range r.puppet.WouldUndo(e.Path, e.Info.Kind, s.attribute, s.to) {
			found = append(found, reversal{
				path: e.Path, party: party,
				message: fmt.Sprintf("%s would get the %s %s, but %s sets it to %s on the next Puppet run", e.named,
					s.attribute, s.to, party.Describe(), party.Value),
			})
		}
	}
	return found
}

// mayProceed reports what Puppet would undo, and whether to go ahead even so.
func (r *repair) mayProceed(force bool) bool {
	if r.puppetErr != nil && len(r.edits) > 0 {
		// A broken cache must not stand in the way of a repair.
		r.s.findings.AddAs(finding.Warning, finding.OwnershipSkipped, "",
			"could not tell whether Puppet would undo this: "+r.puppetErr.Error(), nil)
	}
	for _, u := range r.reversals {
		if force {
			r.s.findings.AddAs(finding.Warning, finding.OwnershipConflict, u.path, u.message,
				finding.Manual("change "+u.party.Describe()))
		} else {
			r.s.findings.Add(finding.OwnershipConflict, u.path,
				u.message+", so nothing was changed. To make the change anyway, "+
					"until the next Puppet run, add --force", finding.Manual("change "+u.party.Describe()))
		}
	}
	return force || len(r.reversals) == 0
}

// adviseAftermath says which services have gained access that they lacked, and which change will not last.
func (r *repair) adviseAftermath(done *plan.Done) {
	isAdvised := map[string]bool{}
	for _, e := range r.ordered {
		for _, n := range e.needs {
			switch {
			case r.m.IsWindows() || n.isMet(e.Info.Kind, e.from):
			case n.access == toConnect:
				done.Findings.AddAs(finding.Info, IDUnreadable, e.named,
					fmt.Sprintf("Salt creates %s again each time it starts, so "+
						"this change lasts only until then. To make it permanent, add %s to the group %s",
						e.named, n.name, r.m.GroupName(e.Info.GID)), nil)
			case n.daemon != nil && !isAdvised[n.daemon.service]:
				isAdvised[n.daemon.service] = true
				done.AdviseRestart(n.daemon.service,
					n.daemon.service+" could not use some of its files. If it has stopped or still fails, restart it",
					finding.Run(n.daemon.restart))
			}
		}
	}
}

func (r *repair) addSteps(p *plan.Plan) {
	p.Grow(len(r.ordered))
	for _, e := range r.ordered {
		changes := lists.Map(e.changes, func(s attributeChange) plan.Change {
			return plan.Change{Action: actions[s.attribute], Path: e.Path, Detail: "from " + s.from + " to " + s.to}
		})
		switch {
		case len(changes) == 0:
		case r.m.IsWindows():
			p.SetDescriptor(e.Path, *e.fromDescriptor, *e.toDescriptor, changes...)
		default:
			p.SetPermissions(e.Place, e.from, e.to, changes...)
		}
	}
}

// lockDirAbove is the nearest directory above path that the caller can write to. For
// root that is one of its own, where no service account can hold the lock or stand in its way.
func lockDirAbove(m *machine.Machine, path string) string {
	trail, _ := m.Trace(path)
	for _, dir := range slices.Backward(append([]machine.Place{trail.Place}, trail.Searched...)) {
		const writeAndSearch = 0o300
		ours := dir.Info.IsCallers() && (dir.Info.UID == 0 || dir.Info.Mode&writeAndSearch == writeAndSearch)
		if dir.Info.Kind == machine.Directory && (ours || m.IsWindows()) && m.CheckPlace(dir) == nil {
			return dir.Path
		}
	}
	return m.Dir(path)
}
