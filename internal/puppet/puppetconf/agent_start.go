package puppetconf

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// agentStart is what the way in which the agent's service is started decides.
type agentStart struct {
	service.State
	// settings are those on its command line.
	settings map[string]setting
	// home is set if it is not root, and so keeps everything there.
	home string
	// err says why the rest is not known.
	err error
}

// settingsIn returns the settings among an agent's arguments.
func settingsIn(start service.Start) map[string]setting {
	settings, names := map[string]setting{}, strings.Fields(settingNames)
	for i, word := range start.Arguments {
		option, isOption := strings.CutPrefix(word, "--")
		name, value, isAttached := strings.Cut(option, "=")
		name, isNegated := strings.CutPrefix(name, "no-")
		switch {
		case isNegated:
			value = "false"
		case isAttached:
		case i+1 < len(start.Arguments) && !strings.HasPrefix(start.Arguments[i+1], "-"):
			value = start.Arguments[i+1]
		default:
			value = "true"
		}
		if name = strings.ReplaceAll(name, "-", "_"); isOption && slices.Contains(names, name) {
			settings[name] = setting{value: value, origin: "--" + name + " in " + start.SourceOf(word)}
		}
	}
	return settings
}

var (
	// placeSettings decide which certificate an agent has, and serverSettings whom it asks.
	placeSettings  = []string{"confdir", "config", "vardir", "ssldir", "certname"}
	serverSettings = []string{"server", "server_list", "serverport", "masterport", "ca_server", "ca_port"}
)

// agentPlace names the options that decide which certificate an agent has.
func agentPlace(_ *machine.Machine, start service.Start) string {
	var options []string
	settings := settingsIn(start)
	for _, name := range placeSettings {
		if s, isSet := settings[name]; isSet {
			options = append(options, "--"+name+" "+s.value)
		}
	}
	place := cmp.Or(strings.Join(options, " "), "the settings in puppet.conf")
	if !start.IsRoot() {
		place += ", as " + start.User
	}
	return place
}

// followAgent gives the active install the settings that the agent's service is started with.
func (i *Install) followAgent(m *machine.Machine) {
	if m.IsWindows() {
		return
	}
	daemon := i.AgentDaemon()
	state, err := stateOf(m, daemon)
	agent := &agentStart{State: state, settings: settingsIn(state.Start), err: err}
	if i.agent = agent; err != nil {
		return
	}
	confDir, source := "", "it runs as "+state.User
	if !state.IsRoot() {
		agent.home, err = state.Home(m)
		confDir = i.layout.inHome(agent.home).confDir
	}
	if s, isSet := agent.settings["confdir"]; isSet && err == nil {
		confDir, err = state.Path(m, s.value)
		source = "of " + s.origin
	}
	switch {
	case err != nil:
		agent.err = service.UnknownStart(daemon.Name, err)
	case confDir != "":
		i.ConfDir, i.isMovedByAgent = confDir, true
		i.Reason += "; the agent reads " + confDir + ", because " + source
	}
}

// inHome returns the defaults of a Puppet that is not root.
func (l layout) inHome(home string) layout {
	top := strings.TrimSuffix(home, "/") + "/.puppetlabs/"
	l.confDir, l.codeDir, l.varDir = top+"etc/puppet", top+"etc/code", top+"opt/puppet/cache"
	if l.marker == debian.marker {
		top = strings.TrimSuffix(home, "/") + "/.puppet/"
		l.confDir, l.codeDir, l.varDir = top+"etc", top+"code", top+"cache"
	}
	l.sslDir, l.logDir, l.runDir = "$confdir/ssl", top+"var/log", top+"var/run"
	return l
}

// applyAgentStart returns the settings that the agent's service gives to this section. Only the agent has any.
func (c *Config) applyAgentStart() (map[string]setting, error) {
	if c.section == Server && c.isMovedByAgent {
		c.ConfDir = c.layout.confDir
	}
	if c.section == Server || c.agent == nil {
		return nil, nil
	}
	if c.agent.home != "" {
		c.defaults = c.layout.inHome(c.agent.home)
		// Debian's Puppet uses the system's ssldir for whichever account owns that.
		account, err := c.m.User(c.agent.User)
		if dir, statErr := c.m.Stat(debian.sslDir); c.layout.marker == debian.marker && cmp.Or(err, statErr) == nil &&
			dir.UID == account.UID {
			c.defaults.sslDir = debian.sslDir
		}
	}
	return c.agent.settings, c.agent.err
}

// start is how the program that reads these settings is started. It is nil if that is not the agent's service.
func (c *Config) start() *service.Start {
	if c.section == Server || c.agent == nil {
		return nil
	}
	return &c.agent.Start
}

// getenv reads the agent's environment.
func (c *Config) getenv(name string) string {
	if start := c.start(); start != nil {
		variable, _ := start.Getenv(name) // Ruby leaves its variables to be read, so root can always tell
		return variable.Value
	}
	return c.m.Getenv(name)
}

// proxyVariables are those of the agent's environment that decide how it reaches its servers.
var proxyVariables = []string{"http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"}

// ChangedAtStart names the arguments and variables that the agent's next start will give other values.
func (i Install) ChangedAtStart() (changed []string) {
	if i.agent == nil {
		return nil
	}
	now, next := i.agent.settings, settingsIn(i.agent.Next)
	for _, name := range strings.Fields(settingNames) {
		if now[name].value != next[name].value && name != "daemonize" {
			changed = append(changed, "--"+name)
		}
	}
	for _, name := range proxyVariables {
		loaded, _ := i.agent.Getenv(name) // as in getenv
		if stated, _ := i.agent.Next.Getenv(name); loaded.Value != stated.Value {
			changed = append(changed, name)
		}
	}
	return changed
}

// AgentAccount is the account that the agent's service runs as, with the groups that the service adds to it.
// It is empty for root.
func (i Install) AgentAccount() (user string, groups []string) {
	if i.agent == nil {
		return "", nil
	}
	for _, start := range []service.Start{i.agent.Start, i.agent.Next} {
		if !start.IsRoot() {
			return start.User, i.agent.AddedGroups()
		}
	}
	return "", nil
}

// Command returns a call of puppet that works on the same files as the agent's service: it has the service's
// account, and those of its arguments that say which certificate it has and whom it asks.
func (i Install) Command(m *machine.Machine, words ...string) shell.Call {
	words = append([]string{"puppet"}, words...)
	if i.agent == nil {
		return m.Shell().Call(words...)
	}
	if !i.agent.IsRoot() {
		words = append([]string{"runuser", "-u", i.agent.User, "--"}, words...)
	}
	for _, name := range slices.Concat(placeSettings, serverSettings) {
		if s, isSet := i.agent.settings[name]; isSet {
			words = append(words, "--"+name+"="+s.value)
		}
	}
	return m.Shell().Call(words...)
}
