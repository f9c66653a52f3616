package sddl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The rights to a file that nodetrust asks about.
const (
	readData    = 0x1
	writeData   = 0x2
	appendData  = 0x4
	deleteChild = 0x40
	// takeOver is WRITE_DAC and WRITE_OWNER, either of which leads to every other right.
	takeOver = 0xc0000
	fullSet  = 0x1f01ff
)

// namedRights holds what each two-letter right means for a file, with the generic ones mapped.
var namedRights = map[string]uint64{
	"FA": fullSet, "FR": 0x120089, "FW": 0x120116, "FX": 0x1200a0,
	"GA": fullSet, "GR": 0x120089, "GW": 0x120116, "GX": 0x1200a0,
	"CC": 0x1, "DC": 0x2, "LC": 0x4, "SW": 0x8, "RP": 0x10, "WP": 0x20, "DT": 0x40, "LO": 0x80, "CR": 0x100,
	"SD": 0x10000, "RC": 0x20000, "WD": 0x40000, "WO": 0x80000,
	"KA": 0xf003f, "KR": 0x20019, "KW": 0x20006, "KX": 0x20019,
}

func (a ACE) mask() (uint64, error) {
	if mask, err := strconv.ParseUint(a.Rights, 0, 32); err == nil {
		for i, generic := range []string{"GA", "GX", "GW", "GR"} {
			if mask&(1<<(28+i)) != 0 {
				mask |= namedRights[generic]
			}
		}
		return mask, nil
	}
	var mask uint64
	for _, name := range pairs(a.Rights) {
		if namedRights[name] == 0 {
			return 0, fmt.Errorf("its DACL holds the unknown right %q", name)
		}
		mask |= namedRights[name]
	}
	return mask, nil
}

// Token is the SIDs that a logon holds, its own first.
type Token []SID

// TokenOf adds the groups that Windows gives every logon of an account.
func TokenOf(account SID, groups []SID) Token {
	token := append(Token{account, Everyone}, groups...)
	if account != Everyone && account != Anonymous && account != Guests {
		token = append(token, AuthenticatedUsers, Users)
	}
	if account == System {
		token = append(token, Administrators)
	}
	if account == LocalService || account == NetworkService || strings.HasPrefix(string(account), "S-1-5-80-") {
		token = append(token, Service)
	}
	return token
}

// CanRead reports whether the DACL lets a token read the file's data, and which
// trustee's entry denies it, if one does. The first entry that speaks of the right decides.
func (d Descriptor) CanRead(token Token) (allowed bool, deniedAs SID, err error) {
	return d.allows(token, readData)
}

// CanWrite is CanRead for the right to write a file's data, or to make a file in a directory.
func (d Descriptor) CanWrite(token Token) (allowed bool, deniedAs SID, err error) {
	return d.allows(token, writeData)
}

func (d Descriptor) allows(token Token, right uint64) (bool, SID, error) {
	for _, ace := range d.ACEs {
		isOwner := ace.Trustee == OwnerRights && slices.Contains(token, d.Owner)
		if ace.HasFlag("IO") || !isOwner && !slices.Contains(token, ace.Trustee) {
			continue
		}
		switch mask, err := ace.mask(); {
		case err != nil:
			return false, "", err
		case mask&right == 0:
		case ace.Type == Allow:
			return true, "", nil
		case ace.Type == Deny:
			return false, ace.Trustee, nil
		default:
			return false, "", fmt.Errorf("its DACL has an entry of type %s, whose condition only Windows can work out",
				ace.Type)
		}
	}
	return d.NoDACL, "", nil
}

// OpenTo lists the broad groups whose own entries let them read, write or take over the file.
func (d Descriptor) OpenTo() ([]SID, error) {
	if d.NoDACL {
		return []SID{Everyone}, nil
	}
	var open []SID
	for _, ace := range d.ACEs {
		if !ace.Trustee.IsBroad() || slices.Contains(open, ace.Trustee) {
			continue
		}
		allowed, _, err := d.allows(Token{ace.Trustee}, readData|writeData|takeOver)
		if err != nil {
			return nil, err
		}
		if allowed {
			open = append(open, ace.Trustee)
		}
	}
	return open, nil
}

