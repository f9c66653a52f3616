package ownership

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

func (f file) accepts(p machine.Protection, needs []need) bool {
	return allows(f.owners, principal{id: uint32(p.UID)}) && allows(f.groups, principal{id: uint32(p.GID)}) &&
		f.allowsMode(p) && p.Mode&f.ignoredWith == 0 &&
		!slices.ContainsFunc(needs, func(n need) bool { return !n.isMet(f.Info.Kind, p) })
}

// editOnUnix returns the edit that one file needs, or nil.
func (r *repair) editOnUnix(f file) (*edit, error) {
	// An ACL has no say for root or the owner, so most files pass without theirs being read.
	dependsOnACL := func(n need) bool { return n.unix.UID != 0 && n.unix.UID != f.Info.UID }
	withoutACL := machine.Protection{Owner: f.Info.Owner, Mode: f.Info.Mode}
	if !slices.ContainsFunc(f.needs, dependsOnACL) && f.accepts(withoutACL, f.needs) {
		return nil, nil
	}
	// A change of owner comes first, since it may be all that the other needs take.
	needs := slices.Clone(f.needs)
	slices.SortStableFunc(needs, func(a, b need) int { return compareTrueFirst(a.handOver, b.handOver) })
	old, err := permission.Of(r.m, f.Place)
	if machine.IsAbsent(err) {
		return nil, nil // a running service has removed it
	}
	if err != nil || f.accepts(old, needs) {
		return nil, err
	}
	if f.refusal != nil {
		return nil, f.refusal
	}
	if f.Info.HasOtherNames() {
		return nil, machine.RefuseHardLinks(f.named)
	}
	to := f.withOwnerAndMode(old)
	for i, n := range needs {
		if to, err = r.grantRights(f, old, to, needs[:i], n); err != nil {
			return nil, err
		}
	}
	if to.Mode&^old.Mode&0o006 != 0 && isPrivateKey(r.m, f.Place) {
		return nil, refuseExposure(f.named,
			fmt.Sprintf("mode %s would open the private key %s to every account", to.Mode, f.named))
	}
	return r.unixEdit(f, old, to), nil
}

func refuseExposure(path, message string) error {
	return finding.Refuse(finding.OwnershipExposed, path, message+", so it is left as it is",
		finding.Manual(
			"give the key its own rule, which keeps it private and names each account that must read it"))
}

func (f file) withOwnerAndMode(p machine.Protection) machine.Protection {
	owner := p.Owner
	if !allows(f.owners, principal{id: uint32(p.UID)}) {
		owner.UID = machine.UID(f.owners[0].id)
	}
	if !allows(f.groups, principal{id: uint32(p.GID)}) {
		owner.GID = machine.GID(f.groups[0].id)
	}
	if p = f.withOwner(p, owner); !f.allowsMode(p) {
		p = withOwnMode(p, f.nearestMode(p))
	}
	return withMode(p, p.Mode&^f.ignoredWith)
}

// withOwner drops setuid and setgid as chown does, or a planted program would run as its new owner.
func (f file) withOwner(p machine.Protection, owner machine.Owner) machine.Protection {
	if p.Owner != owner && f.Info.Kind == machine.File {
		p.Mode &^= 0o6000
	}
	p.Owner = owner
	return p
}

// grantRights lets one more account in, by the first way that keeps the rules and that Puppet would not undo.
func (r *repair) grantRights(f file, old, p machine.Protection, met []need, n need) (machine.Protection, error) {
	if n.isMet(f.Info.Kind, p) {
		return p, nil
	}
	ways := slices.DeleteFunc(r.waysToGrant(f, p, n), func(way machine.Protection) bool {
		return !f.accepts(way, met) || !n.isMet(f.Info.Kind, way)
	})
	if len(ways) == 0 {
		return p, finding.Refuse(n.access.faultID(), f.named,
			fmt.Sprintf("%s is not accessible to %s, and no change that the rules and the file system allow would "+
				"give that access",
				f.named, n.name),
			finding.Manual("change the rule to allow a different owner, group or mode, or add the account to the "+
				"file's group"))
	}
	// Whoever asks for a mode expects ls to show it, and not a wider mask.
	showsMode := func(way machine.Protection) bool { return f.allowsMode(machine.Protection{Mode: way.Mode}) }
	if i := slices.IndexFunc(ways, showsMode); i > 0 {
		ways = slices.Concat(ways[i:i+1], ways[:i], ways[i+1:])
	}
	lasting := slices.IndexFunc(ways, func(way machine.Protection) bool {
		return len(r.reversalsOf(r.unixEdit(f, old, way))) == 0
	})
	return ways[max(lasting, 0)], nil
}

