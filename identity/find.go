package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/internal/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Match is the result of Find.
type Match struct {
	Place
	Found bool
	Identity
	// Name is the one that the identity is stored under.
	Name     string
	Findings finding.List
}

// Find returns the appliance's identity under any spelling of its name and in any
// encoding, and never a netrc's default. Its findings say which clients would miss it.
// An error means that it could not tell, which is not the same as none.
func Find(m *machine.Machine, o Options) (Match, error) {
	s, err := open(m, o)
	if err != nil {
		return Match{Place: s.place}, err
	}
	match, c, err := s.find()
	if match.Found {
		match.Findings = append(match.Findings, s.lenient(s.judge(c, s.askAll(c)))...)
	}
	return match, err
}

func (s *site) find() (Match, contents, error) {
	match := Match{Place: s.place}
	c, err := s.read()
	if err != nil {
		return match, nil, err
	}
	if whole := where(s.chosen(c), entry.isWhole); len(whole) > 0 {
		match.Found, match.Identity, match.Name = true, whole[0].Identity, whole[0].name
		match.Findings = append(s.accountFindings(), loginFindings(match.Login)...)
	} else if err = c.doubt(); err == nil {
		match.Findings = append(s.accountFindings(), s.absence(c, finding.Error)...)
	}
	return match, c, err
}

// lenient makes warnings of the errors about clients, if nobody chose those clients.
func (s *site) lenient(findings finding.List) finding.List {
	for i, f := range findings {
		if f.Severity == finding.Error && len(s.options.Clients) == 0 && f.ID != idAmbiguous {
			findings[i].Severity = finding.Warning
		}
	}
	return findings
}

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
	s, err := newSite(m, o)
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
			listing.Entries = append(listing.Entries, Entry{e.name, e.Login, e.line, e.isPair, e.encoding, e.isWhole(), current})
		}
	}
	slices.SortStableFunc(listing.Entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	if len(listing.Entries) == 0 {
		return listing, c.doubt()
	}
	if doubt := c.doubt(); doubt != nil {
		listing.Findings.Warn(idConfig, s.place.String(), doubt.Error(), "mend that line by hand")
	}
	return listing, nil
}

func (e entry) looksLikeConjur() bool {
	return isHost(e.Login) || strings.HasSuffix(e.name, "/authn") || strings.Contains(e.name, "/authn-")
}
