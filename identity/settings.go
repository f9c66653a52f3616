package identity

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// The values of conjur-api-go's credential_storage.
const fileStorage, keyringStorage = "file", "keyring"

func (s *scope) account() string {
	return cmp.Or(s.options.Account, s.setting(conjurconf.Account).Text)
}

// settingsObstacle reports what in its settings keeps a client from the store, whatever that holds.
func (s *scope) settingsObstacle(r reader) (a Answer, f finding.Finding, isStopped bool) {
	if s.options.Netrc != "" {
		return a, f, false
	}
	a = Answer{Client: r.String(), Store: s.place.Store, Path: s.place.Path}
	f = finding.New(finding.IdentityConfig, r.settings.Home, "", s.reconfigure()).As(r.severity())
	ignored, isIgnored := r.settings.Ignored[conjurconf.URL]
	switch {
	case r.settings.Err != nil && !finding.IsInvalid(r.settings.Err):
		a.set(Fails, finding.IdentityConfig, "has a configuration that could not be read: %s", r.settings.Err)
		if f = f.WithRemedy(finding.Manual(finding.Advice(r.settings.Err))); !r.advisory {
			f.ID, f.Severity = finding.Incomplete, finding.Warning
		}
	case r.settings.Err != nil:
		a.set(Fails, finding.IdentityConfig, "cannot load its configuration: %s", r.settings.Err)
		f = f.WithRemedy(finding.Manual("correct the file by hand"))
	case r.program == conjurPuppet && cmp.Or(r.settings.Encoding, text.Plain) != text.Plain:
		a.set(Fails, finding.IdentityConfig, "misreads its configuration, which is saved as %s", r.settings.Encoding)
	case isIgnored:
		a.set(NotFound, finding.IdentityConfig,
			"ignores the registry value %s because its name has the wrong letter case. It must be %s",
			ignored.Name, conjurconf.RegistryName(conjurconf.URL))
	case r.settings.Get(conjurconf.URL) == "" && s.options.URL == "":
		a.set(NotFound, finding.IdentityConfig, "has no appliance URL in its configuration")
		f = f.WithRemedy(s.reconfigureIf("this client should use the same appliance"))
	case s.otherStore(r) != "":
		a.set(NotFound, finding.IdentityConfig, "does not read %s: %s", s.place, s.otherStore(r))
		f = f.WithRemedy(s.pointAtStore(r))
	default:
		return a, f, false
	}
	f.Message = a.Client + " " + a.Detail
	return a, f, true
}

// otherStore says why a client reads something else than the scope's store, or is "".
func (s *scope) otherStore(r reader) string {
	storage, authenticator := r.settings.Get(conjurconf.Storage), r.settings.Get(conjurconf.AuthnType)
	hasKeyring := s.m.IsWindows() || s.m.OS == machine.Darwin
	switch {
	case r.program == conjurPuppet && s.m.IsWindows() && s.place.Store == Netrc:
		return "on Windows it reads only the vault"
	case authenticator != "" && authenticator != "authn" && !r.settings.IsCloud():
		return "with authn_type " + authenticator + " it does not use a host's API key"
	case r.program == conjurAPIGo && storage == "" && hasKeyring && s.place.Store == Netrc:
		return "it prefers the system's keyring unless credential_storage is file"
	case storage != "" && storage != map[Store]string{Netrc: fileStorage, Vault: keyringStorage}[s.place.Store]:
		return "its credential_storage is " + storage
	case s.place.Store == Netrc && r.settings.Netrc != "" && !s.isSameFile(r.settings.Netrc, s.place.Path):
		return "it looks in " + r.settings.Netrc
	}
	return ""
}

// otherStoreFindings warns of the chosen clients that will not look where an identity was just put.
func (s *scope) otherStoreFindings() (findings finding.List) {
	if len(s.options.Clients) == 0 || s.options.Netrc != "" {
		return nil
	}
	for _, r := range s.readers {
		if why := s.otherStore(r); why != "" {
			findings.AddAs(finding.Warning, finding.IdentityConfig, s.place.String(),
				r.String()+" does not read "+s.place.String()+": "+why, s.pointAtStore(r))
		}
	}
	return findings
}

// lacksNetrcPath reports that conjur-api-go looks in ~/.netrc for an identity that is in the machine's netrc.
func (s *scope) lacksNetrcPath(severity finding.Severity) (finding.Finding, bool) {
	r := s.readers[0]
	if r.program != conjurAPIGo || s.place.Store != Netrc || r.settings.Get(conjurconf.NetrcPath) != "" {
		return finding.Finding{}, false
	}
	place, there, _ := s.findElsewhere()
	if len(there) == 0 || place.Store != Netrc {
		return finding.Finding{}, false
	}
	message := fmt.Sprintf("the identity is in %s, but no netrc_path says so, and %s looks in %s", place.Path, r,
		s.place.Path)
	return finding.New(finding.IdentityConfig, r.settings.Home, message,
		s.withNetrc(place.Path).reconfigure()).As(severity), true
}

