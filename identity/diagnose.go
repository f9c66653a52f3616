package identity

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// diagnose is Check for a machine of which nothing is known. It reports whether the machine has Conjur settings
// or an identity at all, and judges only the clients that it shows signs of using, which it returns. Even where
// it does not apply, the findings name a place that may hold an identity and could not be examined.
func (s *scope) diagnose() (applies bool, clients []Client, findings finding.List) {
	if s.isHomeClosed() {
		// A closed home directory is no sign of Conjur, and no proof that there is none.
		findings.CouldNotCheck("the Conjur identity", s.config.Go.Err)
		return false, nil, findings
	}
	if applies = s.hasSettings(); applies {
		clients, findings = s.diagnoseClients()
	} else {
		applies, findings = s.diagnoseOrphan()
	}
	if err := s.unseenOfRoot(); err != nil {
		findings.CouldNotCheck("root's Conjur identity", err)
	}
	return applies, clients, findings
}

// isHomeClosed reports whether the only settings are those that a closed home directory may hold.
func (s *scope) isHomeClosed() bool {
	return errors.Is(s.config.Go.Err, fs.ErrPermission) && !slices.ContainsFunc(s.config.Go.Sources, s.m.Exists)
}

// unseenOfRoot is an error if root, as whom the services run, may have settings or an identity in
// its home directory. The clients' rules lead any other caller to a home of its own instead.
func (s *scope) unseenOfRoot() error {
	if s.m.IsWindows() || s.m.IsMounted() {
		return nil // The vault of SYSTEM has its own finding, and a disk is always examined as root's.
	}
	root, _ := s.m.UserByID(0) // A container may have no account of that number, and so no home for it.
	home, _ := s.m.Home()
	if root.Home == "" || s.caller.Name == root.Name || s.isSameFile(home, root.Home) {
		return nil
	}
	settings := s.m.Join(root.Home, ".conjurrc")
	if _, err := s.m.Stat(settings); !machine.IsAbsent(err) {
		return cmp.Or(err, error(rootsOwnError(settings)))
	}
	netrc, err := s.readNetrc(s.m.Join(root.Home, ".netrc"))
	if err == nil && slices.ContainsFunc(netrc.entries(), entry.looksLikeConjur) {
		return rootsOwnError(netrc.path)
	}
	return err
}

// rootsOwnError is a file that only root's clients read.
type rootsOwnError string

func (e rootsOwnError) Error() string { return string(e) + " is read only by clients that run as root" }

// Advice is the next step.
func (rootsOwnError) Advice() string { return "run it again as root" }

func (s *scope) hasSettings() bool { return s.config.Puppet.Exist() || s.config.Go.Exist() }

// diagnoseClients returns the clients that need a stored identity, and what keeps them from it.
func (s *scope) diagnoseClients() (clients []Client, findings finding.List) {
	if !s.showsOnlyPython() {
		clients, findings = s.diagnosePuppetAndGo()
	}
	switch python := (Client{program: pythonCLI}); {
	case !s.showsPython():
	case s.m.OS == machine.Darwin:
		findings.CouldNotCheck(s.config.Python.Home,
			errors.New("conjur-cli-python keeps its key in the system's keyring, which nodetrust does not read"))
	default:
		clients, findings = append(clients, python), append(findings, diagnose(s.m, python)...)
	}
	return clients, findings
}

func (s *scope) diagnosePuppetAndGo() (clients []Client, findings finding.List) {
	clients, isGuess := s.clientsInUse()
	if len(clients) == 0 {
		findings.AddAs(finding.Info, finding.IdentityConfig, s.config.Go.Home,
			"conjur-api-go is set up to authenticate without a stored API key", nil)
		return nil, findings
	}
	findings = diagnose(s.m, clients...)
	if isGuess && findings.Proves(finding.Error) && !s.goNeedsNoKey() {
		// With no sign of which client is in use, one that is served is taken to be it.
		for _, c := range []Client{clients[0], {program: conjurAPIGo}} {
			if alone := diagnose(s.m, c); len(where(alone, isErrorOrUnchecked)) == 0 {
				return []Client{c}, alone
			}
		}
	}
	return clients, findings
}

func isErrorOrUnchecked(f finding.Finding) bool {
	return f.Severity == finding.Error || f.ID == finding.Incomplete
}

func diagnose(m *machine.Machine, clients ...Client) finding.List {
	verdict, err := Check(m, Options{Clients: clients})
	findings := verdict.Findings
	if err != nil {
		findings.CouldNotCheck("the Conjur identity", err)
	}
	account, isWrong := wrongAccount(findings)
	if !isWrong {
		return findings
	}
	// An administrator's vault says nothing about the service's.
	findings = where(findings, func(f finding.Finding) bool {
		return f.ID != finding.IdentityAccount && f.ID != finding.IdentityMissing
	})
	if account.Remedy.Needs == finding.NeedsNothing {
		for i, f := range findings {
			if f.Remedy != nil && slices.Contains(f.Remedy.Argv, "migrate") && len(clients) == 1 {
				findings[i] = f.WithRemedy(account.Remedy) // A migration within this vault would not help the service.
			}
		}
		findings.AddAs(finding.Warning, account.ID, account.Subject,
			"the vault of "+account.Subject+" has this host's identity, but the Puppet service reads only "+
				"LocalSystem's vault, which may not have it", account.Remedy)
	}
	findings.Add(finding.Incomplete, "the Conjur identity",
		"could not check: "+account.Message, runForService(m, m.Nodetrust("doctor")))
	return findings
}

