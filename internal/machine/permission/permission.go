// Package permission works out what an account can really do, as Linux decides it:
// through every parent directory and link, with supplementary groups, POSIX ACLs and
// their mask. It knows nothing of SELinux, AppArmor or a file server's own rules.
package permission

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// The rights, as in one digit of a mode.
const (
	Read   machine.Mode = 4
	Write  machine.Mode = 2
	Search machine.Mode = 1
)

// Account is a Unix user with all of its groups.
type Account struct {
	machine.User
	Groups []machine.GID
}

// Lookup finds an account by name or number. One that the machine lacks is an IsAbsent error.
func Lookup(m *machine.Machine, name string) (Account, error) {
	user, err := m.User(name)
	if uid, notNumber := strconv.ParseUint(name, 10, 32); machine.IsAbsent(err) && notNumber == nil {
		user, err = m.UserByID(machine.UID(uid))
	}
	if err != nil {
		return Account{}, err
	}
	groups, err := m.GroupsOf(user)
	return Account{User: user, Groups: groups}, err
}

// In reports whether the account is a member of a group.
func (a Account) In(gid machine.GID) bool { return slices.Contains(a.Groups, gid) }

// Rights returns each right that the account has on one file, whatever its parents allow.
func (a Account) Rights(p machine.Protection) machine.Mode {
	mask := p.Mode >> 3 & 7
	switch {
	case a.UID == 0:
		return Read | Write | Search
	case a.UID == p.UID:
		return p.Mode >> 6 & 7
	case p.ACL != nil && mask != 0: // under an empty mask Linux does not look at the ACL at all
		if rights, listed := a.listedRights(p); listed {
			return rights & mask
		}
	case a.In(p.GID):
		return mask
	}
	return p.Mode & 7
}

// listedRights is what the ACL's entries give the account before the mask.
func (a Account) listedRights(p machine.Protection) (rights machine.Mode, listed bool) {
	for _, entry := range p.ACL {
		switch {
		case entry.Tag == machine.ACLUser && machine.UID(entry.ID) == a.UID:
			return entry.Rights, true
		case entry.Tag == machine.ACLOwningGroup && a.In(p.GID),
			entry.Tag == machine.ACLGroup && a.In(machine.GID(entry.ID)):
			rights, listed = rights|entry.Rights, true
		}
	}
	return rights, listed
}

// Of reads the protection of a file that has been looked up already.
func Of(m *machine.Machine, place machine.Place) (machine.Protection, error) {
	acl, err := m.ACL(place.Path)
	if errors.Is(err, machine.ErrNoACLs) {
		err = nil
	}
	return machine.Protection{Owner: place.Info.Owner, Mode: place.Info.Mode, ACL: acl}, err
}

// ToRead is what reading takes: a directory is of no use unless it can be searched too.
func ToRead(kind machine.Kind) machine.Mode {
	if kind == machine.Directory {
		return Read | Search
	}
	return Read
}

// Obstacle is a component of a path that stops an account.
type Obstacle struct {
	Path string
	// Reason is a clause that names the component, such as "/etc/keys is root:root 0700".
	Reason string
	// state is what Reason says of Path, such as "is root:root 0700". It is empty for a directory on the way.
	state string
}

// ReasonAbout is Reason for a sentence that has named a path already, so that the path is not repeated.
func (o Obstacle) ReasonAbout(named string) string {
	if o.Path == named && o.state != "" {
		return "it " + o.state
	}
	return o.Reason
}

func obstacleAt(path, state string) Obstacle {
	return Obstacle{Path: path, Reason: path + " " + state, state: state}
}

// Obstacles lists, from the top down, what keeps the account from reading path. None means that it can.
func (a Account) Obstacles(m *machine.Machine, path string) ([]Obstacle, error) {
	if !m.HasModes() {
		return nil, fmt.Errorf("%s: Unix owners and modes cannot be read here", path)
	}
	trail, err := m.Trace(path)
	if err != nil {
		return nil, err
	}
	obstacles, err := a.OnTheWay(m, trail)
	if err != nil {
		return nil, err
	}
	last, err := a.At(m, trail.Place, ToRead(trail.Info.Kind))
	return append(obstacles, last...), err
}

// OnTheWay is Obstacles for everything before the end of a trail.
func (a Account) OnTheWay(m *machine.Machine, trail machine.Trail) ([]Obstacle, error) {
	var obstacles []Obstacle
	for _, place := range trail.Searched {
		found, err := a.At(m, place, Search)
		if err != nil {
			return nil, err
		}
		for _, closed := range found {
			closed = Obstacle{Path: closed.Path, Reason: "it cannot enter a directory on the way: " + closed.Reason}
			if !slices.Contains(obstacles, closed) {
				obstacles = append(obstacles, closed)
			}
		}
	}
	for _, link := range trail.Links {
		if a.isBarredFrom(m, link, trail) {
			obstacles = append(obstacles, obstacleAt(link.Path,
				"is another account's link in a sticky directory, which fs.protected_symlinks forbids it to follow"))
		}
	}
	return obstacles, nil
}

// isBarredFrom applies fs.protected_symlinks, which holds for a link in last place alone.
func (a Account) isBarredFrom(m *machine.Machine, link machine.FollowedLink, trail machine.Trail) bool {
	const stickyAndOpen = 0o1002
	dir := link.Parent.Info
	if dir.Mode&stickyAndOpen != stickyAndOpen || link.Info.UID == a.UID || link.Info.UID == dir.UID {
		return false
	}
	setting, _ := m.ReadFile("/proc/sys/fs/protected_symlinks", limit.Key) // a disk has no such setting
	target, _ := m.Resolve(link.Path)
	return strings.TrimSpace(string(setting)) == "1" && target == trail.Path
}

// At returns the obstacle, if there is one, to the rights that the account needs on one file.
func (a Account) At(m *machine.Machine, place machine.Place, need machine.Mode) ([]Obstacle, error) {
	p := machine.Protection{Owner: place.Info.Owner, Mode: place.Info.Mode}
	if a.UID != 0 && a.UID != p.UID {
		var err error
		if p, err = Of(m, place); err != nil {
			return nil, err
		}
	}
	lacking := need &^ a.Rights(p)
	if lacking == 0 {
		return nil, nil
	}
	state := fmt.Sprintf("is %s:%s %s", m.UserName(p.UID), m.GroupName(p.GID), p.Mode)
	switch listed, _ := a.listedRights(p); {
	case listed&lacking == lacking:
		state += ", and the mask of its ACL cancels the entry that would allow it"
	case p.ACL != nil:
		state += " with an ACL that does not allow it"
	}
	return []Obstacle{obstacleAt(place.Path, state)}, nil
}
