package plan

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// isMoreOpenThan reports whether it lets in someone whom the other keeps out. Root is never kept out.
// Two Windows descriptors that differ are each taken to be more open.
func (a Access) isMoreOpenThan(other Access) bool {
	const forGroupAndOthers, othersRead = 0o066, 0o004
	switch {
	case a.Owner == nil || other.Owner == nil:
		return a.Descriptor != other.Descriptor
	case a.Mode&^other.Mode&forGroupAndOthers != 0:
		return true
	case other.Mode&othersRead != 0:
		return false
	}
	known := other.readers()
	return slices.ContainsFunc(a.readers(), func(r reader) bool { return r.id != 0 && !slices.Contains(known, r) })
}

// reader is a user or a group.
type reader struct {
	isGroup bool
	id      uint32
}

// readers are the owner, who can change the mode, and the users and groups that may read.
func (a Access) readers() []reader {
	const read = 4
	readers := []reader{{id: uint32(a.Owner.UID)}}
	if a.Mode>>3&read == 0 { // With an ACL, these bits limit all of its entries.
		return readers
	}
	acl := a.ACL
	if acl == nil {
		acl = machine.ModeOnlyACL(a.Mode)
	}
	for _, entry := range acl {
		switch {
		case entry.Rights&read == 0:
		case entry.Tag == machine.ACLOwningGroup:
			readers = append(readers, reader{isGroup: true, id: uint32(a.Owner.GID)})
		case entry.IsNamed():
			readers = append(readers, reader{isGroup: entry.Tag == machine.ACLGroup, id: entry.ID})
		}
	}
	return readers
}

// narrowedTo is the access without the bits of the mode that the other lacks.
func (a Access) narrowedTo(other Access) Access {
	a.Mode &= other.Mode
	a.ACL = a.ACL.WithMode(a.Mode)
	return a
}

// noteProtected has a step that closes a file say which bytes it closes.
func (s *Transition) noteProtected(m *machine.Machine) {
	if s.Target.isAccess() && s.Before.isMoreOpenThan(s.After.Access) {
		file, _ := Observe(m, Target{Kind: File, Path: s.Target.Path}) // Without a digest, the file's time decides.
		s.Protects = file.Digest
	}
}

// wouldExpose reports whether taking back a change of access would open bytes that were never open.
func (p *Plan) wouldExpose(h history, now State, r Reversal) (bool, error) {
	if !h.target().isAccess() || !h[0].Before.isMoreOpenThan(now.Access) {
		return false, nil
	}
	path := h.target().Path
	file, err := Observe(p.m, Target{Kind: File, Path: path})
	if err != nil || file.Type != machine.File {
		return false, err
	}
	if i := slices.IndexFunc(h, func(s *Transition) bool { return s.Protects != "" }); i >= 0 {
		return h[i].Protects != file.Digest, nil
	}
	lastChange := p.m.ChangeTime
	if r.WasInterrupted { // The run's own chmod may be later than its record.
		lastChange = p.m.ModTime
	}
	changed, err := lastChange(path)
	return changed.After(r.Recorded), err
}
