package identity

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Evidence returns the host login that the machine has for its appliance, by which two machines can be compared.
// Nothing in it is derived from the API key. What cannot be read gives none, and Diagnose says why.
func Evidence(m *machine.Machine) []finding.Evidence {
	s, err := openScope(m, Options{})
	if err != nil {
		return nil
	}
	match, _, err := s.find("find")
	if err != nil || !match.Found || !isHost(match.Login) {
		return nil
	}
	appliance := strings.ToLower(s.appliance.PuppetName())
	account := s.accountToAsk()
	return []finding.Evidence{{
		Tool: finding.Conjur, Kind: finding.ConjurLogin, ID: match.Login, Source: match.Place.String(),
		Fingerprint: fmt.Sprintf("%x", sha256.Sum256([]byte(appliance+"\n"+account+"\n"+match.Login))),
	}}
}
