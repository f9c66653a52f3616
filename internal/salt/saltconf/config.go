package saltconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Config is what a daemon resolves at start-up.
type Config struct {
	Install
	// Settings is the Dict of all that the files set, without defaults.
	Settings python.Value
	// Files are the settings files that were read, in order.
	Files []string
	// FileSettings are what each file that loaded sets by itself, before later ones replace any of it.
	FileSettings []python.Value
	// Findings name the files that Salt cannot load. Broken means that it will not
	// start; the other fields are then what the remaining files say.
	Findings finding.List
	Broken   bool

	RootDir, PKIDir, CacheDir string
	// PKIReason says why PKIDir is the directory.
	PKIReason string
	// KeyStore holds a master's minions/ and its kin: PKIDir, except in a cluster.
	KeyStore string
	// ID is empty if it would be the name of a host that the disk does not record.
	ID string
	// IDFile is the cache of the id, which need not exist. IDSource is where ID came from.
	IDFile   string
	IDSource IDSource
	// User is the account that the daemon runs as. IsUserStarted means that its unit, its arguments or its process
	// say so, whatever the settings do.
	User          string
	IsUserStarted bool
	HashType      string
}

// IDSource is where an id comes from.
type IDSource string

// The sources, in their order of precedence.
const (
	FromSettings IDSource = "settings"
	FromService  IDSource = "--proxyid"
	FromCache    IDSource = "minion_id"
	FromHostname IDSource = "host name"
)

// Active loads the daemons of a role that the machine has; usually one or none.
func Active(m *machine.Machine, role Role, configDir string) ([]*Config, error) {
	installs, err := Installs(m, role, configDir)
	if err != nil {
		return nil, err
	}
	if role == Syndic {
		if isSyndic, err := hasSyndic(m, configDir); !isSyndic {
			return nil, err
		}
	} else if !slices.ContainsFunc(installs, func(i Install) bool { return i.Present(m) }) {
		return nil, nil
	}
	var configs []*Config
	for _, install := range installs {
		if install.Active {
			config, err := Load(m, install)
			if err != nil {
				return nil, err
			}
			configs = append(configs, config)
		}
	}
	return configs, nil
}

func hasSyndic(m *machine.Machine, configDir string) (bool, error) {
	masters, err := Active(m, Master, configDir)
	return slices.ContainsFunc(masters, func(c *Config) bool { return c.Settings.Get("syndic_master").IsTrue() }), err
}

// Load reads an install's settings. It fails only on a file that cannot be read or is over a limit.
func Load(m *machine.Machine, install Install) (*Config, error) {
	return machine.Cached(m, install, func() (*Config, error) { return loadConfig(m, install) })
}

func loadConfig(m *machine.Machine, install Install) (*Config, error) {
	c := &Config{Install: install}
	var err error
	if c.Settings, err = (&loader{m: m, config: c}).load(); err != nil {
		return nil, err
	}
	c.checkPathSettings()
	c.checkAppendDomain()
	c.checkNoBreakSpaces()
	c.takeOwnKeys(m)
	c.resolveBasics(m)
	if err := c.resolveID(m); err != nil {
		return nil, err
	}
	c.resolveDirs(m)
	if err := c.followAccount(m); err != nil {
		return nil, err
	}
	return c, nil
}

// Bare is the Config of a key directory that no settings describe.
func Bare(m *machine.Machine, install Install, pkiDir string) *Config {
	c := &Config{Install: install, PKIDir: pkiDir, KeyStore: pkiDir}
	c.resolveBasics(m)
	return c
}

// WithCachedID returns the Config that the daemon will resolve once IDFile holds id.
func (c *Config) WithCachedID(m *machine.Machine, id string) *Config {
	next := *c
	next.ID, next.IDSource = id, FromCache
	next.appendDomain()
	next.resolveDirs(m)
	return &next
}

func (c *Config) resolveBasics(m *machine.Machine) {
	c.RootDir = c.Text("root_dir", c.builtinRoot)
	c.IDFile = m.Join(m.Abs(c.RootDir), strings.TrimPrefix(c.builtinConfigDir, c.builtinRoot), "minion_id")
	c.HashType = strings.ToLower(c.Text("hash_type", "sha256"))
	c.User = root
	if m.IsWindows() {
		c.User = "SYSTEM"
	}
	c.User = c.Text("user", c.User)
}

func (c *Config) resolveDirs(m *machine.Machine) {
	c.PKIDir = c.Path(m, "pki_dir", c.DefaultPKIDir(m))
	c.CacheDir = c.Path(m, "cachedir", m.Join(c.builtinCacheRoot, c.Role.base()))
	c.PKIReason = c.explainPKIDir(m)
	c.KeyStore = c.PKIDir
	if c.IsCluster() {
		c.KeyStore = m.Abs(c.Text("cluster_pki_dir", c.PKIDir))
	}
}

// IsCluster reports whether this is a master that shares its minions' keys, and one pair, with others.
func (c *Config) IsCluster() bool { return c.Role == Master && c.Settings.Get("cluster_id").IsTrue() }

// Text returns a setting as text, or fallback if it is unset.
func (c *Config) Text(name, fallback string) string {
	if value := c.Settings.Get(name); value.Kind != python.None {
		return value.String()
	}
	return fallback
}