// waysToGrant lists the changes that would let an account in, the least far-reaching first.
// None gives anything to accounts in general.
func (r *repair) waysToGrant(f file, p machine.Protection, n need) []machine.Protection {
	user, rights := n.unix, n.access.rights(f.Info.Kind)
	if n.access == toChange || n.access == toReplace {
		owner := machine.Owner{UID: user.UID, GID: p.GID}
		if n.access == toReplace && !user.In(p.GID) {
			owner.GID = user.GID
		}
		return []machine.Protection{f.withOwner(p, owner)}
	}
	asOwner := func(p machine.Protection) machine.Protection {
		p = f.withOwner(p, machine.Owner{UID: user.UID, GID: p.GID})
		return withMode(p, p.Mode|rights<<6)
	}
	asGroup := func(p machine.Protection) machine.Protection {
		return withGrant(p, machine.ACLEntry{Tag: machine.ACLOwningGroup, Rights: rights})
	}
	// An entry of its own takes the place of whatever the account had through a group.
	byEntry := withGrant(p, machine.ACLEntry{
		Tag: machine.ACLUser, ID: uint32(user.UID), Rights: rights | user.Rights(p),
	})
	hasOwnGroup := r.m.GroupName(user.GID) == user.Name // and not one such as users or nogroup
	var ways []machine.Protection
	add := func(applies bool, way machine.Protection) {
		if applies {
			ways = append(ways, way)
		}
	}
	add(p.UID == user.UID || n.handOver, asOwner(p))
	add(slices.ContainsFunc(p.ACL, func(e machine.ACLEntry) bool {
		return e.Tag == machine.ACLUser && e.ID == uint32(user.UID)
	}), byEntry)
	add(hasOwnGroup && p.GID == user.GID, asGroup(p))
	add(len(f.owners) > 0, asOwner(p))
	add(r.keepsACLs(f.Place), byEntry)
	add(user.In(p.GID), asGroup(p))
	// The old group must have nothing to lose, unless it is root's.
	add(hasOwnGroup && (p.GID == 0 || maskOf(p) == 0),
		asGroup(f.withOwner(p, machine.Owner{UID: p.UID, GID: user.GID})))
	// The owner of a directory can replace all that is in it, which is far more than was asked for.
	add(f.Info.Kind == machine.File && p.UID == 0, asOwner(p))
	return ways
}

// keepsACLs asks each file system once.
func (r *repair) keepsACLs(file machine.Place) bool {
	keeps, _ := r.aclSupport.Get(file.Info.ID.Device, func() (bool, error) {
		_, err := r.m.ACL(file.Path)
		return !errors.Is(err, machine.ErrNoACLs), nil
	})
	return keeps
}

func (r *repair) unixEdit(f file, old, to machine.Protection) *edit {
	e := &edit{file: f, from: old, to: to}
	if old.UID != to.UID {
		e.add(claims.Owner, r.m.UserName(old.UID), r.m.UserName(to.UID))
	}
	if old.GID != to.GID {
		e.add(claims.Group, r.m.GroupName(old.GID), r.m.GroupName(to.GID))
	}
	if old.Mode != to.Mode {
		e.add(claims.Mode, old.Mode.String(), to.Mode.String())
	}
	if !slices.Equal(entriesBeyondMode(old.ACL), entriesBeyondMode(to.ACL)) {
		e.add(aclAttribute, describeACL(r.m, old.ACL), describeACL(r.m, to.ACL))
	}
	return e
}

// keyExposedBy returns a private key that only the directory of e keeps from accounts in general.
func (r *repair) keyExposedBy(e *edit) (key string) {
	if e.Info.Kind != machine.Directory || e.to.Mode&^e.Info.Mode&permission.Search == 0 {
		return ""
	}
	walk(r.m, e.Path, &r.s.findings, func(place machine.Place, _ string) bool {
		mode := place.Info.Mode
		if inner := r.edits[place.Path]; inner != nil {
			mode = inner.to.Mode
		}
		if key == "" && mode&permission.Read != 0 && isPrivateKey(r.m, place) {
			key = place.Path
		}
		return key == "" && mode&permission.Search != 0
	})
	return key
}
