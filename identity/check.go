package identity

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Verdict is the result of Check.
type Verdict struct {
	Place
	URL      string       `json:"url"`
	Clients  []Answer     `json:"clients"`
	Findings finding.List `json:"-"`
}

// Check tells what each client would get, going by that client's own settings and from
// the store that it would read. It makes no request. If no clients are chosen it answers
// for all, but Ansible's faults are only remarks, as are those of a client with no settings.
func Check(m *machine.Machine, o Options) (Verdict, error) {
	s, err := newScope(m, o)
	verdict := Verdict{Place: s.place, URL: s.appliance.Raw}
	if err = cmp.Or(err, s.needURL()); err != nil {
		verdict.URL = ""
		verdict.Findings, err = s.asSettingsFault(err)
		return verdict, err
	}
	groups, err := s.groups()
	for i, group := range groups {
		answers, findings, groupErr := group.check()
		if i == 0 && len(answers) > 0 && answers[0].Outcome == Found { // One side of a disagreement says it all.
			findings = append(findings, group.otherKeyFindings(answers[0].got)...)
		}
		verdict.Clients, verdict.Findings = append(verdict.Clients, answers...), append(verdict.Findings, findings...)
		if all(group.readers, func(r reader) bool { return r.advisory }) && groupErr != nil {
			verdict.Findings.AddAs(finding.Info, finding.IdentityConfig, group.place.String(),
				"not checked: "+groupErr.Error(), nil)
		} else {
			err = cmp.Or(err, groupErr)
		}
	}
	slices.SortStableFunc(verdict.Clients, func(a, b Answer) int { return cmp.Compare(a.Client, b.Client) })
	return verdict, err
}

// asSettingsFault makes a finding of an error that is the machine's fault and not the caller's.
func (s *scope) asSettingsFault(err error) (findings finding.List, _ error) {
	switch bad, isBadURL := errors.AsType[badURLError](err); {
	case isBadURL && s.options.URL == "":
		findings.Add(finding.IdentityConfig, bad.source, err.Error(), s.configureAnew())
	case errors.Is(err, errNoURL) && (s.config.Puppet.Exist() || s.config.Go.Exist()):
		findings.Add(finding.IdentityConfig, slices.Concat(s.config.Puppet.Sources, s.config.Go.Sources)[0],
			"the Conjur configuration has no appliance URL", s.configureAnew())
	case errors.Is(err, s.config.Err()) && finding.IsInvalid(err):
		findings.Add(finding.IdentityConfig, "", err.Error(), finding.Manual("correct the file by hand"))
	default:
		return nil, err
	}
	return findings, nil
}

// groups divides the clients by the store and the appliance that their settings lead them to.
func (s *scope) groups() ([]*scope, error) {
	if s.options.Netrc != "" {
		return []*scope{s}, nil
	}
	clients := s.chooseClients()
	if len(s.options.Clients) == 0 && s.place.Store == Vault {
		clients = append(clients, Client{program: conjurAPIGo})
	}
	groups, err := s.divide(clients, func(g, alone *scope) bool {
		// In the vault each client has a format of its own, and so a remedy of its own.
		return g.place == alone.place && g.isSame(alone.appliance) &&
			(g.place.Store == Netrc || g.readers.has(alone.readers[0].program))
	})
	for _, g := range groups {
		for i := range g.readers {
			g.readers[i].advisory = len(s.options.Clients) == 0 && s.mayBeUnused(g.readers[i], g.place)
		}
		isDefault := g.place == s.place && g.appliance.Raw == s.appliance.Raw &&
			g.readers[0].Client == s.readers[0].Client
		if isDefault && len(s.options.Clients) == 0 {
			g.options = s.options // A fix then has no flags that the caller did not give.
		}
	}
	return groups, err
}

func (s *scope) forClients(clients ...Client) (*scope, error) {
	o := s.options
	o.Clients = clients
	return newScope(s.m, o)
}

// mayBeUnused reports whether nothing shows that the machine has a client.
func (s *scope) mayBeUnused(r reader, reads Place) bool {
	switch hasSettings := len(r.settings.Sources) > 0; r.program {
	case ansible:
		return true
	case conjurPuppet:
		return !hasSettings && len(s.config.Go.Sources) > 0
	default:
		isPythons := r.program == conjurAPIGo && s.showsOnlyPython()
		return isPythons || !hasSettings && (reads != s.place || reads.Store == Vault)
	}
}

// check judges the readers of one store.
func (s *scope) check() ([]Answer, finding.List, error) {
	findings := s.settingsFindings()
	if !s.readers[0].advisory {
		findings = append(findings, s.accountFindings()...)
	}
	c, err := s.read()
	if errors.Is(err, errNoVaultOnDisk) {
		findings = append(findings, s.overlookedNetrc()...)
	}
	if err != nil {
		return nil, findings, err
	}
	var answers, stopped []Answer
	for _, r := range s.readers {
		alone := *s
		alone.readers = readers{r}
		if a, f, isStopped := s.settingsObstacle(r); isStopped {
			stopped, findings = append(stopped, a), append(findings, f)
		} else {
			answers = append(answers, alone.askAll(c)...)
		}
	}
	whole := where(s.ownEntries(c), entry.isWhole)
	switch _, isWrongVault := wrongAccount(findings); {
	case len(whole) > 0:
		findings = slices.Concat(findings, s.judge(c, answers), s.loginFindings(whole[0].Login))
	case isWrongVault: // The service's vault may have the identity, and to enrol would kill its key.
	case len(answers) > 0:
		findings = append(findings, s.judgeAbsence(c, answers)...)
	}
	return append(answers, stopped...), findings, nil
}

// judgeAbsence also names a client that fails on the store, or takes what is not its own.
func (s *scope) judgeAbsence(c contents, answers []Answer) finding.List {
	severity := worstSeverity(answers)
	if f, ok := s.lacksNetrcPath(severity); ok {
		return finding.List{f}
	}
	findings := s.absenceFindings(c, severity)
	if err := c.parseError(); err != nil {
		findings = nil // What was not understood may be the identity.
		findings.AddAs(severity, finding.IdentityConfig, s.place.String(), err.Error(),
			finding.Manual("correct that line by hand"))
	}
	for _, a := range answers {
		if a.Outcome == Unusable || a.Outcome == Fails && len(c.entries()) > 0 {
			// Storing an identity puts it ahead of what is taken for it, and in the encoding that is read.
			remedy := findings[0].Remedy
			if a.cause == finding.IdentityConfig {
				remedy = s.mendByHand()
			}
			findings.AddAs(a.severity, a.cause, s.place.String(), a.Client+" "+a.Detail, remedy)
		}
	}
	return findings
}