// Flag returns the truth of a setting, or fallback if no file sets it.
func (c *Config) Flag(name string, fallback bool) bool {
	if value, ok := c.Settings.Lookup(python.NewStr(name)); ok {
		return value.IsTrue()
	}
	return fallback
}

// Path returns a directory setting as the daemon uses it: under root_dir, and with the id if so set.
func (c *Config) Path(m *machine.Machine, name, fallback string) string {
	path := c.underRoot(m, c.Text(name, fallback))
	withID := c.Settings.Get("append_minionid_config_dirs").Members()
	if c.Role != Master && slices.ContainsFunc(withID, python.NewStr(name).Equal) {
		path = m.Join(path, c.ID)
	}
	return path
}

// underRoot puts root_dir in front of a path, even an absolute one, unless it is there
// already. Like Salt it compares the text, so c:\salt is not C:\salt.
func (c *Config) underRoot(m *machine.Machine, path string) string {
	root := m.Abs(c.RootDir)
	below := func(dir string) (string, bool) {
		dir = strings.TrimSuffix(dir, m.Separator())
		return strings.TrimPrefix(path, dir), strings.HasPrefix(path+m.Separator(), dir+m.Separator())
	}
	belowRoot, isBelowRoot := below(root)
	belowBuiltin, isBelowBuiltin := below(c.builtinRoot)
	switch {
	case isBelowRoot && (!isBelowBuiltin || len(belowRoot) <= len(belowBuiltin)):
		return m.Join(root, belowRoot)
	case isBelowBuiltin:
		return m.Join(root, belowBuiltin)
	case m.Volume(path) != "":
		return m.Clean(path)
	}
	return m.Join(root, path)
}

func (c *Config) explainPKIDir(m *machine.Machine) string {
	reason := c.Reason + "; pki_dir is the default"
	if setting := c.Settings.Get("pki_dir"); setting.Kind != python.None {
		reason = fmt.Sprintf("%s; %s sets pki_dir", c.Reason, setting.Origin)
	}
	if root := c.Settings.Get("root_dir"); root.Kind != python.None && !m.SamePath(root.String(), c.builtinRoot) {
		reason += fmt.Sprintf("; %s sets root_dir to %s", root.Origin, root)
	}
	return reason
}

// OverriddenID returns the id that a minion has cached, if its settings now give it another.
func (c *Config) OverriddenID(m *machine.Machine) string {
	if c.Role == Minion && c.IDSource == FromSettings {
		if cached, _ := c.cachedID(m); cached != c.ID { // Salt does not read it, so a failure is no fault.
			return cached
		}
	}
	return ""
}

func (c *Config) resolveID(m *machine.Machine) error {
	if id, ok := c.Settings.Lookup(python.NewStr("id")); ok && id.String() != "" {
		c.ID, c.IDSource = id.String(), FromSettings
	} else if c.Role == Proxy {
		c.ID, c.IDSource = c.proxyID, FromService
	} else {
		cached, err := c.cachedID(m)
		if err != nil {
			return err
		}
		c.ID, c.IDSource = cached, FromCache
		if cached == "" {
			c.ID, c.IDSource = c.idFromHostname(m.FQDN()), FromHostname
		}
	}
	c.appendDomain()
	if c.Role == Master && c.ID != "" && c.IDSource != FromSettings {
		c.ID += "_master"
	}
	return nil
}

func (c *Config) idFromHostname(id string) string {
	if c.Flag("minion_id_lowercase", false) {
		id = strings.ToLower(id)
	}
	switch domain := c.Settings.Get("minion_id_remove_domain"); {
	case !domain.IsTrue():
	case domain.Kind == python.Bool:
		id, _, _ = strings.Cut(id, ".")
	case strings.HasSuffix(strings.ToUpper(id), "."+strings.ToUpper(domain.String())):
		id = id[:max(len(id)-len(domain.String())-1, 0)]
	}
	return id
}

func (c *Config) appendDomain() {
	domain := c.Text("append_domain", "")
	if domain != "" && c.ID != "" && !strings.HasSuffix(c.ID, domain) && !strings.HasSuffix(c.ID, ".") {
		c.ID += "." + domain
	}
}

func (c *Config) cachedID(m *machine.Machine) (string, error) {
	if !c.Flag("minion_id_caching", true) {
		return "", nil
	}
	data, err := m.ReadFile(c.IDFile, limit.Settings)
	if machine.IsAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	line, _, _ := strings.Cut(string(text.Decode(data)), "\n")
	id := strings.TrimSpace(line)
	switch encoding := text.EncodingOf(data); {
	case encoding.IsUTF16():
		c.Broken = true
		c.Findings.Add(finding.SaltConfigInvalid, c.IDFile,
			fmt.Sprintf("the file %s is saved as %s. Salt cannot decode that, so the minion cannot start", c.IDFile,
				encoding),
			finding.Manual("save the file as UTF-8 without a BOM"))
	case encoding == text.UTF8BOM:
		id = text.BOM + id // Salt keeps it in the id
	case id == "localhost":
		id = ""
	}
	return id, nil
}
