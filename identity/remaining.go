package identity

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Remaining warns of each host identity that an image of this machine would hand to all its clones.
func Remaining(m *machine.Machine) finding.List {
	var findings finding.List
	s, _ := newScope(m, Options{}) // A bad URL hides no entry.
	for _, place := range append(s.otherPlaces(), s.place) {
		c, err := s.readAt(place)
		if place.Store == Vault && m.Vault == nil {
			findings.Note(finding.IdentityRemains, "Credential Manager",
				"the vaults of a mounted disk cannot be searched for a Conjur identity")
			continue
		} else if err != nil {
			findings.Note(finding.IdentityRemains, place.String(),
				fmt.Sprintf("%s could not be searched for a Conjur identity: %v", place, err))
			continue
		}
		for _, e := range c.entries() {
			if isHost(e.Login) {
				findings.Warn(finding.IdentityRemains, place.String(),
					fmt.Sprintf("%s still has the Conjur identity %s, and every clone will have it", place, e.Login),
					onDecision("remove it before you make the image", s.commandAt(place, "delete")))
			}
		}
	}
	return findings
}
