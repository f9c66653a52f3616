package identity

import (
	"errors"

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
	s, err := openScope(m, o)
	if err != nil {
		return Match{Place: s.place}, err
	}
	match, c, err := s.find("find")
	if match.Found {
		match.Findings = append(match.Findings, s.softenForUnchosen(s.judge(c, s.askAll(c)))...)
	}
	return match, err
}

// find works for the named subcommand, which its advice repeats.
func (s *scope) find(subcommand string) (Match, contents, error) {
	match := Match{Place: s.place}
	c, err := s.read()
	if err != nil {
		return match, nil, err
	}
	whole := where(s.chosenEntries(c), entry.isWhole)
	stored := where(whole, func(e entry) bool { return !e.endsAtLogoff || s.options.Name != "" })
	match.Findings = s.accountFindings()
	switch account, isWrong := wrongAccount(match.Findings); {
	case len(stored) > 0:
		match.Found, match.Identity, match.Name = true, stored[0].Identity, stored[0].name
		match.Findings = append(match.Findings, s.loginFindings(match.Login)...)
	case c.parseError() != nil:
		return Match{Place: s.place}, c, c.parseError()
	case isWrong:
		match.Findings = finding.List{account.WithRemedy(runForService(s.m, s.command(subcommand)))}
		return match, c, errOtherVault
	case len(whole) > 0:
		match.Findings.Add(finding.IdentityMissing, s.place.String(),
			"the identity under "+describe(whole)+" does not count as stored, because Windows removes it at logoff",
			s.migrate(whole))
	default:
		match.Findings = append(match.Findings, s.absenceFindings(c, finding.Error)...)
	}
	return match, c, nil
}

var errOtherVault = errors.New("could not tell whether this host has an identity, " +
	"because the vault that the Puppet service reads was not searched")

// softenForUnchosen makes warnings of the errors about clients, if nobody chose those clients.
func (s *scope) softenForUnchosen(findings finding.List) finding.List {
	for i, f := range findings {
		if f.Severity == finding.Error && len(s.options.Clients) == 0 && f.ID != finding.IdentityAmbiguous {
			findings[i].Severity = finding.Warning
		}
	}
	return findings
}
