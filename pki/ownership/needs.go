package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
)

// access is something that an account does with a file. Its value completes "cannot be ... by".
type access string

const (
	toRead  access = "read"
	toWrite access = "written"
	// toEnter is passing through a directory.
	toEnter access = "entered"
	// toConnect is opening a socket, which takes the rights to read and to write.
	toConnect access = "opened"
	// toChange is writing a file whatever its mode, which its owner can always do.
	toChange access = "changed"
	// toReplace is putting a new file in the place of one, with the same owner and group.
	toReplace access = "replaced"
)

// accesses are in the order in which their faults are preferred, since an account gets one for each file.
var accesses = []access{toRead, toWrite, toEnter, toConnect, toChange, toReplace}

// faultID is the id of the finding for an account that lacks this access.
func (a access) faultID() finding.ID {
	if a == toWrite || a == toChange || a == toReplace {
		return finding.OwnershipUnwritable
	}
	return IDUnreadable
}

// rights returns the bits that the access takes on a file of that kind.
func (a access) rights(kind machine.Kind) machine.Mode {
	switch {
	case a == toRead:
		return permission.ToRead(kind)
	case a == toEnter:
		return permission.Search
	case a == toConnect:
		return permission.Read | permission.Write
	case kind == machine.Directory:
		return permission.Write | permission.Search
	}
	return permission.Write
}

// need is one account's access to a file.
type need struct {
	account
	access access
	// handOver lets a repair make the account the owner, as Salt and Puppet would.
	handOver bool
	// because tells the operator why the account needs it, where that is not plain.
	because string
	// daemon, unless nil, is the service that runs as the account.
	daemon *daemon
}

func (n need) isMet(kind machine.Kind, p machine.Protection) bool {
	isOwner := n.unix.UID == p.UID
	switch {
	case n.unix.UID == 0, n.access == toChange && isOwner:
		return true
	case n.access == toReplace:
		return isOwner && n.unix.In(p.GID)
	}
	return n.access.rights(kind)&^n.unix.Rights(p) == 0
}

// isMetAtNextStart reports whether the daemon will make itself the owner of a directory that it must write.
func (n need) isMetAtNextStart(m *machine.Machine, f file) bool {
	const ownerCanWrite machine.Mode = 0o300
	if n.access != toWrite || n.daemon == nil || f.Info.Mode&ownerCanWrite != ownerCanWrite {
		return false
	}
	return slices.ContainsFunc(n.daemon.reclaimed, func(tree string) bool {
		return m.Within(tree, m.Dir(f.named)) && !strings.HasPrefix(m.Base(f.named), ".")
	})
}

// obstacles returns what keeps the account from its access at the file itself.
func (n need) obstacles(m *machine.Machine, place machine.Place) ([]permission.Obstacle, error) {
	isDecidedByOwner := n.access == toReplace || n.access == toChange && n.unix.UID == place.Info.UID
	switch {
	case !isDecidedByOwner:
		return n.unix.At(m, place, n.access.rights(place.Info.Kind))
	case n.isMet(place.Info.Kind, machine.Protection{Owner: place.Info.Owner}):
		return nil, nil
	}
	return []permission.Obstacle{{Path: place.Path, Reason: fmt.Sprintf(
		"it belongs to %s:%s, and the account must own it and be in its group",
		m.UserName(place.Info.UID), m.GroupName(place.Info.GID))}}, nil
}

// withNeeds adds needs to a list, which holds each access of an account once.
func withNeeds(needs []need, more ...need) []need {
	for _, n := range more {
		i := slices.IndexFunc(needs, func(known need) bool { return known.name == n.name && known.access == n.access })
		if i < 0 {
			needs = append(needs, n)
		} else {
			needs[i].handOver = needs[i].handOver || n.handOver
		}
	}
	return needs
}
