package identity

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Setup is the result of Configure.
type Setup struct {
	URL      string        `json:"url"`
	Account  string        `json:"account"`
	Changes  []plan.Change `json:"changes"`
	Findings finding.List  `json:"-"`
}

// Configure gives the clients their settings: conjur.conf, the registry for conjur-puppet on Windows,
// and ~/.conjurrc for the Python CLI. Settings that it was not given keep their values, and nothing
// is written if all are right.
// A certificate that is not already a PEM file on the machine is copied there.
func Configure(m *machine.Machine, o Options) (Setup, error) {
	s, err := newScope(m, o)
	if err := cmp.Or(err, s.needSoundURL()); err != nil {
		return Setup{}, err
	}
	setup := Setup{URL: s.appliance.Raw, Account: s.accountToAsk()}
	if err := checkAccount(setup.Account); err != nil {
		return setup, err
	}
	if s.configuresPython() && s.config.Python.Home == "" {
		return setup, finding.Invalidf("this account has no home directory for the .conjurrc of conjur-cli-python")
	}
	t, err := s.trustToConfigure()
	if err != nil {
		return setup, err
	}
	lockDir := m.Dir(conjurconf.SystemFile(m))
	if s.configuresOnlyPython() {
		lockDir = m.Dir(s.config.Python.Home)
	}
	if s.usesRegistry() {
		if m.RegistryAccess() != machine.RegistryWritable {
			return setup, errors.New("the registry of a mounted disk cannot be written. Run nodetrust on that " +
				"machine, or choose --client conjur-api-go")
		}
		lockDir, _ = m.Home() // Windows always has one
	}
	setup.Findings = s.plaintextFindings()
	setup.Changes, err = plan.Run(m, o.mode(), func(p *plan.Plan) error {
		p.Lock(lockDir)
		s.config = conjurconf.Load(m)
		if err := s.planSettings(p, setup, t); err != nil || p.IsEmpty() {
			return err
		}
		return p.MakeDir(lockDir, 0o755, nil)
	})
	return setup, err
}

func checkAccount(account string) error {
	if account == "" {
		return finding.Invalidf("no Conjur account is known. Give it with --account")
	}
	if text.HasHidden(account) || strings.ContainsAny(account, " :") {
		return finding.Invalidf("the account %q contains a space, a colon or a hidden character", account)
	}
	return nil
}

// trustToConfigure is the certificate that was named. Without one, conjur-api-go on Windows
// gets the registry's along with its URL and account, since it reads none of them there.
func (s *scope) trustToConfigure() (trust, error) {
	hasOne := func(settings conjurconf.Settings) bool {
		return cmp.Or(settings.Meant(conjurconf.CertFile), settings.Meant(conjurconf.Certificate)) != ""
	}
	if s.options.CertFile != "" ||
		s.m.IsWindows() && !s.usesRegistry() && hasOne(s.config.Puppet) && !hasOne(s.config.Go) {
		return s.trust()
	}
	return trust{}, nil
}

func (s *scope) usesRegistry() bool {
	return s.m.IsWindows() && s.readers.has(conjurPuppet) && (len(s.options.Clients) > 0 || s.place.Store == Vault)
}

func (s *scope) planSettings(p *plan.Plan, setup Setup, t trust) error {
	settings := []conjurconf.Setting{
		{Key: conjurconf.URL, Text: setup.URL}, {Key: conjurconf.Account, Text: setup.Account},
	}
	usesFile := !s.usesRegistry() || s.readers.has(conjurAPIGo)
	if len(t.certificates) > 0 {
		if t.path == "" && usesFile {
			t.path = s.m.Join(s.m.Dir(s.fileToConfigure()), "conjur.pem")
			if err := p.Write(t.path, machine.Content{Data: t.pem()}, "the certificate to trust"); err != nil {
				return err
			}
		}
		settings = append(settings, conjurconf.Setting{Key: conjurconf.CertFile, Text: t.path})
	}
	if s.configuresPython() {
		err := conjurconf.PlanFile(s.m, p, s.config.Python.Home, s.pythonSettings(setup, t))
		if err != nil || s.configuresOnlyPython() {
			return err
		}
	}
	if usesFile {
		inFile := slices.Concat(settings, s.fileSettings(t))
		if err := conjurconf.PlanFile(s.m, p, s.fileToConfigure(), inFile); err != nil {
			return err
		}
	}
	if s.usesRegistry() {
		return conjurconf.PlanRegistry(s.m, p, s.registrySettings(settings, t))
	}
	return nil
}

// configuresPython reports whether the Python CLI was chosen. It reads only ~/.conjurrc, which is a person's own.
func (s *scope) configuresPython() bool {
	return len(s.options.Clients) > 0 && s.readers.has(pythonCLI)
}

func (s *scope) configuresOnlyPython() bool { return s.configuresPython() && len(s.readers) == 1 }

