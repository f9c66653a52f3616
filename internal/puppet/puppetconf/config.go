package puppetconf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Section is the part of puppet.conf that a program reads ahead of [main].
type Section string

// The sections.
const (
	Main   Section = "main"
	Agent  Section = "agent"
	Server Section = "server"
	master Section = "master"
	user   Section = "user"
)

// Config is what one of Puppet's programs resolves.
type Config struct {
	Install
	// File is puppet.conf, which need not exist.
	File string
	// Findings say what is wrong with it, or could not be seen. Broken means that Puppet will not start.
	Findings finding.List
	Broken   bool

	m        *machine.Machine
	section  Section
	defaults layout
	// started are the settings that the agent's service has on its command line.
	started   map[string]setting
	layers    []map[string]setting // the first that has a name wins
	resolved  map[string]string
	resolving []string
}

// Load reads puppet.conf for a section. The overrides stand for Puppet's command line.
// It fails only on a file that cannot be read or is over a limit.
func Load(m *machine.Machine, install Install, section Section, overrides map[string]string) (*Config, error) {
	c := &Config{Install: install, m: m, section: section, defaults: install.layout, resolved: map[string]string{}}
	if install.Unseen != nil {
		c.Findings.CouldNotCheck(install.ConfDir, install.Unseen)
	}
	var err error
	if c.started, err = c.applyAgentStart(); err != nil {
		return nil, err
	}
	commandLine := map[string]setting{}
	if section == Server {
		if commandLine, err = c.applyServerSettings(); err != nil {
			return nil, err
		}
	}
	for name, value := range overrides {
		if value != "" {
			// A dollar sign in a path that was handed in is no variable.
			c.resolved[name], commandLine[name] = value, setting{value: value, origin: "--" + name}
		}
	}
	c.layers = []map[string]setting{commandLine, c.started}
	if _, isStarted := c.started["confdir"]; isStarted {
		c.resolved["confdir"] = c.ConfDir
	}
	c.File = m.Join(c.ConfDir, cmp.Or(c.started["config_file_name"].value, "puppet.conf"))
	if file, isStarted := c.started["config"]; isStarted {
		c.File = c.absolute("config", strings.ReplaceAll(file.value, "$confdir", c.ConfDir))
	}
	parsed, err := readFile(m, c.File)
	if err != nil {
		return nil, err
	}
	if parsed.damage != nil {
		c.Findings.Add(finding.PuppetConfigInvalid, c.File,
			fmt.Sprintf("Puppet cannot load %s: %v. It ignores the whole file and uses its defaults", c.File,
				parsed.damage),
			finding.Manual("correct the file"))
	}
	file := parsed.sections
	c.layers = append(c.layers, file[section])
	if section == Server {
		c.layers = append(c.layers, file[master])
	}
	c.layers = append(c.layers, file[Main])
	// Resolving every path now brings out the faults that stop Puppet.
	for _, name := range slices.Sorted(maps.Keys(pathDefaults)) {
		c.Get(name)
	}
	c.Get("hiera_config")
	if c.Get("ssldir") == "" && !c.Broken {
		c.Findings.Add(finding.PuppetConfigInvalid, c.File,
			c.Origin("ssldir")+": ssldir is empty, so it names no directory",
			finding.Manual("remove the line, or give it a path"))
	}
	if name := c.Get("certname"); name != strings.ToLower(name) {
		c.Broken = true
		c.Findings.Add(finding.PuppetConfigInvalid, c.File,
			fmt.Sprintf("%s: the certname %s is not in lower case, so Puppet will not start",
				c.Origin("certname"), name),
			finding.Manual(c.LineToSet("certname", strings.ToLower(name))))
	}
	return c, nil
}

// parsedFile is a puppet.conf. With any damage it has no sections.
type parsedFile struct {
	sections sections
	damage   error
}

type fileKey struct{ path string }

func readFile(m *machine.Machine, path string) (parsedFile, error) {
	return machine.Cached(m, fileKey{path}, func() (file parsedFile, err error) {
		data, err := m.ReadFile(path, limit.Settings)
		if err != nil && !machine.IsAbsent(err) {
			return file, err
		}
		file.sections, file.damage = parse(path, data)
		return file, nil
	})
}

// ServerCertname is the certname that the settings give Puppet Server, or is empty if they give none.
func (c *Config) ServerCertname() string {
	if !c.HasServer {
		return ""
	}
	server, err := Load(c.m, c.Install, Server, nil)
	if err != nil || !server.IsSetInFile("certname") { // the audit of the server reports the error
		return ""
	}
	return server.Get("certname")
}

// IsSetInFile reports whether the value of a setting comes from puppet.conf, or from the agent's service.
func (c *Config) IsSetInFile(name string) bool {
	_, isOverridden := c.layers[0][name]
	_, isSet := c.lookUp(name)
	return isSet && !isOverridden
}

