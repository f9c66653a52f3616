// Package sddl reads and writes Windows security descriptors in their text form,
// so that every decision about them can be tested on any system.
package sddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// SID identifies an account. Names are translated, so only SIDs are compared.
type SID string

// Well-known accounts.
const (
	Everyone           SID = "S-1-1-0"
	CreatorOwner       SID = "S-1-3-0"
	OwnerRights        SID = "S-1-3-4"
	Network            SID = "S-1-5-2"
	Interactive        SID = "S-1-5-4"
	Service            SID = "S-1-5-6"
	Anonymous          SID = "S-1-5-7"
	AuthenticatedUsers SID = "S-1-5-11"
	System             SID = "S-1-5-18"
	LocalService       SID = "S-1-5-19"
	NetworkService     SID = "S-1-5-20"
	Administrators     SID = "S-1-5-32-544"
	Users              SID = "S-1-5-32-545"
	Guests             SID = "S-1-5-32-546"
)

var aliases = map[string]SID{
	"WD": Everyone, "CO": CreatorOwner, "OW": OwnerRights, "NU": Network, "IU": Interactive,
	"SU": Service, "AN": Anonymous, "AU": AuthenticatedUsers, "SY": System, "LS": LocalService,
	"NS": NetworkService, "BA": Administrators, "BU": Users, "BG": Guests,
}

// ParseSID expands a two-letter alias. One that depends on the domain, such as DU, is kept.
func ParseSID(s string) SID { return cmp.Or(aliases[s], SID(s)) }

// IsBroad reports whether s stands for more or less anyone who can log on.
func (s SID) IsBroad() bool {
	domainUsers := strings.HasPrefix(string(s), "S-1-5-21-") && strings.HasSuffix(string(s), "-513")
	return domainUsers || slices.Contains([]SID{Everyone, Network, Interactive, Anonymous, AuthenticatedUsers, Users,
		Guests, "DU"}, s)
}

// ACEType is the first field of an access control entry.
type ACEType string

// The types that decide plain file access.
const (
	Allow ACEType = "A"
	Deny  ACEType = "D"
)

// ACE is one entry of a DACL. Flags and Rights are as SDDL spells them.
type ACE struct {
	Type    ACEType
	Flags   string
	Rights  string
	Trustee SID
	// Condition is the expression of a conditional entry, if any.
	Condition string
}

// HasFlag reports whether the entry carries a two-letter flag such as ID or IO.
func (a ACE) HasFlag(flag string) bool { return slices.Contains(pairs(a.Flags), flag) }

func pairs(s string) []string {
	var out []string
	for ; len(s) >= 2; s = s[2:] {
		out = append(out, s[:2])
	}
	return out
}

// Descriptor is a file's owner, group and DACL.
type Descriptor struct {
	Owner, Group SID
	// NoDACL means that nothing restricts access: everyone has full control.
	NoDACL bool
	// Protected means that nothing is inherited from the parent.
	Protected bool
	ACEs      []ACE
}

// Parse reads a descriptor. A SACL is ignored.
func Parse(s string) (Descriptor, error) {
	d := Descriptor{NoDACL: true}
	for rest := s; rest != ""; {
		if len(rest) < 2 || rest[1] != ':' {
			return Descriptor{}, fmt.Errorf("%q is not a security descriptor", s)
		}
		part, end := rest[0], partEnd(rest)
		body := rest[2:end]
		rest = rest[end:]
		switch part {
		case 'O':
			d.Owner = ParseSID(body)
		case 'G':
			d.Group = ParseSID(body)
		case 'D':
			if err := d.parseDACL(body); err != nil {
				return Descriptor{}, err
			}
		case 'S':
		default:
			return Descriptor{}, fmt.Errorf("%q is not a security descriptor", s)
		}
	}
	return d, nil
}

// partEnd finds the letter that opens the next part: one before a colon outside brackets.
func partEnd(s string) int {
	depth := 0
	for i := 2; i < len(s); i++ {
		depth += bracket(s[i])
		if s[i] == ':' && depth == 0 && i > 2 {
			return i - 1
		}
	}
	return len(s)
}

func bracket(c byte) int {
	switch c {
	case '(':
		return 1
	case ')':
		return -1
	}
	return 0
}

func (d *Descriptor) parseDACL(body string) error {
	flags, _, _ := strings.Cut(body, "(")
	d.NoDACL = strings.Contains(flags, "NO_ACCESS_CONTROL")
	d.Protected = strings.Contains(flags, "P")
	depth, start := 0, 0
	for i := len(flags); i < len(body); i++ {
		if depth == 0 {
			start = i + 1
		}
		if depth += bracket(body[i]); depth > 0 {
			continue
		}
		fields := strings.SplitN(body[min(start, i):i], ";", 7)
		if len(fields) < 6 {
			return fmt.Errorf("the DACL %q has a malformed entry", body)
		}
		ace := ACE{Type: ACEType(fields[0]), Flags: fields[1], Rights: fields[2], Trustee: ParseSID(fields[5])}
		if len(fields) == 7 {
			ace.Condition = fields[6]
		}
		d.ACEs = append(d.ACEs, ace)
	}
	if depth != 0 {
		return fmt.Errorf("the DACL %q has an entry that is not closed", body)
	}
	return nil
}

// String writes the descriptor as SDDL.
func (d Descriptor) String() string {
	var out strings.Builder
	if d.Owner != "" {
		out.WriteString("O:" + string(d.Owner))
	}
	if d.Group != "" {
		out.WriteString("G:" + string(d.Group))
	}
	if d.NoDACL {
		return out.String()
	}
	out.WriteString("D:")
	if d.Protected {
		out.WriteString("P")
	}
	for _, ace := range d.ACEs {
		fmt.Fprintf(&out, "(%s;%s;%s;;;%s", ace.Type, ace.Flags, ace.Rights, ace.Trustee)
		if ace.Condition != "" {
			out.WriteString(";" + ace.Condition)
		}
		out.WriteString(")")
	}
	return out.String()
}