// Writers lists the accounts that may change the file or directory, or take it over. Its owner is one of them.
func (d Descriptor) Writers() ([]SID, error) {
	if d.NoDACL {
		return []SID{Everyone}, nil
	}
	writers := []SID{d.Owner}
	for _, ace := range d.ACEs {
		mask, err := ace.mask()
		if err != nil {
			return nil, err
		}
		if ace.Type != Deny && !ace.HasFlag("IO") && mask&(writeData|appendData|deleteChild|takeOver) != 0 {
			writers = append(writers, ace.Trustee)
		}
	}
	return writers, nil
}

// NamesOnlyThoseOf reports whether each account that has an entry in d has one in other too.
func (d Descriptor) NamesOnlyThoseOf(other Descriptor) bool {
	return !slices.ContainsFunc(d.ACEs, func(ace ACE) bool {
		isSameAccount := func(theirs ACE) bool { return theirs.Trustee == ace.Trustee }
		return ace.Trustee != other.Owner && !slices.ContainsFunc(other.ACEs, isSameAccount)
	})
}

// ShowsChange reports whether d, as read back from a file, has the effect of the change from
// before to after. The text cannot be compared, since Windows may spell and merge entries anew.
func (d Descriptor) ShowsChange(before, after Descriptor) bool {
	if after.Owner != before.Owner && d.Owner != after.Owner || after.Group != before.Group && d.Group != after.Group {
		return false
	}
	isMadePrivate := after.isPrivate() && !before.isPrivate()
	if isMadePrivate && !d.isPrivate() {
		return false
	}
	for _, ace := range after.ACEs {
		if isMadePrivate && ace.Trustee == Administrators {
			continue // Their entry only comes with that change, and they can take any file over without it.
		}
		for _, right := range []uint64{readData, writeData} {
			if !before.lets(ace.Trustee, right) && after.lets(ace.Trustee, right) && !d.lets(ace.Trustee, right) {
				return false
			}
		}
	}
	return true
}

func (d Descriptor) isPrivate() bool {
	open, err := d.OpenTo()
	return err == nil && len(open) == 0
}

func (d Descriptor) lets(sid SID, right uint64) bool {
	allowed, _, _ := d.allows(TokenOf(sid, nil), right)
	return allowed
}

// WithReader returns d with an entry that lets sid read. It goes last among the
// file's own entries, so a denial set on the file itself still holds.
func (d Descriptor) WithReader(sid SID) Descriptor { return d.withRights(sid, "FR") }

// WithWriter is WithReader for the right to write.
func (d Descriptor) WithWriter(sid SID) Descriptor { return d.withRights(sid, "FW") }

func (d Descriptor) withRights(sid SID, rights string) Descriptor {
	at := slices.IndexFunc(d.ACEs, func(a ACE) bool { return a.HasFlag("ID") })
	if at < 0 {
		at = len(d.ACEs)
	}
	d.ACEs = slices.Insert(slices.Clone(d.ACEs), at, ACE{Type: Allow, Rights: rights, Trustee: sid})
	return d
}

// WellKnown finds an account that has one SID on every Windows: by that SID, or by
// its English name, which also works where Windows has translated it.
func WellKnown(name string) (SID, bool) {
	upper := strings.ToUpper(name)
	if strings.HasPrefix(upper, "S-1-") && strings.Trim(upper[1:], "-0123456789") == "" {
		return SID(upper), true
	}
	sid, ok := map[string]SID{
		"SYSTEM": System, "LOCALSYSTEM": System, "LOCAL SERVICE": LocalService, "NETWORK SERVICE": NetworkService,
		"ADMINISTRATORS": Administrators, "USERS": Users, "EVERYONE": Everyone,
		"AUTHENTICATED USERS": AuthenticatedUsers,
	}[strings.TrimPrefix(strings.TrimPrefix(upper, `NT AUTHORITY\`), `BUILTIN\`)]
	return sid, ok
}
