package identity

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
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

// otherKeyFindings warns of each other place that holds another key for the same login. A login has
// one key, so the clients of one of the two places are locked out.
func (s *scope) otherKeyFindings(id Identity) (findings finding.List) {
	for _, place := range s.otherPlaces() {
		c, err := s.readAt(place)
		if err != nil {
			continue // The call is not about that place.
		}
		copies := where(s.ownEntries(c), func(e entry) bool { return e.isWhole() && e.Login == id.Login })
		if len(copies) > 0 && copies[0].Key != id.Key {
			findings.Warn(finding.IdentityAmbiguous, place.String(),
				place.String()+" holds another key for "+id.Login+" than "+s.place.String()+", and only one can work",
				s.copyKeyTo(place, id.Login))
		}
	}
	return findings
}

func isHost(login string) bool { return strings.HasPrefix(login, "host/") }