// diagnoseOrphan looks for a host's identity on a machine that has no settings.
func (s *scope) diagnoseOrphan() (applies bool, findings finding.List) {
	for _, place := range append(s.otherPlaces(), s.place) {
		c, err := s.readAt(place)
		switch {
		case err != nil && place.Path == conjurconf.DefaultNetrc, errors.Is(err, fs.ErrPermission):
			findings.CouldNotCheck(place.Path, err)
		case err != nil: // Nothing suggests that it has to do with Conjur.
		case slices.ContainsFunc(c.entries(), func(e entry) bool { return isHost(e.Login) }):
			findings.AddAs(finding.Warning, finding.IdentityConfig, place.String(),
				fmt.Sprintf("%s contains a Conjur identity, but the machine has no Conjur configuration", place),
				s.configureAnew())
		}
	}
	return len(findings) > 0, findings
}

// clientsInUse goes by what is installed and set up. Ansible's lookup runs on its controller, so it never counts.
func (s *scope) clientsInUse() (clients []Client, isGuess bool) {
	puppet, apiGo := Client{version: s.installedPuppetModule(), isInferred: true}, Client{program: conjurAPIGo}
	hasPuppet, hasGo := len(puppetconf.Installs(s.m, "")) > 0, s.showsGo()
	puppetReads := hasPuppet && s.m.MayExist(s.config.Puppet.Netrc)
	if s.config.Puppet.Exist() && (s.m.IsWindows() || !hasGo || puppetReads) {
		clients = append(clients, puppet)
	}
	isGuess = !hasGo && !puppetReads && !s.m.IsWindows()
	if hasGo && !s.goNeedsNoKey() || isGuess && !hasPuppet && s.config.Go.Get(conjurconf.NetrcPath) != "" {
		clients = append(clients, apiGo)
	}
	return clients, isGuess
}

// goPrograms are where the Conjur CLI and summon's provider are installed.
var goPrograms = []string{
	"/usr/local/bin/conjur", "/usr/bin/conjur", "/usr/local/lib/summon/summon-conjur", "/usr/local/bin/summon-conjur",
}

// showsGo reports a sign of conjur-api-go: settings that only it reads, or a program built on it.
func (s *scope) showsGo() bool {
	g := s.config.Go
	switch {
	case !g.Exist(), s.showsOnlyPython():
		return false
	case s.m.IsWindows() || !s.config.Puppet.Exist() || g.Get(conjurconf.AuthnType) != "":
		return true
	case !slices.ContainsFunc(goPrograms, s.m.Exists):
		return false
	}
	isPuppets := s.m.MayExist(s.config.Puppet.Netrc) && len(puppetconf.Installs(s.m, "")) > 0
	return g.Get(conjurconf.NetrcPath) != "" || !isPuppets
}

// showsPython reports the settings that the Python CLI writes, with none that lead to another store than its own.
// On Windows it keeps its key in a form that nodetrust does not read.
func (s *scope) showsPython() bool {
	return s.config.Python.Get(conjurconf.URL) != "" && !s.m.IsWindows() && !s.goNeedsNoKey() &&
		s.config.Go.Values[conjurconf.NetrcPath].Source != s.config.Python.Home
}

// showsOnlyPython reports whether the Python CLI explains every sign of conjur-api-go, which takes its settings
// too, and whose CLI has the same name.
func (s *scope) showsOnlyPython() bool {
	isSummon := func(path string) bool { return strings.Contains(path, "summon") && s.m.Exists(path) }
	return s.showsPython() && !s.config.Puppet.Exist() && !slices.ContainsFunc(goPrograms, isSummon) &&
		s.config.Go.Values[conjurconf.URL] == s.config.Python.Values[conjurconf.URL]
}

// goNeedsNoKey reports whether conjur-api-go gets its credentials from somewhere that is not a store of ours.
func (s *scope) goNeedsNoKey() bool {
	isSet := func(variable string) bool { return s.m.Getenv(variable) != "" }
	authenticator, storage := s.config.Go.Get(conjurconf.AuthnType), s.config.Go.Get(conjurconf.Storage)
	usesKey := authenticator == "" || authenticator == "authn" || s.config.Go.IsCloud() && s.mayHoldCloudHost()
	return !usesKey || storage == "none" ||
		!s.m.IsWindows() && (storage == keyringStorage || storage == "" && s.m.OS == machine.Darwin) ||
		slices.ContainsFunc([]string{"CONJUR_AUTHN_TOKEN", "CONJUR_AUTHN_TOKEN_FILE", "CONJUR_AUTHN_API_KEY"}, isSet)
}

// mayHoldCloudHost tells a host of Conjur Cloud from a person who logs in to it, and has no key to store.
func (s *scope) mayHoldCloudHost() bool {
	g := s.config.Go
	place := Place{Store: Netrc, Path: g.Netrc}
	if s.m.IsWindows() && g.Get(conjurconf.Storage) != fileStorage {
		place = Place{Store: Vault, OSAccount: s.caller.Name}
	}
	c, err := s.readAt(place)
	return err != nil || slices.ContainsFunc(c.entries(), func(e entry) bool {
		return e.isHosts() && strings.HasPrefix(e.name, g.Get(conjurconf.URL))
	})
}

// installedPuppetModule tells from the agent's synced plug-ins whether its conjur-puppet
// accepts host:port. Anything less is taken for every release.
func (s *scope) installedPuppetModule() version {
	if !s.m.IsWindows() {
		return version{} // All releases read a netrc alike.
	}
	source, _ := s.m.ReadFile(
		s.m.Expand(`%ALLUSERSPROFILE%\PuppetLabs\puppet\cache\lib\conjur\puppet_module\identity.rb`), limit.Settings)
	if bytes.Contains(source, []byte("uri.port")) {
		return firstForV5Only
	}
	return version{}
}
