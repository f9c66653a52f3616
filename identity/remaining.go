package identity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

const beforeImaging = "if this machine is to become an image, remove it first"

// Remaining warns of each host's key that an image of this machine would hand to all its clones: in a store,
// in a backup, or in a recovery file.
func Remaining(m *machine.Machine) finding.List {
	var findings finding.List
	s, _ := newScope(m, Options{}) // A bad URL hides no entry.
	for _, place := range append(s.otherPlaces(), s.place) {
		if place.Store == Vault && m.Vault == nil {
			findings.AddAs(finding.Info, finding.IdentityRemains, "Credential Manager",
				"the vaults of a mounted disk cannot be searched for a Conjur identity", nil)
			continue
		}
		found, err := s.remainingAt(place)
		if findings = append(findings, found...); err != nil {
			findings.AddAs(finding.Info, finding.IdentityRemains, place.String(),
				fmt.Sprintf("%s could not be searched for a Conjur identity: %v", place, err), nil)
		}
	}
	for _, path := range s.recoveryFiles() {
		findings.Add(finding.IdentityRemains, path, path+" still has a Conjur API key, and every clone will have it",
			finding.Decide(beforeImaging))
	}
	return findings
}

func (s *scope) remainingAt(place Place) (findings finding.List, _ error) {
	c, err := s.readAt(place)
	if err != nil {
		return nil, err
	}
	warn := func(subject, holder string, e entry) {
		findings.Add(finding.IdentityRemains, subject,
			fmt.Sprintf("%s still has the Conjur identity %s, and every clone will have it", holder, e.Login),
			onDecision(beforeImaging, s.applianceOf(e).commandAt(place, "delete")))
	}
	isOfHost := func(e entry) bool { return isHost(e.Login) }
	for _, e := range where(c.entries(), isOfHost) {
		warn(place.String(), place.String(), e)
	}
	backups, err := c.backups()
	for _, b := range backups {
		if i := slices.IndexFunc(b.held, isOfHost); i >= 0 {
			warn(b.name, "the backup "+b.name, b.held[i])
		}
	}
	return findings, err
}

// applianceOf returns the scope in which an entry is the appliance's own, which may not be the configured one.
func (s *scope) applianceOf(e entry) *scope {
	named, err := appliance.Parse(strings.TrimSuffix(e.name, "/authn"))
	if err != nil || s.kinship(e.name) > appliance.Variant {
		return s
	}
	other := *s
	other.appliance, _ = appliance.Parse(named.Mended()) // It has just parsed.
	return &other
}
