package identity

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// openStores is openScope for a call that writes an identity. If no clients were chosen, its companions
// are the other places that the machine's clients read.
func openStores(m *machine.Machine, o Options) (*scope, error) {
	s, err := openScope(m, o)
	switch {
	case err != nil || s.isNarrowed():
		return s, err
	case s.onlyGoReadsTheVault():
		return s.forClients(Client{program: conjurAPIGo})
	}
	s.companions = where(s.configuredStores(), (*scope).takesCopies)
	return s, nil
}

// isNarrowed reports whether the options leave out some of the places that the machine's clients may read.
func (s *scope) isNarrowed() bool {
	return s.options.Netrc != "" || len(s.options.Clients) > 0 || s.options.Store != "" && s.m.IsWindows()
}

// splitChosenClients returns the scope of the first place that they read, with the rest as its companions.
func (s *scope) splitChosenClients() (*scope, error) {
	stores, err := s.byPlace(s.chooseClients())
	if err != nil || len(stores) == 1 {
		return s, err
	}
	for _, store := range stores {
		store.isChosen = true
		if err := cmp.Or(store.needSoundURL(), store.readers[0].settings.Err); err != nil {
			return s, err
		}
		if !s.isSame(store.appliance) {
			return s, finding.Invalidf("%s is set up for %s, not for %s, so one identity cannot serve both",
				store.readers[0], store.appliance.Raw, s.appliance.Raw)
		}
	}
	stores[0].companions = stores[1:]
	return stores[0], nil
}

// byPlace gives a scope for each place that the clients read.
func (s *scope) byPlace(clients []Client) ([]*scope, error) {
	return s.divide(clients, func(group, alone *scope) bool { return group.isAt(alone.place) })
}

