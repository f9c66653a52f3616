package ownership

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
)

// With an ACL, the group bits of a mode are its mask: the most that any named entry gives.
// These functions change one party's rights and leave the others' as they are, which chmod cannot.

const groupBits machine.Mode = 0o070

func maskOf(p machine.Protection) machine.Mode { return p.Mode & groupBits >> 3 }

func withMask(mode, mask machine.Mode) machine.Mode { return mode&^groupBits | mask<<3 }

// ownMode is the mode with the owning group's real rights in place of the mask.
func ownMode(p machine.Protection) machine.Mode {
	for _, entry := range p.ACL {
		if entry.Tag == machine.ACLOwningGroup {
			return withMask(p.Mode, entry.Rights&maskOf(p))
		}
	}
	return p.Mode
}

// allowsMode takes either reading of an exact mode: Puppet's, which sees the mask, or the owning group's.
func (d *requirements) allowsMode(p machine.Protection) bool {
	own := ownMode(p)
	return own&d.forbidden == 0 &&
		(len(d.modes) == 0 || slices.Contains(d.modes, own) || slices.Contains(d.modes, p.Mode))
}

// nearestMode returns the allowed mode that differs from p's in the fewest bits.
func (d *requirements) nearestMode(p machine.Protection) machine.Mode {
	own := ownMode(p)
	if len(d.modes) == 0 {
		return own &^ d.forbidden
	}
	return slices.MinFunc(d.modes, func(a, b machine.Mode) int {
		return bits.OnesCount32(uint32(a^own)) - bits.OnesCount32(uint32(b^own))
	})
}

// withOwnMode is chmod, but the mask stays wide enough for the named entries that work now.
func withOwnMode(p machine.Protection, mode machine.Mode) machine.Protection {
	group, oldMask := mode&groupBits>>3, maskOf(p)
	mask := group
	p.ACL = slices.Clone(p.ACL)
	for i, entry := range p.ACL {
		if entry.IsNamed() {
			mask |= entry.Rights & oldMask
		} else if entry.Tag == machine.ACLOwningGroup {
			p.ACL[i].Rights = group
		}
	}
	return withMode(p, withMask(mode, mask))
}

// withMode sets the mode, and the entries of the ACL that mirror it.
func withMode(p machine.Protection, mode machine.Mode) machine.Protection {
	p.Mode, p.ACL = mode, p.ACL.WithMode(mode)
	return p
}

// withGrant adds rights to one entry, which it makes if need be. An entry that the
// mask has kept from a right loses that right, so that no one else gains anything.
func withGrant(p machine.Protection, grant machine.ACLEntry) machine.Protection {
	if p.ACL == nil && !grant.IsNamed() {
		return withMode(p, p.Mode|grant.Rights<<3)
	}
	acl := slices.Clone(p.ACL)
	if acl == nil {
		acl = machine.ACL{
			{Tag: machine.ACLOwner},
			{Tag: machine.ACLOwningGroup, Rights: maskOf(p)},
			{Tag: machine.ACLMask},
			{Tag: machine.ACLOther},
		}
	}
	if maskOf(p) == 0 && p.Mode&7 != 0 {
		// Under an empty mask Linux gives the named entries what others have. Any mask would take that away.
		acl = slices.DeleteFunc(acl, machine.ACLEntry.IsNamed)
	}
	unmasked := grant.Rights &^ maskOf(p)
	for i, entry := range acl {
		if entry.IsNamed() || entry.Tag == machine.ACLOwningGroup {
			acl[i].Rights &^= unmasked
		}
	}
	at, exists := slices.BinarySearchFunc(acl, grant, func(a, b machine.ACLEntry) int {
		return cmp.Or(cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.ID, b.ID))
	})
	if exists {
		acl[at].Rights |= grant.Rights
	} else {
		acl = slices.Insert(acl, at, grant)
	}
	p.ACL = acl
	return withMode(p, p.Mode|unmasked<<3)
}

// entriesBeyondMode leaves out the entries that only mirror the mode.
func entriesBeyondMode(acl machine.ACL) machine.ACL {
	return slices.DeleteFunc(slices.Clone(acl), func(e machine.ACLEntry) bool {
		return !e.IsNamed() && e.Tag != machine.ACLOwningGroup
	})
}

// describeACL spells what an ACL adds to the mode, as setfacl would take it.
func describeACL(m *machine.Machine, acl machine.ACL) string {
	var entries []string
	for _, entry := range entriesBeyondMode(acl) {
		var whom string
		switch entry.Tag {
		case machine.ACLUser:
			whom = "user:" + m.UserName(machine.UID(entry.ID))
		case machine.ACLGroup:
			whom = "group:" + m.GroupName(machine.GID(entry.ID))
		default:
			whom = "group:"
		}
		letters := []byte("---")
		for i, right := range []machine.Mode{permission.Read, permission.Write, permission.Search} {
			if entry.Rights&right != 0 {
				letters[i] = "rwx"[i]
			}
		}
		entries = append(entries, fmt.Sprintf("%s:%s", whom, letters))
	}
	return cmp.Or(strings.Join(entries, ","), "none")
}