// overlookedNetrc names the identity in the usual file of a Windows disk, whose vault cannot be read.
func (s *scope) overlookedNetrc() (findings finding.List) {
	c, err := s.readNetrc(conjurconf.WindowsNetrc)
	isRead := s.isSameFile(c.path, s.config.Go.Netrc) && s.config.Go.Get(conjurconf.Storage) == fileStorage
	if err != nil || isRead {
		return nil
	}
	if hosts := where(s.ownEntries(c), entry.isHosts); len(hosts) > 0 {
		// The same URL has just given a scope.
		forGo, _ := newScope(s.m, Options{URL: s.options.URL, Netrc: c.path, Clients: []Client{{program: conjurAPIGo}}})
		findings.AddAs(finding.Warning, finding.IdentityConfig, c.path,
			fmt.Sprintf("%s has the identity of %s, but the clients look in the vault. conjur-api-go reads that file "+
				"only if netrc_path names it and credential_storage is file", c.path, hosts[0].Login),
			forGo.reconfigureIf("conjur-api-go should read that file").
				WithCaveat("Do not enrol this host again, since that would make the key in the file invalid."))
	}
	return findings
}

// settingsFindings names the faults of settings that do not decide what a lookup gets.
func (s *scope) settingsFindings() (findings finding.List) {
	if flaw := s.appliance.Flaw; flaw != nil {
		source, remedy := s.url(), s.reconfigure()
		if s.options.URL != "" || source.IsFromEnvironment {
			remedy = finding.Manual("give it as " + s.m.Shell().Quote(s.appliance.Mended()))
		}
		findings.Add(finding.IdentityConfig, source.Source, badURLError{source.Source, flaw}.Error(), remedy)
	}
	for _, r := range s.readers {
		if !r.advisory && s.options.Netrc == "" && r.settings.Err == nil && r.settings.Exist() {
			findings = slices.Concat(findings, s.missingSettings(r), s.ignoredValues(r))
		}
	}
	return findings
}

func (s *scope) missingSettings(r reader) (findings finding.List) {
	settings, home := r.settings, r.settings.Home
	own, err := appliance.Parse(settings.Get(conjurconf.URL))
	if err == nil && s.options.URL != "" && own.Raw != s.appliance.Raw {
		findings.AddAs(finding.Warning, finding.IdentityConfig, home,
			"the clients use the URL in their configuration, "+own.Raw+", not the one given with --url",
			finding.Manual("check again without --url"))
	}
	if settings.Meant(conjurconf.Account) == "" && !s.isCloud() {
		findings.AddAs(finding.Warning, finding.IdentityConfig, home,
			"the configuration names no Conjur account", s.configureAnew())
	}
	findings = append(findings, s.missingCertificate(r)...)
	if r.program == conjurPuppet && r.version != (version{}) && r.version.before(firstForV5Only) &&
		settings.Meant(conjurconf.Version) == "" {
		findings.AddAs(finding.Warning, finding.IdentityConfig, home,
			"the configuration gives no version, so "+r.String()+" treats the server as Conjur 4",
			s.reconfigureIf("the server is Conjur 5 or later"))
	}
	return findings
}

func (s *scope) missingCertificate(r reader) (findings finding.List) {
	file := r.settings.Values[conjurconf.CertFile]
	switch {
	case file.Text == "" || r.settings.Get(conjurconf.Certificate) != "" || s.m.MayExist(file.Text):
	case startsWithTilde(file.Text):
		findings.AddAs(finding.Warning, finding.IdentityConfig, file.Source,
			"the certificate file "+file.Text+" cannot be opened, because no client takes ~ for a home directory",
			finding.Manual("give cert_file the whole path in "+file.Source))
	case s.m.IsAbs(file.Text):
		findings.AddAs(finding.Warning, finding.IdentityConfig, file.Source,
			"the certificate file "+file.Text+" does not exist",
			s.nameCertificate("put the server's CA certificate there, or name the file that contains it"))
	}
	return findings
}

func (s *scope) ignoredValues(r reader) (findings finding.List) {
	for key, value := range r.settings.Ignored {
		if key != conjurconf.URL { // That one is an obstacle.
			findings.Add(finding.IdentityConfig, r.settings.Home,
				"conjur-puppet ignores the registry value "+value.Name+
					" because its name has the wrong letter case. It must be "+conjurconf.RegistryName(key),
				s.reconfigure())
		}
	}
	return findings
}
