package identity

import (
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
	match, c, err := s.find()
	if match.Found {
		match.Findings = append(match.Findings, s.softenForUnchosen(s.judge(c, s.askAll(c)))...)
	}
	return match, err
}

func (s *scope) find() (Match, contents, error) {
	match := Match{Place: s.place}
	c, err := s.read()
	if err != nil {
		return match, nil, err
	}
	if whole := where(s.chosenEntries(c), entry.isWhole); len(whole) > 0 {
		match.Found, match.Identity, match.Name = true, whole[0].Identity, whole[0].name
		match.Findings = append(s.accountFindings(), s.loginFindings(match.Login)...)
	} else if err = c.parseError(); err == nil {
		match.Findings = append(s.accountFindings(), s.absenceFindings(c, finding.Error)...)
	}
	return match, c, err
}

// softenForUnchosen makes warnings of the errors about clients, if nobody chose those clients.
func (s *scope) softenForUnchosen(findings finding.List) finding.List {
	for i, f := range findings {
		if f.Severity == finding.Error && len(s.options.Clients) == 0 && f.ID != finding.IdentityAmbiguous {
			findings[i].Severity = finding.Warning
		}
	}
	return findings
}
