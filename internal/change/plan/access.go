package plan

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// SetPermissions plans to change the owner, mode and ACL of a file that the caller has examined, also with CheckPlace.
// It reads nothing, so it suits large trees. The step fails if another file has taken that one's place.
func (p *Plan) SetPermissions(examined machine.Place, from, to machine.Protection, changes ...Change) {
	s := Transition{
		Changes: changes, Target: Target{Kind: Permissions, Path: examined.Path},
		Before: permissionsState(from), After: permissionsState(to), examined: examined.Info.ID, isUnfrozen: true,
	}
	isReplacement := func(i int) bool { return !p.steps[i].Target.isAccess() }
	if slices.ContainsFunc(p.stepsAt[p.locate(s.Target)], isReplacement) {
		s.examined = machine.FileID{}
	}
	p.Add(s)
}

func permissionsState(p machine.Protection) State {
	return State{Exists: true, Access: Access{Owner: &p.Owner, Mode: p.Mode, ACL: p.ACL}}
}

// SetOwnerAndMode plans a chown and chmod of the file or directory that change.Path leads to.
func (p *Plan) SetOwnerAndMode(change Change, owner machine.Owner, mode machine.Mode) error {
	trail, err := p.m.Trace(change.Path)
	if err := cmp.Or(trail.RefusePlanted(change.Path), err); err != nil {
		return err
	}
	before, err := p.expect(Target{Kind: Permissions, Path: trail.Path})
	if err != nil {
		return err
	}
	if err := p.m.CheckPlace(trail.Place); err != nil {
		return err
	}
	from := machine.Protection{Owner: *cmp.Or(before.Owner, &trail.Info.Owner), Mode: before.Mode, ACL: before.ACL}
	p.SetPermissions(trail.Place, from, machine.Protection{Owner: owner, Mode: mode, ACL: from.ACL.WithMode(mode)},
		change)
	return nil
}

// SetDescriptor plans to change the Windows owner, group and DACL of a path without links.
func (p *Plan) SetDescriptor(path string, from, to sddl.Descriptor, changes ...Change) {
	p.Add(Transition{
		Changes: changes, Target: Target{Kind: DACL, Path: path},
		Before: State{Exists: true, Access: Access{Descriptor: from.String()}},
		After:  State{Exists: true, Access: Access{Descriptor: to.String()}},
	})
}
