package puppetconf

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// AgentDaemon describes the agent's service.
func (i Install) AgentDaemon() service.Service {
	return service.Service{
		Name: "puppet", Account: "puppet", Arguments: agentArguments, IsDaemon: isAgentDaemon, Place: agentPlace,
	}
}

func agentArguments(words []string) (arguments []string, isProgram bool) {
	name, arguments := service.Script(words)
	// Fedora's unit runs Puppet through start-puppet-agent, which only gives it an SELinux domain.
	return arguments, name == "puppet" || name == "start-puppet-agent"
}

// isAgentDaemon passes over a single run, and the process that the daemon forks for each of its own,
// whose title is "puppet agent: applying configuration".
func isAgentDaemon(arguments []string) bool {
	return len(arguments) > 0 && arguments[0] == "agent" && !slices.ContainsFunc(arguments, func(word string) bool {
		return slices.Contains([]string{"--test", "--onetime", "--fingerprint", "--enable", "--disable"}, word) ||
			strings.HasPrefix(word, "-") && strings.Trim(word, "-dvto") == "" && strings.ContainsAny(word, "to")
	})
}

// ServerDaemon describes Puppet Server's service.
func (i Install) ServerDaemon() service.Service {
	return javaDaemon(i.ServiceName(), "puppet", i.serverSettingsDir(), "puppetserver.jar", "puppet-server-release.jar")
}

// PuppetDBDaemon describes PuppetDB's service.
func (i Install) PuppetDBDaemon() service.Service {
	name := "puppetdb"
	if i.IsEnterprise {
		name = "pe-puppetdb"
	}
	return javaDaemon(name, "puppetdb", i.puppetDBDir()+"/conf.d", "puppetdb.jar")
}

func (i Install) serverSettingsDir() string { return i.ServerDir() + "/conf.d" }

func (i Install) puppetDBDir() string { return path.Join(path.Dir(i.layout.confDir), "puppetdb") }

// javaDaemon describes a server. Debian's units run Java, and those of Puppet's own packages a script which does.
func javaDaemon(name, account, defaultDir string, jars ...string) service.Service {
	program, isEnterprise := strings.CutPrefix(name, "pe-")
	if isEnterprise {
		account = "pe-" + account
	}
	hasJar := func(word string) bool {
		return slices.ContainsFunc(jars, func(jar string) bool { return strings.Contains(word, "/"+jar) })
	}
	return service.Service{
		Name: name, Account: account,
		Arguments: func(words []string) ([]string, bool) {
			base := path.Base(words[0])
			return words[1:], base == program || base == "java" && slices.ContainsFunc(words, hasJar)
		},
		// `puppetserver ruby` and `puppetserver gem` run the same jar.
		IsDaemon: func(arguments []string) bool {
			return slices.ContainsFunc(arguments, hasJar) && !slices.ContainsFunc(arguments, func(word string) bool {
				return strings.HasPrefix(word, "puppetlabs.puppetserver.cli.")
			})
		},
		Place: func(m *machine.Machine, start service.Start) string {
			paths, _ := configPaths(m, start)
			return "the settings in " + cmp.Or(strings.Join(paths, ","), defaultDir)
		},
	}
}

// configPaths returns the files and directories that a server is told to take its settings from, if any.
func configPaths(m *machine.Machine, start service.Start) (paths []string, err error) {
	list := cmp.Or(start.Option("--config"), start.Option("-c"))
	if list == "" {
		// The script of Puppet's own packages passes this on. The caller's variable is not the service's.
		variable, err := start.Getenv("CONFIG")
		if err != nil || variable.Source == "" || variable.Value == "" {
			return nil, err
		}
		list = variable.Value
	}
	for name := range strings.SplitSeq(list, ",") {
		absolute, err := start.Path(m, strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		paths = append(paths, absolute)
	}
	return paths, nil
}

type stateKey struct{ service string }

// stateOf reads a service once for each look at the machine.
func stateOf(m *machine.Machine, daemon service.Service) (service.State, error) {
	return machine.Cached(m, stateKey{daemon.Name}, func() (service.State, error) { return daemon.Read(m) })
}

// settingsFiles returns the files that a server reads its settings from, which as a rule are those of defaultDir.
func settingsFiles(m *machine.Machine, daemon service.Service, defaultDir string) ([]string, error) {
	state, err := stateOf(m, daemon)
	if err != nil {
		return nil, err
	}
	paths, err := configPaths(m, state.Start)
	if err != nil {
		return nil, service.UnknownStart(daemon.Name, err)
	}
	if len(paths) == 0 {
		paths = []string{defaultDir}
	}
	var files []string
	for _, path := range paths {
		if info, _ := m.Stat(path); info.Kind == machine.File {
			files = append(files, path)
			continue
		}
		inDir, err := m.Glob(m.Join(path, "*"))
		if err != nil {
			return nil, err
		}
		files = append(files, inDir...)
	}
	return files, nil
}