func (s *scope) fileToConfigure() string {
	if s.configuresOnlyPython() {
		return s.config.Python.Home
	}
	return conjurconf.SystemFile(s.m)
}

// pythonSettings takes the certificate of the machine's other clients, if they are set up for the same appliance.
func (s *scope) pythonSettings(setup Setup, t trust) []conjurconf.Setting {
	certFile := cmp.Or(t.path, s.config.Python.Get(conjurconf.CertFile))
	if others, err := appliance.Parse(s.config.Go.Get(conjurconf.URL)); err == nil && s.isSame(others) {
		certFile = cmp.Or(certFile, s.config.Go.Get(conjurconf.CertFile))
	}
	return []conjurconf.Setting{
		{Key: conjurconf.PythonURL, Text: setup.URL}, {Key: conjurconf.PythonAccount, Text: setup.Account},
		{Key: conjurconf.CertFile, Text: certFile, IsRequired: true},
	}
}

// serverVersion is stated because conjur-puppet before 3 takes an unstated one for 4.
func (s *scope) serverVersion() conjurconf.Setting {
	return conjurconf.Setting{Key: conjurconf.Version, Text: cmp.Or(s.config.Puppet.Meant(conjurconf.Version), "5")}
}

func (s *scope) registrySettings(settings []conjurconf.Setting, t trust) []conjurconf.Setting {
	settings = append(settings, s.serverVersion())
	if len(t.certificates) > 0 {
		// Before 2.0.4 only the text counts.
		return append(settings, conjurconf.Setting{Key: conjurconf.Certificate, Text: string(t.pem())})
	}
	for _, key := range []conjurconf.Key{conjurconf.CertFile, conjurconf.Certificate} {
		if value, ok := s.config.Puppet.Ignored[key]; ok {
			settings = append(settings, conjurconf.Setting{Key: key, Text: value.Text})
		}
	}
	return settings
}

func (s *scope) fileSettings(t trust) (settings []conjurconf.Setting) {
	if len(t.certificates) > 0 {
		// conjur-puppet would prefer an old certificate that stands in the file.
		settings = append(settings, conjurconf.Setting{Key: conjurconf.Certificate})
	}
	if !s.m.IsWindows() {
		settings = append(settings, s.serverVersion())
	}
	// Beside conjur-puppet, conjur-api-go must keep out of the vault.
	if s.place.Store == Vault && !s.usesRegistry() {
		return settings
	}
	if path := s.netrcToConfigure(); path != "" {
		settings = append(settings, conjurconf.Setting{Key: conjurconf.NetrcPath, Text: path})
	}
	if s.readers.has(conjurAPIGo) &&
		(len(s.options.Clients) > 0 || s.config.Go.Values[conjurconf.Storage].Source != s.config.Go.Home) {
		settings = append(settings, conjurconf.Setting{Key: conjurconf.Storage, Text: fileStorage})
	}
	return settings
}

// netrcToConfigure is the netrc_path to write, or "" to leave that setting alone.
func (s *scope) netrcToConfigure() string {
	switch {
	case s.options.Netrc != "":
		return s.place.Path
	case s.m.IsWindows():
		return s.windowsNetrc()
	case s.config.Puppet.Get(conjurconf.NetrcPath) != "":
		return ""
	}
	// An identity that conjur-api-go already finds in ~/.netrc must not be hidden from it.
	if c, err := s.readNetrc(s.config.Go.Netrc); err == nil && !s.m.Exists(conjurconf.DefaultNetrc) &&
		s.config.Go.Netrc != conjurconf.DefaultNetrc &&
		slices.ContainsFunc(s.ownEntries(c), func(e entry) bool { return isHost(e.Login) }) {
		return ""
	}
	return conjurconf.DefaultNetrc
}

// windowsNetrc gives every account one file, since each has a ~/.netrc of its own and a service's is not the caller's.
// A host's identity that is already in some account's ~/.netrc must not be hidden from that account.
func (s *scope) windowsNetrc() string {
	if path := s.config.Go.Values[conjurconf.NetrcPath]; path.Text != "" && !path.IsFromEnvironment {
		return ""
	}
	paths := []string{s.config.Go.Netrc, s.m.Expand(`%SystemRoot%\System32\config\systemprofile\.netrc`)}
	for _, profiles := range []string{`%SystemRoot%\ServiceProfiles`, `C:\Users`} {
		others, _ := s.m.Glob(s.m.Expand(profiles + `\*\.netrc`)) // Whoever may configure can read them all.
		paths = append(paths, others...)
	}
	for _, path := range paths {
		c, err := s.readNetrc(path)
		if err == nil && slices.ContainsFunc(s.ownEntries(c), func(e entry) bool { return isHost(e.Login) }) {
			return path
		}
	}
	return conjurconf.WindowsNetrc
}
