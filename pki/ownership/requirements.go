package ownership

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/permission"
	"github.com/nodetrust/nodetrust/internal/sddl"
)

// principal is a user or a group: a number on Unix, and a SID on Windows.
type principal struct {
	name string
	id   uint32
	sid  sddl.SID
}

func (p principal) is(other principal) bool { return p.id == other.id && p.sid == other.sid }

// reader is an account with all that decides its access.
type reader struct {
	name    string
	account permission.Account
	token   sddl.Token
}

// requirements are what must hold of one file, with the machine's own ids.
type requirements struct {
	owners, groups []principal
	modes          []machine.Mode
	// forbidden holds the bits that max_mode leaves out.
	forbidden machine.Mode
	private   bool
	readers   []reader
	// searchers must get through this directory to something below it.
	searchers []reader
	// refusal is why Fix must leave the file alone.
	refusal error
}

func (d *requirements) isEmpty() bool {
	return len(d.owners)+len(d.groups)+len(d.modes)+len(d.readers)+len(d.searchers) == 0 && d.forbidden == 0 &&
		!d.private
}

// rule is a pathRule whose names have been looked up.
type rule struct {
	pathRule
	requirements
}

const allBits machine.Mode = 0o7777

func compile(m *machine.Machine, written pathRule) (*rule, error) {
	r := &rule{pathRule: written, requirements: requirements{private: written.Private}}
	if !m.IsAbs(r.path) && r.origin != "" {
		return nil, r.invalid("the path %s is not absolute", r.path)
	}
	if err := r.compileModes(m); err != nil {
		return nil, r.invalid("%v", err)
	}
	var ownerErr, groupErr, readerErr error
	r.owners, ownerErr = lookUpAll(m, r.Owners, findUser)
	r.groups, groupErr = lookUpAll(m, r.Groups, findGroup)
	r.readers, readerErr = lookUpAll(m, r.ReadableBy, findReader)
	err := cmp.Or(ownerErr, groupErr, readerErr)
	if machine.IsAbsent(err) {
		err = r.invalid("%v", err)
	}
	return r, err
}

func (r *rule) compileModes(m *machine.Machine) (err error) {
	if r.modes, err = parseModes(r.Modes); err != nil {
		return err
	}
	if r.MaxMode != "" {
		most, err := parseModes([]string{r.MaxMode})
		if err != nil {
			return err
		}
		r.forbidden = allBits &^ most[0]
	}
	if m.IsWindows() && (len(r.Modes) > 0 || r.MaxMode != "") {
		return errors.New("a file on Windows has no mode; ask for private and readable_by instead")
	}
	return nil
}

// lookUpAll wants every name to be known, so that a typing error never passes for a rule.
func lookUpAll[Name, T any](
	m *machine.Machine,
	names []Name,
	find func(*machine.Machine, Name) (T, error),
) ([]T, error) {
	var found []T
	for _, name := range names {
		one, err := find(m, name)
		if err != nil {
			return nil, err
		}
		found = append(found, one)
	}
	return found, nil
}

func findUser(m *machine.Machine, name string) (principal, error) {
	if m.IsWindows() {
		return findSID(m, name)
	}
	user, err := m.User(name)
	return orNumber(principal{name: name, id: uint32(user.UID)}, err)
}

func findGroup(m *machine.Machine, name string) (principal, error) {
	if m.IsWindows() {
		return findSID(m, name)
	}
	group, err := m.Group(name)
	return orNumber(principal{name: name, id: uint32(group.GID)}, err)
}

// orNumber takes an unknown name for an id if it is one, as chown does.
func orNumber(p principal, err error) (principal, error) {
	const leaveUnchanged = 1<<32 - 1 // what chown takes this id for
	if id, notNumber := strconv.ParseUint(p.name, 10, 32); machine.IsAbsent(err) && notNumber == nil &&
		id != leaveUnchanged {
		p.id, err = uint32(id), nil
	}
	return p, err
}

func findSID(m *machine.Machine, name string) (principal, error) {
	sid, known := sddl.WellKnown(name)
	var err error
	if !known {
		sid, err = m.Security.SID(name)
	}
	return principal{name: name, sid: sid}, err
}

func findReader(m *machine.Machine, name string) (reader, error) {
	if !m.IsWindows() {
		account, err := permission.Lookup(m, name)
		return reader{name: name, account: account}, err
	}
	p, err := findSID(m, name)
	if err != nil {
		return reader{}, err
	}
	groups, err := m.Security.Groups(p.sid)
	return reader{name: name, token: sddl.TokenOf(p.sid, groups)}, err
}
