package ownership

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// principal is a user or a group: a number on Unix, and a SID on Windows.
type principal struct {
	name string
	id   uint32
	sid  sddl.SID
}

func (p principal) is(other principal) bool { return p.id == other.id && p.sid == other.sid }

// account is a user with all that decides its access.
type account struct {
	name  string
	unix  permission.Account
	token sddl.Token
}

// requirements are what must hold of one file, with the machine's own ids.
type requirements struct {
	owners, groups []principal
	modes          []machine.Mode
	// forbidden holds the bits that max_mode leaves out.
	forbidden machine.Mode
	private   bool
	// ignoredWith holds the bits for which Salt ignores the file. It goes by stat, which shows the mask of an ACL.
	ignoredWith machine.Mode
	needs       []need
	// packagesOwner, unless empty, is not among the owners, but is to be expected and does no harm to the service.
	packagesOwner string
	// refusal is why Fix must leave the file alone.
	refusal error
}

func (d *requirements) isEmpty() bool {
	return len(d.owners)+len(d.groups)+len(d.modes)+len(d.needs) == 0 && d.forbidden|d.ignoredWith == 0 && !d.private
}

// rule is a pathRule whose names have been looked up.
type rule struct {
	pathRule
	asks requirements
}

const allBits machine.Mode = 0o7777

func compile(m *machine.Machine, written pathRule) (*rule, error) {
	r := &rule{pathRule: written, asks: requirements{private: written.Private, ignoredWith: written.ignoredWith}}
	if !m.IsAbs(r.path) && r.origin != "" {
		return nil, r.invalid("the path %s is not absolute", r.path)
	}
	if err := r.compileModes(m); err != nil {
		return nil, r.invalid("%v", err)
	}
	var ownerErr, groupErr error
	r.asks.owners, ownerErr = lookUpAll(m, r.Owners, findUser)
	r.asks.groups, groupErr = lookUpAll(m, r.Groups, findGroup)
	err := cmp.Or(ownerErr, groupErr, r.compileNeeds(m))
	if machine.IsAbsent(err) {
		err = r.invalid("%v", err)
	}
	return r, err
}

func (r *rule) compileNeeds(m *machine.Machine) error {
	for _, a := range accesses {
		accounts, err := lookUpAll(m, r.accountsFor(a), findAccount)
		if err != nil {
			return err
		}
		for _, account := range accounts {
			if r.daemon != nil && len(r.daemon.groups) > 0 {
				account.unix.Groups = slices.Concat(account.unix.Groups, r.daemon.groups)
			}
			r.asks.needs = withNeeds(r.asks.needs,
				need{account: account, access: a, handOver: r.handOver, because: r.because, daemon: r.daemon})
		}
	}
	return nil
}

func (r *rule) compileModes(m *machine.Machine) (err error) {
	if r.asks.modes, err = parseModes(r.Modes); err != nil {
		return err
	}
	if r.MaxMode != "" {
		most, err := parseModes([]string{r.MaxMode})
		if err != nil {
			return err
		}
		r.asks.forbidden = allBits &^ most[0]
	}
	if m.IsWindows() && (len(r.Modes) > 0 || r.MaxMode != "") {
		return errors.New("a file on Windows has no mode. Use private and readable_by instead")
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

// accountName is the key under which a machine remembers an account, which many rules name.
type accountName string

func findAccount(m *machine.Machine, name string) (account, error) {
	return machine.Cached(m, accountName(name), func() (account, error) {
		if !m.IsWindows() {
			unix, err := permission.Lookup(m, name)
			return account{name: name, unix: unix}, err
		}
		p, err := findSID(m, name)
		if err != nil {
			return account{}, err
		}
		groups, err := m.Security.Groups(p.sid)
		return account{name: name, token: sddl.TokenOf(p.sid, groups)}, err
	})
}
