package identity

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/identity/internal/appliance"
	"github.com/nodetrust/nodetrust/internal/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

const (
	// The values of conjur-api-go's credential_storage.
	fileStorage, keyringStorage = "file", "keyring"

	configureAdvice = "write the settings with `nodetrust identity configure --url URL --account ACCOUNT`"
)

func (s *site) account() string { return cmp.Or(s.options.Account, s.setting(conjurconf.Account).Text) }

// reconfigure is the command that writes the settings as they were meant.
func (s *site) reconfigure(more ...string) string {
	if s.account() == "" {
		return configureAdvice
	}
	return s.command("configure", append(more, "--url", s.appliance.Mended(), "--account", s.account())...)
}

// obstacle reports what in its settings keeps a client from the store, whatever that holds.
func (s *site) obstacle(r reader) (a Answer, f finding.Finding, isStopped bool) {
	if s.options.Netrc != "" {
		return a, f, false
	}
	a = Answer{Client: r.String(), Store: s.place.Store, Path: s.place.Path}
	f = finding.Finding{ID: finding.IdentityConfig, Severity: r.severity(), Subject: r.settings.Home}.WithRemedy(finding.Manual(s.reconfigure()))
	ignored, isIgnored := r.settings.Ignored[conjurconf.URL]
	switch {
	case r.settings.Err != nil && !finding.IsInvalid(r.settings.Err):
		a.set(Fails, finding.IdentityConfig, "has settings that could not be read: %s", r.settings.Err)
		if f = f.WithRemedy(finding.Manual(finding.Advice(r.settings.Err))); !r.advisory {
			f.ID, f.Severity = finding.Incomplete, finding.Warning
		}
	case r.settings.Err != nil:
		a.set(Fails, finding.IdentityConfig, "fails on its settings: %s", r.settings.Err)
		f = f.WithRemedy(finding.Manual("mend the file by hand"))
	case r.program == conjurPuppet && cmp.Or(r.settings.Encoding, text.Plain) != text.Plain:
		a.set(Fails, finding.IdentityConfig, "misreads its settings, which are %s", r.settings.Encoding)
	case isIgnored:
		a.set(NotFound, finding.IdentityConfig, "ignores the value %s for the case of its name, which must be %s", ignored.Name, conjurconf.RegistryName(conjurconf.URL))
	case r.settings.Get(conjurconf.URL) == "" && s.options.URL == "":
		a.set(NotFound, finding.IdentityConfig, "has no appliance URL in its settings")
	case s.otherStore(r) != "":
		a.set(NotFound, finding.IdentityConfig, "does not read %s: %s", s.place, s.otherStore(r))
		f = f.WithRemedy(finding.Manual(s.storeAdvice(r)))
	default:
		return a, f, false
	}
	f.Message = a.Client + " " + a.Detail
	return a, f, true
}

// otherStore says why a client reads something else than the site's store, or is "".
func (s *site) otherStore(r reader) string {
	storage, authenticator := r.settings.Get(conjurconf.Storage), r.settings.Get(conjurconf.AuthnType)
	hasKeyring := s.m.IsWindows() || s.m.OS == machine.Darwin
	switch {
	case r.program == conjurPuppet && s.m.IsWindows() && s.place.Store == Netrc:
		return "on Windows it reads only the vault"
	case authenticator != "" && authenticator != "authn":
		return "with authn_type " + authenticator + " it uses no host's API key"
	case r.program == conjurAPIGo && storage == "" && hasKeyring && s.place.Store == Netrc:
		return "it prefers the system's keyring unless credential_storage is file"
	case storage != "" && storage != map[Store]string{Netrc: fileStorage, Vault: keyringStorage}[s.place.Store]:
		return "its credential_storage is " + storage
	case s.place.Store == Netrc && r.settings.Netrc != "" && !s.isSameFile(r.settings.Netrc, s.place.Path):
		return "it looks in " + r.settings.Netrc
	}
	return ""
}

func (s *site) storeAdvice(r reader) string {
	if r.program != conjurAPIGo || s.place.Store == Vault || r.settings.Get(conjurconf.AuthnType) != "" {
		return "run it for that client alone, with --client " + r.String() + " and no --store"
	}
	forGo := *s
	forGo.options.Clients = []Client{r.Client}
	return forGo.reconfigure("--netrc", s.place.Path)
}