// LineToSet tells an operator how to give a setting a value in puppet.conf.
func (c *Config) LineToSet(name, value string) string {
	line := name + " = " + c.m.Shell().Quote(value)
	if s, isStarted := c.started[name]; isStarted {
		return "change " + s.origin + " to " + c.m.Shell().Quote(value) + ", and restart the agent"
	}
	if c.IsSetInFile(name) {
		return "change the line at " + c.Origin(name) + " to: " + line
	}
	return "add this line under [main] in " + c.File + ": " + line
}

// IsSound reports whether Puppet loads the file. If not, the defaults say nothing of what was meant.
func (c *Config) IsSound() bool { return len(c.Findings.With(finding.PuppetConfigInvalid)) == 0 }

func (c *Config) lookUp(name string) (setting, bool) {
	for _, layer := range c.layers {
		if s, ok := layer[name]; ok {
			return s, true
		}
	}
	return setting{}, false
}

// Origin is the file and line, or the flag, that sets name. It is empty for a default.
func (c *Config) Origin(name string) string {
	s, _ := c.lookUp(name)
	return s.origin
}

// Metadata is what puppet.conf says of a file setting's owner, group and mode.
func (c *Config) Metadata(name string) Metadata {
	s, _ := c.lookUp(name)
	return s.metadata
}

func (c *Config) reject(name, problem string) {
	c.Broken = true
	c.Findings.Add(finding.PuppetConfigInvalid, c.File,
		fmt.Sprintf("%s: %s, so Puppet will not start", c.Origin(name), problem),
		finding.Manual("correct the setting "+name))
}

// Get returns a setting with its variables filled in; a path comes clean and absolute.
// The certname is empty on a disk that records no host name.
func (c *Config) Get(name string) string {
	if value, ok := c.resolved[name]; ok {
		return value
	}
	if slices.Contains(c.resolving, name) {
		c.reject(name, "$"+name+" refers to itself")
		return ""
	}
	c.resolving = append(c.resolving, name)
	defer func() { c.resolving = c.resolving[:len(c.resolving)-1] }()
	fallback, isPath := c.defaultOf(name)
	s, isSet := c.lookUp(name)
	if !isSet {
		s.value = fallback()
	}
	value := variablePattern.ReplaceAllStringFunc(s.value, func(variable string) string {
		return c.variable(name, variable)
	})
	const longest = 32767 // no path is longer, and variables can double a value at each step
	if len(value) > longest {
		c.reject(name, name+" is longer than any path")
		value = ""
	}
	if isPath && value != "" {
		value = c.absolute(name, value)
	}
	c.resolved[name] = value
	return value
}

func (c *Config) variable(in, variable string) string {
	name := variable[1:]
	if name == "run_mode" {
		return string(c.section)
	}
	if _, isPath := c.defaultOf(name); !isPath && !slices.Contains(strings.Fields(settingNames), name) {
		c.reject(in, variable+" is not one of Puppet's settings")
		return variable
	}
	if _, isSet := c.lookUp(name); !isSet && !c.knowsDefault(name) {
		c.Findings.CouldNotCheck(c.File, fmt.Errorf("%s: %s uses %s, whose default nodetrust does not know. Write "+
			"the value itself there instead", c.Origin(in), in, variable))
		return variable
	}
	if name == "environment" {
		return variable // Puppet fills this one in only for config_version
	}
	return c.Get(name)
}

// absolute makes a path absolute as the program that reads the settings does.
func (c *Config) absolute(setting, path string) string {
	start := c.start()
	if start == nil || start.Source == "" {
		return c.m.Abs(c.expandHome(setting, path))
	}
	absolute, err := start.Path(c.m, path)
	if err != nil {
		c.Findings.CouldNotCheck(c.File, fmt.Errorf("%s: %s: %w", c.Origin(setting), setting, err))
	}
	return absolute
}

// expandHome replaces a leading ~ or ~user, as for a Puppet that runs as root or LocalSystem.
func (c *Config) expandHome(setting, path string) string {
	rest, hasTilde := strings.CutPrefix(path, "~")
	if !hasTilde {
		return path
	}
	name, below, _ := strings.Cut(rest, "/")
	if c.m.IsWindows() {
		return c.m.Expand(`%SystemRoot%\System32\config\systemprofile`) + rest
	}
	account, err := c.m.User(cmp.Or(name, "root"))
	if err != nil {
		c.Findings.CouldNotCheck(c.File,
			fmt.Errorf("%s: the home directory in %s: %w", c.Origin(setting), setting, err))
		return path
	}
	return c.m.Join(account.Home, below)
}
