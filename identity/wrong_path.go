package identity

import (
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// wrongPath is the finding for conjur.ErrWrongPath. The key of the login is under that name, and was not judged.
func (s *scope) wrongPath(err error, login, name string) finding.Finding {
	return finding.New(finding.IdentityConfig, s.appliance.Raw,
		err.Error()+". That says nothing about the key, so keep it", s.correctPath(login, name))
}

// correctPath is the remedy that drops the URL's path, and takes the key along to the new name.
func (s *scope) correctPath(login, name string) *finding.Remedy {
	origin := s.appliance.Origin()
	right, err := appliance.Parse(origin)
	if err != nil || right.Kinship(s.appliance.Raw) == appliance.Same {
		return finding.Manual("ask whoever runs Conjur for its URL, and correct the one in " + s.url().Source)
	}
	atOrigin := s.commandOptions()
	atOrigin.URL = origin
	const lead = "unless Conjur is served under another path, "
	steps := []finding.Step{finding.Do(lead + "change the appliance URL in " + s.url().Source + " to " + origin)}
	if s.options.URL == "" && s.isMachineSetting(conjurconf.URL) {
		steps[0] = finding.Do(lead + "take the path out of the URL").
			By(s.commandWith(atOrigin, "configure").Flag("account", s.account()))
	}
	if right.Kinship(name) >= appliance.Variant {
		return finding.NeedsPerson.Remedy(append(steps,
			finding.Do("copy the identity to that URL's name").By(s.commandWith(atOrigin, "migrate")))...)
	}
	atOldURL := s.commandOptions()
	atOldURL.URL = s.appliance.Raw
	return finding.NeedsPerson.Remedy(append(steps,
		finding.Do("print the key").By(s.commandWith(atOldURL, "find").Flag("field", "key")),
		pipeKeyInto(s.commandWith(atOrigin, "store"), login))...)
}
