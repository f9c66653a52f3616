package puppetconf

import (
	"path"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/daemon"
)

// AgentDaemon describes the agent's service.
func (i Install) AgentDaemon() daemon.Service {
	return daemon.Service{Name: "puppet", IsCommand: isAgent}
}

// ServerDaemon describes Puppet Server's service.
func (i Install) ServerDaemon() daemon.Service {
	return daemon.Service{Name: i.ServiceName(), IsCommand: isServer}
}

func isAgent(words []string) bool {
	name, arguments := daemon.Script(words)
	// During a run, the agent's title is "puppet agent: applying configuration".
	return name == "puppet" && len(arguments) > 0 && strings.TrimSuffix(arguments[0], ":") == "agent"
}

func isServer(words []string) bool {
	return path.Base(words[0]) == "java" && slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(word, "/puppetserver.jar") || strings.Contains(word, "/puppet-server-release.jar")
	})
}
