// Package conjurconf reads a machine's Conjur settings as each client does. The clients
// look in different places, so there is no one answer.
package conjurconf

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// DefaultNetrc is where conjur-puppet and Ansible look for the identity.
const DefaultNetrc = "/etc/conjur.identity"

// WindowsNetrc is the file that nodetrust gives conjur-api-go on Windows, beside its settings.
const WindowsNetrc = `C:\Windows\conjur.identity`

// Key names a setting as conjur.conf spells it.
type Key string

// The settings that bear on an identity.
const (
	URL         Key = "appliance_url"
	Account     Key = "account"
	Version     Key = "version"
	CertFile    Key = "cert_file"
	Certificate Key = "ssl_certificate"
	NetrcPath   Key = "netrc_path"
	Storage     Key = "credential_storage"
	AuthnType   Key = "authn_type"
	ServiceID   Key = "service_id"
	Proxy       Key = "proxy"
	Namespace   Key = "keychain_namespace"
)

// The names that the Python CLI has for two of them.
const (
	PythonURL     Key = "conjur_url"
	PythonAccount Key = "conjur_account"
)

// Value is a setting, and the file, registry key or variable that gave it.
type Value struct {
	Text, Source string
	// IsFromEnvironment means that a variable gave the value.
	IsFromEnvironment bool
}

// Settings is what one client makes of the machine.
type Settings struct {
	// Home is the client's main file or registry key, whether or not it exists.
	Home string
	// Sources lists the files and keys that exist.
	Sources []string
	Values  map[Key]Value
	// Netrc is the file that the client reads if it reads one, set or by default.
	Netrc string
	// Encoding is that of Home, where it is a file.
	Encoding text.Encoding
	// Ignored holds, by the setting that was meant, registry values that the client
	// passes over for the case of their names.
	Ignored map[Key]machine.RegistryValue
	// Err says why the settings could not be read. It is invalid input if they do not parse.
	Err error
}

// Get returns what the client takes a setting to be.
func (s Settings) Get(key Key) string { return s.Values[key].Text }

// Meant is Get, or else the value that the client ignores.
func (s Settings) Meant(key Key) string { return cmp.Or(s.Get(key), s.Ignored[key].Text) }

// IsCloud reports whether conjur-api-go is set up for Conjur Cloud, where it takes a host's stored key if there is
// one, and otherwise a person's login.
func (s Settings) IsCloud() bool { return s.Get(AuthnType) == "cloud" }

// NameSuffix is what the client puts behind the appliance URL to name its entry in a netrc, or in the vault.
func (s Settings) NameSuffix(isVault bool) string {
	suffix := "/authn"
	if s.IsCloud() {
		suffix = "/authn-cloud/" + s.Get(ServiceID)
	}
	if namespace := s.Get(Namespace); isVault && namespace != "" {
		suffix += ":" + namespace
	}
	return suffix
}

// Exist reports whether the client has settings at all, readable or not.
func (s Settings) Exist() bool { return len(s.Sources) > 0 || s.Err != nil || s.Get(URL) != "" }

// Config holds the settings of conjur-puppet, of conjur-api-go, of Ansible's lookup and of the Python CLI.
type Config struct{ Puppet, Go, Ansible, Python Settings }

// Load reads every client's settings. A failure is in the Err of the clients that it touches.
func Load(m *machine.Machine) Config {
	config, _ := machine.Cached(m, configKey{}, func() (Config, error) {
		return Config{loadPuppet(m), loadGo(m), loadAnsible(m), loadPython(m)}, nil // each holds its own error
	})
	return config
}

type configKey struct{}

// SystemFile is the machine's conjur.conf.
func SystemFile(m *machine.Machine) string {
	if m.IsWindows() {
		return `C:\Windows\conjur.conf`
	}
	return "/etc/conjur.conf"
}

