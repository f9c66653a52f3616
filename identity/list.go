package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Listing is the result of List.
type Listing struct {
	Place
	Entries  []Entry      `json:"entries"`
	Findings finding.List `json:"-"`
}

// Entry is a stored identity without its key.
type Entry struct {
	Name  string `json:"name"`
	Login string `json:"login"`
	// Line is its place in a netrc, and 0 in the vault.
	Line int `json:"line"`
	// Pair marks conjur-api-go's two vault entries.
	Pair     bool   `json:"pair"`
	Encoding string `json:"encoding"`
	// Complete reports whether it has a login and a readable key.
	Complete bool `json:"complete"`
	// Current reports whether it is for the appliance that was named or is configured.
	Current bool `json:"current"`
}

// List returns the store's Conjur identities, sorted by name: with a URL those of that
// appliance, and without one whatever has a host's login or an appliance's name.
func List(m *machine.Machine, o Options) (Listing, error) {
	s, err := newScope(m, o)
	listing := Listing{Place: s.place}
	if err == nil && o.Netrc == "" {
		err = s.settingsError()
	}
	if err != nil {
		return listing, err
	}
	c, err := s.read()
	if err != nil {
		return listing, err
	}
	for _, e := range c.entries() {
		current := s.appliance.Kinship(e.name) >= appliance.Variant
		if current || o.URL == "" && e.looksLikeConjur() {
			name := text.WithoutCredentials(e.name)
			shown := Entry{name, e.Login, e.line, e.isPair, string(e.encoding), e.isWhole(), current}
			listing.Entries = append(listing.Entries, shown)
		}
	}
	slices.SortStableFunc(listing.Entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	if len(listing.Entries) == 0 {
		return listing, c.parseError()
	}
	if parseError := c.parseError(); parseError != nil {
		listing.Findings.AddAs(finding.Warning, finding.IdentityConfig, s.place.String(), parseError.Error(),
			finding.Manual("correct that line by hand"))
	}
	return listing, nil
}

func (e entry) looksLikeConjur() bool {
	return isHost(e.Login) || strings.HasSuffix(e.name, "/authn") || strings.Contains(e.name, "/authn-")
}
