package ownership

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// pendingChange is a value that Puppet will set on its next run.
type pendingChange struct {
	attribute claims.Attribute
	party     claims.Party
}

// warnOfRelapse warns of a sound file that the cached catalog will break, as it will after a forced repair.
func (s *survey) warnOfRelapse(puppet *claims.Index, f file) {
	pending := s.pendingChanges(puppet, f.Place)
	if len(pending) == 0 {
		return
	}
	now, err := permission.Of(s.m, f.Place)
	recordUnlessGone(&s.findings, f.named, err)
	next := now
	for _, change := range pending {
		next = change.applyTo(s.m, f.Info.Kind, next)
	}
	if err != nil || !f.accepts(now, f.needs) || f.accepts(next, f.needs) {
		return
	}
	harm := "make it break the ownership rules"
	if i := slices.IndexFunc(f.needs, func(n need) bool { return !n.isMet(f.Info.Kind, next) }); i >= 0 {
		harm = "lock " + f.needs[i].name + " out of it"
	}
	settings := lists.Map(pending, func(c pendingChange) string {
		return fmt.Sprintf("%s sets its %s to %s", c.party.Describe(), c.attribute, c.party.Value)
	})
	parties := slices.Compact(lists.Map(pending, func(c pendingChange) string { return c.party.Describe() }))
	s.findings.AddAs(finding.Warning, finding.OwnershipConflict, f.named,
		fmt.Sprintf("%s is correct now, but the next Puppet run will %s: %s", f.named, harm, text.Join(settings)),
		finding.Manual("change "+text.Join(parties)+" before the next Puppet run"))
}

// pendingChanges leaves out what another resource sets back in the same run, which is a conflict of its own.
func (s *survey) pendingChanges(puppet *claims.Index, file machine.Place) []pendingChange {
	if s.m.IsWindows() || !puppet.HasCatalog() {
		return nil
	}
	var pending []pendingChange
	add := func(attribute claims.Attribute, value string) {
		for _, party := range puppet.WouldUndo(file.Path, file.Info.Kind, attribute, value) {
			isRival := func(other claims.Party) bool { return other.Resource != party.Resource }
			rivals := puppet.WouldUndo(file.Path, file.Info.Kind, attribute, party.Value)
			if !party.IsSetting() && !slices.ContainsFunc(rivals, isRival) {
				pending = append(pending, pendingChange{attribute, party})
			}
		}
	}
	add(claims.Owner, s.m.UserName(file.Info.UID))
	add(claims.Group, s.m.GroupName(file.Info.GID))
	add(claims.Mode, file.Info.Mode.String())
	return pending
}

// applyTo changes nothing for an account that does not exist, since Puppet would fail to set it.
func (c pendingChange) applyTo(m *machine.Machine, kind machine.Kind, p machine.Protection) machine.Protection {
	switch c.attribute {
	case claims.Owner:
		if owner, err := findUser(m, c.party.Value); err == nil {
			p.UID = machine.UID(owner.id)
		}
	case claims.Group:
		if group, err := findGroup(m, c.party.Value); err == nil {
			p.GID = machine.GID(group.id)
		}
	default:
		if spec, err := chmod.Parse(c.party.Value); err == nil {
			p = withMode(p, spec.Apply(p.Mode, kind == machine.Directory))
		}
	}
	return p
}

// pointToConflicts tells whoever finds nothing to change why the trouble may keep coming back.
func (r *repair) pointToConflicts() {
	m := r.m.WithSettingsCache()
	// What cannot be read of Puppet's files is for Conflicts to report, and must not fail a repair.
	_, found, err := Conflicts(m, Evidence{})
	if errors.Is(err, finding.ErrNotApplicable) {
		return
	}
	for _, conflict := range found.With(finding.OwnershipConflict) {
		if r.s.concerns(conflict.Subject) {
			r.s.findings.AddAs(finding.Warning, finding.OwnershipConflict, conflict.Subject,
				"there is nothing to change now, but "+conflict.Subject+" keeps changing: "+conflict.Message,
				conflict.Remedy)
		}
	}
	if puppet, _ := loadAgentClaims(m); puppet.HasCatalog() {
		recordError(&r.s.findings, "", r.s.visit(func(f file) { r.s.warnOfRelapse(puppet, f) }))
	}
}

// concerns reports whether a conflict at path, which may be over a tree, bears on the request.
// A request that names no rule and no path is about the whole machine.
func (s *survey) concerns(path string) bool {
	if len(s.request.Paths)+len(s.request.Policies)+len(s.request.Profiles) == 0 {
		return true
	}
	isBelow := func(t *target) bool { return s.m.Within(path, t.Path) }
	return s.inScope(path) && len(s.inherited(path)) > 0 || slices.ContainsFunc(s.selected(), isBelow)
}
