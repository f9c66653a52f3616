package sddl

import (
	"slices"
	"strings"
)

// Only returns a protected DACL with full control for SYSTEM, Administrators and
// also. The entries of a directory's are inherited by what is made in it.
func Only(also SID, directory bool) Descriptor {
	d := Descriptor{Protected: true}
	for _, sid := range []SID{System, Administrators, also} {
		ace := ACE{Type: Allow, Rights: "FA", Trustee: sid}
		if directory {
			ace.Flags = "OICI"
		}
		if sid != "" && !slices.Contains(d.ACEs, ace) {
			d.ACEs = append(d.ACEs, ace)
		}
	}
	return d
}

// Administrative returns a descriptor that names no account of a person, not even as the owner.
func Administrative(directory bool) Descriptor {
	d := Only("", directory)
	d.Owner = Administrators
	return d
}

// Private returns d without what it allows to broad groups such as Users. Entries
// for named accounts stay, and SYSTEM, Administrators and keep do not lose the
// access that they had through such a group.
func (d Descriptor) Private(keep SID) Descriptor {
	isBroad := func(a ACE) bool { return a.Type != Deny && a.Trustee.IsBroad() }
	if !d.NoDACL && !slices.ContainsFunc(d.ACEs, isBroad) {
		return d
	}
	private := Descriptor{Owner: d.Owner, Group: d.Group, Protected: true}
	for _, ace := range d.ACEs {
		if !isBroad(ace) {
			// With inheritance cut, an inherited entry lives on only as an explicit one.
			ace.Flags = strings.Join(slices.DeleteFunc(pairs(ace.Flags), func(f string) bool { return f == "ID" }), "")
			private.ACEs = append(private.ACEs, ace)
		}
	}
	for _, ace := range Only(keep, false).ACEs {
		if !slices.ContainsFunc(private.ACEs, func(a ACE) bool { return a.Trustee == ace.Trustee }) {
			private.ACEs = append(private.ACEs, ace)
		}
	}
	return private
}
