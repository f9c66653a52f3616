package identity

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// scope is a call's options with the defaults filled in: one appliance, one store, and its readers.
type scope struct {
	m       *machine.Machine
	options Options
	config  conjurconf.Config
	caller  machine.Account
	place   Place
	// appliance is zero if no URL is known.
	appliance appliance.Appliance
	readers   readers

	// companions are the other places that a write goes to.
	companions []*scope
	// isChosen means that the caller named a companion's clients.
	isChosen bool
	// planned is a companion's store as the steps that were last planned leave it, or nil if there are none.
	planned contents
}

// openScope is newScope for a call that needs a sound URL and sound settings.
func openScope(m *machine.Machine, o Options) (*scope, error) {
	s, err := newScope(m, o)
	if err == nil {
		err = s.needSoundURL()
	}
	if err == nil && o.Netrc == "" && s.place.Store == Netrc {
		err = s.settingsError() // They may name another netrc.
	}
	if err == nil && o.Netrc == "" && len(o.Clients) > 1 {
		return s.splitChosenClients()
	}
	return s, err
}

// newScope returns a scope even with an error, so that a report can name the place.
func newScope(m *machine.Machine, o Options) (*scope, error) {
	s := &scope{m: m, options: o, config: conjurconf.Load(m)}
	var err error
	if s.caller, err = m.Caller(); err != nil {
		return s, err
	}
	s.place = Place{Store: s.chooseStore(), OSAccount: s.caller.Name}
	for _, c := range s.chooseClients() {
		s.readers = append(s.readers,
			reader{Client: c, settings: c.settingsIn(s.config), advisory: len(o.Clients) == 0 && c.program == ansible})
	}
	if s.place.Store == Netrc {
		s.place.Path = s.chooseNetrc()
	}
	return s, cmp.Or(s.checkChoices(), s.chooseAppliance(), s.checkOSAccount())
}

func (s *scope) chooseStore() Store {
	o := s.options
	readsNetrc := func(c Client) bool {
		return c.isPython() || c.program == conjurAPIGo && s.config.Go.Get(conjurconf.Storage) == fileStorage
	}
	switch {
	case o.Store != "":
		return o.Store
	case o.Netrc != "" || !s.m.IsWindows() || len(o.Clients) > 0 && all(o.Clients, readsNetrc):
		return Netrc
	case len(o.Clients) == 0 && !s.config.Puppet.Exist() && readsNetrc(Client{program: conjurAPIGo}):
		return Netrc
	}
	return Vault
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func where[T any](items []T, holds func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !holds(item) })
}

func (s *scope) chooseClients() []Client {
	switch clients := slices.Clone(s.options.Clients); {
	case len(clients) > 0:
		slices.SortFunc(clients, func(a, b Client) int {
			return cmp.Or(cmp.Compare(a.program, b.program), slices.Compare(a.version[:], b.version[:]))
		})
		return slices.Compact(clients)
	case s.place.Store == Vault:
		return []Client{{program: conjurPuppet}}
	case s.m.IsWindows() && s.options.Netrc == "":
		return []Client{{program: conjurAPIGo}}
	}
	clients := []Client{{program: conjurPuppet}, {program: conjurAPIGo}, {program: ansible}}
	if s.showsPython() && !s.config.Puppet.Exist() {
		clients = append(clients, Client{program: pythonCLI})
	}
	return clients
}

func (s *scope) chooseNetrc() string {
	if s.options.Netrc != "" {
		return s.m.Abs(s.options.Netrc)
	}
	goSettings := s.config.Go
	onlyGoIsSetUp := len(goSettings.Sources) > 0 && !s.config.Puppet.Exist()
	goNamesOne := goSettings.Values[conjurconf.NetrcPath].IsFromEnvironment ||
		goSettings.Get(conjurconf.NetrcPath) != "" && s.config.Puppet.Get(conjurconf.NetrcPath) == ""
	if len(s.options.Clients) == 0 && (onlyGoIsSetUp || goNamesOne) {
		return goSettings.Netrc
	}
	return cmp.Or(s.readers[0].settings.Netrc, goSettings.Netrc)
}

func (s *scope) checkChoices() error {
	switch {
	case s.place.Store == Netrc && s.place.Path == "":
		return finding.Invalidf("this account has no home directory for .netrc. Name the file with --netrc")
	case s.options.Netrc == "-":
		return finding.Invalidf("--netrc names a file on the machine, so it cannot be standard input")
	case s.place.Store == Netrc:
		return nil
	case s.place.Store != Vault:
		return finding.Invalidf("there is no store %q", s.place.Store)
	case s.options.Netrc != "":
		return finding.Invalidf("--netrc and --store wincred cannot be used together")
	case !s.m.IsWindows():
		return finding.Invalidf("only Windows has the wincred store. Use --store netrc")
	}
	for _, r := range s.readers {
		if r.isPython() || len(r.releases()) == 0 {
			return finding.Invalidf("%s cannot read Windows Credential Manager. Name a file with --netrc", r)
		}
	}
	return nil
}

// setting is the value that the readers go by: a variable's, or else that of the first
// reader that has one, or else that of any client.
func (s *scope) setting(key conjurconf.Key) conjurconf.Value {
	value := s.config.Go.Values[key]
	if value.IsFromEnvironment && (len(s.options.Clients) == 0 || s.readers.has(conjurAPIGo)) {
		return value
	}
	inOrder := []conjurconf.Settings{s.readers[0].settings, s.config.Puppet, s.config.Go, s.config.Ansible}
	for _, settings := range inOrder {
		if meant := settings.Meant(key); meant != "" {
			value := settings.Values[key]
			value.Text, value.Source = meant, cmp.Or(value.Source, settings.Home)
			return value
		}
	}
	return conjurconf.Value{}
}

func (s *scope) url() conjurconf.Value {
	if s.options.URL != "" {
		return conjurconf.Value{Text: s.options.URL, Source: "--url"}
	}
	return s.setting(conjurconf.URL)
}

// badURLError is an appliance URL that cannot be used.
type badURLError struct {
	source string
	cause  error
}

func (e badURLError) Error() string {
	return "the appliance URL from " + e.source + " cannot be used: " + e.cause.Error()
}

func (s *scope) chooseAppliance() (err error) {
	url := s.url()
	if url.Text == "" {
		return nil
	}
	if s.appliance, err = appliance.Parse(url.Text); err != nil {
		return finding.Invalid(badURLError{url.Source, err})
	}
	for i, r := range s.readers {
		s.readers[i].appliance = s.appliance
		own, err := appliance.Parse(r.settings.Get(conjurconf.URL))
		if s.options.URL == "" && err == nil && own.Flaw == nil && s.isSame(own) {
			s.readers[i].appliance = own
		}
	}
	return nil
}

func (s *scope) isSame(other appliance.Appliance) bool {
	return s.appliance.Kinship(other.Mended()) >= appliance.Variant
}

var errNoURL = errors.New("no appliance URL is known. Give --url, or run nodetrust identity configure first")

func (s *scope) needURL() error {
	if s.appliance.Raw != "" {
		return nil
	}
	return cmp.Or(s.config.Err(), finding.Invalid(errNoURL))
}

func (s *scope) needSoundURL() error {
	if flaw := s.appliance.Flaw; flaw != nil {
		return finding.Invalid(badURLError{s.url().Source, flaw})
	}
	return s.needURL()
}

func (s *scope) settingsError() error {
	if len(s.options.Clients) == 0 && s.config.Puppet.Exist() {
		return s.config.Puppet.Err
	}
	return s.readers[0].settings.Err
}