// strayReaders warns of the chosen clients that will not look where an identity was just put.
func (s *site) strayReaders() (findings finding.List) {
	if len(s.options.Clients) == 0 || s.options.Netrc != "" {
		return nil
	}
	for _, r := range s.readers {
		if why := s.otherStore(r); why != "" {
			findings.Warn(finding.IdentityConfig, s.place.String(), r.String()+" does not read "+s.place.String()+": "+why, finding.Manual(s.storeAdvice(r)))
		}
	}
	return findings
}

// lacksNetrcPath reports that conjur-api-go looks in ~/.netrc for an identity that is in the machine's netrc.
func (s *site) lacksNetrcPath(severity finding.Severity) (finding.Finding, bool) {
	r := s.readers[0]
	if r.program != conjurAPIGo || s.place.Store != Netrc || r.settings.Get(conjurconf.NetrcPath) != "" {
		return finding.Finding{}, false
	}
	place, there, _ := s.elsewhere()
	return finding.Finding{
		ID: finding.IdentityConfig, Severity: severity, Subject: r.settings.Home, Fix: s.reconfigure("--netrc", place.Path),
		Remedy:  finding.Manual(s.reconfigure("--netrc", place.Path)),
		Message: "the identity is in " + place.Path + ", but no netrc_path says so, and " + r.String() + " looks in " + s.place.Path,
	}, len(there) > 0 && place.Store == Netrc
}

// settingsFindings names the faults of settings that do not decide what a lookup gets.
func (s *site) settingsFindings() (findings finding.List) {
	if flaw := s.appliance.Flaw; flaw != nil {
		fix := s.reconfigure()
		if source := s.url(); s.options.URL != "" || source.IsFromEnvironment() {
			fix = "give it as " + s.appliance.Mended()
		}
		findings.Error(finding.IdentityConfig, s.url().Source, badURLError{s.url().Source, flaw}.Error(), finding.Manual(fix))
	}
	for _, r := range s.readers {
		if !r.advisory && s.options.Netrc == "" && r.settings.Err == nil && r.settings.Exist() {
			findings = slices.Concat(findings, s.gaps(r), s.ignoredValues(r))
		}
	}
	return findings
}

func (s *site) gaps(r reader) (findings finding.List) {
	settings, home := r.settings, r.settings.Home
	if own, err := appliance.Parse(settings.Get(conjurconf.URL)); err == nil && s.options.URL != "" && own.Raw != s.appliance.Raw {
		findings.Warn(finding.IdentityConfig, home, "the clients use the URL in the settings, "+own.Raw+", and not that of --url", finding.Manual("check again without --url"))
	}
	if settings.Meant(conjurconf.Account) == "" && !s.isCloud() {
		findings.Warn(finding.IdentityConfig, home, "the settings name no account", finding.Manual(configureAdvice))
	}
	if file := settings.Values[conjurconf.CertFile]; file.Text != "" && settings.Get(conjurconf.Certificate) == "" && !s.m.MayExist(file.Text) {
		findings.Warn(finding.IdentityConfig, file.Source, "the certificate file "+file.Text+" does not exist", finding.Manual("put the server's CA certificate there, or name it with `nodetrust identity configure --cert-file`"))
	}
	if r.program == conjurPuppet && r.version != (version{}) && r.version.before(firstForV5Only) && settings.Meant(conjurconf.Version) == "" {
		findings.Warn(finding.IdentityConfig, home, "the settings give no version, so "+r.String()+" takes the server for Conjur 4", finding.Manual(s.reconfigure()))
	}
	return findings
}

func (s *site) ignoredValues(r reader) (findings finding.List) {
	for key, value := range r.settings.Ignored {
		if key != conjurconf.URL { // which is an obstacle
			findings.Error(finding.IdentityConfig, r.settings.Home,
				"conjur-puppet ignores the value "+value.Name+" for the case of its name, which must be "+conjurconf.RegistryName(key), finding.Manual(s.reconfigure()))
		}
	}
	return findings
}