// divide gives a scope for each group of clients. joins says whether the client of alone belongs to a group.
func (s *scope) divide(clients []Client, joins func(group, alone *scope) bool) ([]*scope, error) {
	var groups []*scope
	for _, c := range clients {
		alone, err := s.forClients(c)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(groups, func(group *scope) bool { return joins(group, alone) })
		if i < 0 {
			groups = append(groups, alone)
		} else if groups[i], err = s.forClients(append(groups[i].options.Clients, c)...); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

func (s *scope) isAt(place Place) bool {
	return s.place.Store == place.Store && (place.Store == Vault || s.isSameFile(s.place.Path, place.Path))
}

// onlyGoReadsTheVault reports whether conjur-api-go is set up for the vault, with no sign of conjur-puppet.
func (s *scope) onlyGoReadsTheVault() bool {
	if s.place.Store != Vault || s.config.Puppet.Exist() || len(s.config.Go.Sources) == 0 || s.goNeedsNoKey() {
		return false
	}
	service, serviceErr := serviceAccount(s.m)
	c, err := s.read()
	return cmp.Or(serviceErr, err) == nil && service == "" &&
		all(s.ownEntries(c), func(e entry) bool { return e.isPair })
}

// configuredStores are the other places in which a client of this machine looks for this appliance's identity.
func (s *scope) configuredStores() []*scope {
	if s.options.Netrc != "" {
		return nil
	}
	asSetUp := *s
	asSetUp.options = Options{DryRun: s.options.DryRun, Timeout: s.options.Timeout}
	var clients []Client
	for p := range programNames {
		c := Client{program: program(p)}
		if alone, err := asSetUp.forClients(c); err == nil && s.sharesAccountWith(alone) && alone.isInUse() {
			clients = append(clients, c)
		}
	}
	stores, _ := asSetUp.byPlace(clients) // Each of these clients has just given a scope without an error.
	return where(stores, func(store *scope) bool { return !s.isAt(store.place) })
}

// sharesAccountWith reports whether a client's own settings name the scope's appliance and account.
func (s *scope) sharesAccountWith(alone *scope) bool {
	settings := alone.readers[0].settings
	account := settings.Meant(conjurconf.Account)
	return settings.Err == nil && settings.Meant(conjurconf.URL) != "" && alone.appliance.Flaw == nil &&
		s.isSame(alone.appliance) && (account == "" || s.account() == "" || account == s.account())
}

// isInUse reports a sign that the scope's one client needs its store. A library leaves no other
// sign than a setting that only it reads, or a host's identity where it looks.
func (s *scope) isInUse() bool {
	switch s.readers[0].program {
	case conjurPuppet:
		if s.m.IsWindows() {
			return !s.accountFindings().Proves(finding.Error)
		}
		return len(puppetconf.Installs(s.m, "")) > 0 || s.holds(isHost)
	case conjurAPIGo:
		return !s.goNeedsNoKey() && (s.showsGo() || s.config.Go.Get(conjurconf.NetrcPath) != "" || s.holds(isHost))
	case pythonCLI:
		return s.showsPython() && s.holds(isHost) // It is a person's tool, unless it was given a host's login.
	}
	return s.holds(isHost)
}

// holds reports whether the store is known to have the appliance's identity with such a login.
func (s *scope) holds(matches func(login string) bool) bool {
	c, err := s.read()
	return err == nil &&
		slices.ContainsFunc(s.ownEntries(c), func(e entry) bool { return e.isWhole() && matches(e.Login) })
}

// takesCopies keeps the identity that a user stores for their own programs out of the machine's files.
func (s *scope) takesCopies() bool {
	home, _ := s.m.Home()
	return s.m.IsWindows() || s.m.IsMounted() || s.caller.Name == "root" || s.m.Within(home, s.place.Path)
}

// stores are the scope and its companions.
func (s *scope) stores() []*scope { return append([]*scope{s}, s.companions...) }

// replaceable says whether an entry of a companion may give way to another identity.
type replaceable func(companion *scope, old entry) bool

func replacesNothing(*scope, entry) bool { return false }

// replacesWith lets a new identity replace the old keys of its login, and the copies of the host's identity
// that it replaces in the scope's own store. Any other login was put there on purpose.
func (s *scope) replacesWith(c contents, id Identity) replaceable {
	replaced := s.ownEntries(c)
	return func(companion *scope, old entry) bool {
		isCopy := slices.ContainsFunc(replaced, func(e entry) bool { return e.Login == old.Login })
		return companion.isChosen || old.Login == id.Login || isHost(old.Login) && (isCopy || s.options.Force)
	}
}

// copySteps gives the identity to each companion whose clients do not get it.
func (s *scope) copySteps(id Identity, mayReplace replaceable) (steps []step, _ error) {
	for _, companion := range s.companions {
		companion.planned = nil
		if !companion.isChosen && !isHost(id.Login) {
			continue
		}
		c, err := companion.read()
		if err != nil {
			return nil, fmt.Errorf("%s also needs the identity: %w", companion.readers[0], err)
		}
		isInTheWay := func(old entry) bool { return old.isWhole() && old.Identity != id && !mayReplace(companion, old) }
		if companion.serves(c, id) || slices.ContainsFunc(companion.ownEntries(c), isInTheWay) {
			continue
		}
		after, own, err := c.put(companion.replacement(c, id))
		if err := cmp.Or(checkLogin(id.Login, companion.place.Store), err); err != nil {
			return nil, err
		}
		companion.planned, steps = after, joinSteps(steps, own)
	}
	return steps, nil
}

// joinSteps makes only once the directory in which two files keep their backups.
func joinSteps(first, second []step) []step {
	isRepeat := func(s step) bool {
		return slices.ContainsFunc(first, func(done step) bool { return done.Target == s.Target })
	}
	return slices.Concat(first, slices.DeleteFunc(second, isRepeat))
}

// serves reports whether every reader that counts gets the identity.
func (s *scope) serves(c contents, id Identity) bool {
	return all(s.askAll(c), func(a Answer) bool {
		return a.severity != finding.Error || a.Outcome == Found && a.got == id
	})
}

// companionFindings reports what still keeps a client from a copy that was made for it.
func (s *scope) companionFindings() (findings finding.List) {
	for _, companion := range s.companions {
		if after := companion.planned; after != nil {
			findings = slices.Concat(findings,
				s.softenForUnchosen(companion.judge(after, companion.askAll(after))), companion.otherStoreFindings())
		}
	}
	if s.place.Store == Vault && !s.isNarrowed() && s.showsGo() && !s.goNeedsNoKey() {
		if forGo, err := s.forClients(Client{program: conjurAPIGo}); err == nil && s.sharesAccountWith(forGo) &&
			forGo.place.Store == Vault {
			findings.AddAs(finding.Warning, finding.IdentityConfig, s.config.Go.Home,
				"conjur-api-go does not get this identity, because one vault cannot serve both clients: "+collision,
				s.separateStores())
		}
	}
	return findings
}