// Netrcs lists the files that the settings make home to an identity, whether or not they
// exist. ~/.netrc, which serves other programs too, is among them only if there are settings.
func (c Config) Netrcs() []string {
	paths := []string{c.Puppet.Netrc, c.Ansible.Netrc}
	if c.Go.Exist() {
		paths = append(paths, c.Go.Netrc)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// Err returns the first failure to read any client's settings.
func (c Config) Err() error { return cmp.Or(c.Puppet.Err, c.Go.Err, c.Ansible.Err) }

func loadPuppet(m *machine.Machine) Settings {
	if m.IsWindows() {
		return loadRegistry(m)
	}
	s := Settings{Home: SystemFile(m), Values: map[Key]Value{}}
	s.merge(m, s.Home, same(URL, Account, Version, CertFile, Certificate, NetrcPath))
	s.Netrc = m.Abs(cmp.Or(s.Get(NetrcPath), DefaultNetrc))
	return s
}

func loadGo(m *machine.Machine) Settings {
	s := Settings{Home: SystemFile(m), Values: map[Key]Value{}}
	names := append(same(URL, Account, CertFile, NetrcPath, Storage, AuthnType, ServiceID, Proxy, Namespace),
		name{string(PythonURL), URL, true}, name{string(PythonAccount), Account, true})
	s.merge(m, s.Home, names)
	s.Err = cmp.Or(s.Err, m.EnvironmentErr()) // a variable may override any of the files
	personal := m.Getenv("CONJURRC")
	if home, err := m.Home(); err == nil && home != "" {
		personal, s.Netrc = cmp.Or(personal, m.Join(home, ".conjurrc")), m.Join(home, ".netrc")
	} else if errors.Is(err, fs.ErrPermission) {
		s.Err = cmp.Or(s.Err, err) // the home that cannot be looked up may hold settings
	}
	if personal != "" {
		s.merge(m, m.Abs(personal), names)
	}
	for key, variable := range map[Key]string{
		URL: "CONJUR_APPLIANCE_URL", Account: "CONJUR_ACCOUNT",
		CertFile: "CONJUR_CERT_FILE", Certificate: "CONJUR_SSL_CERTIFICATE",
		NetrcPath: "CONJUR_NETRC_PATH", Storage: "CONJUR_CREDENTIAL_STORAGE",
		AuthnType: "CONJUR_AUTHN_TYPE", ServiceID: "CONJUR_SERVICE_ID", Namespace: "CONJUR_KEYCHAIN_NAMESPACE",
	} {
		if value := m.Getenv(variable); value != "" {
			s.Values[key] = Value{Text: value, Source: "$" + variable, IsFromEnvironment: true}
		}
	}
	if path := s.Get(NetrcPath); path != "" {
		s.Netrc = m.Abs(path)
	}
	return s
}

func loadAnsible(m *machine.Machine) Settings {
	if m.IsWindows() {
		return Settings{} // it runs on the controller, which is never Windows
	}
	s := Settings{Home: m.Abs(cmp.Or(m.Getenv("CONJUR_CONFIG_FILE"), SystemFile(m))), Values: map[Key]Value{}}
	s.merge(m, s.Home, same(URL, Account, CertFile))
	s.Netrc = m.Abs(cmp.Or(m.Getenv("CONJUR_IDENTITY_FILE"), DefaultNetrc))
	return s
}

// loadPython reads for release 7 of the Conjur CLI, which has one file and its own names for the settings.
func loadPython(m *machine.Machine) Settings {
	home, err := m.Home()
	if err != nil || home == "" {
		return Settings{} // conjur-api-go's settings hold the error
	}
	s := Settings{Home: m.Join(home, ".conjurrc"), Netrc: m.Join(home, ".netrc"), Values: map[Key]Value{}}
	s.merge(m, s.Home,
		append(same(CertFile), name{string(PythonURL), URL, false}, name{string(PythonAccount), Account, false}))
	return s
}

// name is a key of a file. A fallback counts only while nothing else has set its key.
type name struct {
	spelling string
	key      Key
	fallback bool
}

func same(keys ...Key) []name {
	return lists.Map(keys, func(key Key) name { return name{spelling: string(key), key: key} })
}

// merge lays a file, if it exists, over the settings so far.
func (s *Settings) merge(m *machine.Machine, path string, names []name) {
	data, err := m.ReadFile(path, limit.Settings)
	if machine.IsAbsent(err) {
		return
	}
	s.Sources = append(s.Sources, path)
	if path == s.Home {
		s.Encoding = text.EncodingOf(data)
	}
	var top *yaml.Node
	if err == nil {
		top, err = parse(path, data)
	}
	s.Err = cmp.Or(s.Err, err)
	for _, n := range names {
		if value := yamldoc.Text(yamldoc.Get(top, n.spelling)); value != "" && (!n.fallback || s.Get(n.key) == "") {
			s.Values[n.key] = Value{Text: value, Source: path}
		}
	}
}

// parse returns a file's mapping, or nil if it holds nothing.
func parse(path string, data []byte) (*yaml.Node, error) {
	top, err := yamldoc.Parse(path, data)
	switch {
	case err != nil || top == nil || top.ShortTag() == "!!null":
		return nil, err
	case top.Kind != yaml.MappingNode:
		return nil, finding.Invalidf(
			"%s: line %d: each setting must be a line such as \"account: acme\", with a space after the colon", path,
			top.Line)
	}
	return top, nil
}
