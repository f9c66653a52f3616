package identity

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// otherPlaces are the stores that some client of this machine reads, beside the scope's.
// A named netrc limits a call to that file.
func (s *scope) otherPlaces() []Place {
	if s.options.Netrc != "" {
		return nil
	}
	var places []Place
	paths := append(s.config.Netrcs(), s.config.Go.Netrc)
	if s.m.IsWindows() { // No client reads it unasked, but people put the identity there.
		paths = append(paths, conjurconf.WindowsNetrc)
	}
	if s.m.Vault != nil && s.place.Store != Vault {
		places = append(places, Place{Store: Vault, OSAccount: s.caller.Name})
	}
	for i, path := range paths {
		if path != "" && !s.isSameFile(path, s.place.Path) && slices.Index(paths, path) == i {
			places = append(places, Place{Netrc, path, s.caller.Name})
		}
	}
	return places
}

func (s *scope) isSameFile(a, b string) bool {
	resolvedA, errA := s.m.Resolve(a)
	resolvedB, errB := s.m.Resolve(b)
	return b != "" && (s.m.SamePath(a, b) || errA == nil && errB == nil && s.m.SamePath(resolvedA, resolvedB))
}

// findElsewhere looks for the host's identity in the other places. A person's own login in
// ~/.netrc is not the host's. The error is for a place that could not be read.
func (s *scope) findElsewhere() (Place, []entry, error) {
	var failure error
	for _, place := range append(s.otherPlaces(), s.invokersVault()...) {
		c, err := s.readAt(place)
		if err != nil {
			if !errors.Is(err, machine.ErrNoVault) { // Whoever chose a netrc there may have done so for that reason.
				failure = cmp.Or(failure, err)
			}
			continue
		}
		hosts := where(s.ownEntries(c), entry.isHosts)
		if len(hosts) > 0 {
			return place, hosts, nil
		}
	}
	return Place{}, nil, failure
}

func isHost(login string) bool { return strings.HasPrefix(login, "host/") }

// isOfAHost also holds for the misspelt login that conjur-puppet's README once showed.
func isOfAHost(login string) bool { return isHost(login) || strings.HasPrefix(login, "hosts/") }

func hostID(login string) string { return strings.TrimPrefix(login, "host/") }
