package puppetconf

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// The names of Puppet Server's service.
const enterpriseService, openSourceService = "pe-puppetserver", "puppetserver"

// defaultsFiles are where Red Hat's and Debian's packages keep the variables of a service.
func defaultsFiles(service string) []string {
	return []string{"/etc/sysconfig/" + service, "/etc/default/" + service}
}

// serviceFiles show that a server's package is installed.
var serviceFiles = slices.Concat(defaultsFiles(enterpriseService), defaultsFiles(openSourceService), []string{
	"/etc/systemd/system/puppetserver.service",
	"/lib/systemd/system/puppetserver.service",
	"/usr/lib/systemd/system/puppetserver.service",
})

// ServiceName is the name to restart Puppet Server by.
func (i Install) ServiceName() string {
	if i.IsEnterprise {
		return enterpriseService
	}
	return openSourceService
}

// ServiceAccount is the user and group that Puppet's files are for: those of Puppet Server's process or unit, else
// what its package's variables say, else those of an agent that is not root, else the user and group settings.
// The account need not exist.
func (c *Config) ServiceAccount() (user, group string, err error) {
	// A registry that cannot be read is reported where the directories are looked for.
	if agent, _ := c.m.WindowsService("puppet"); agent.Start != "" {
		return cmp.Or(agent.Account, "SYSTEM"), c.Get("group"), nil
	}
	for _, isEnterprise := range []bool{true, false} {
		install := Install{IsEnterprise: isEnterprise, layout: c.layout}
		if user, group, err = statedAccount(c.m, install.ServerDaemon()); user != "" || err != nil {
			return user, cmp.Or(group, user), err
		}
	}
	if c.IsEnterprise && c.HasServer {
		return "pe-puppet", "pe-puppet", nil
	}
	if user, _ = c.AgentAccount(); user != "" && !c.HasServer {
		return user, cmp.Or(c.agent.Group, user), nil
	}
	return c.Get("user"), c.Get("group"), nil
}

// ServerGroups returns those that Puppet Server has beyond its account's own, by name or number.
func (c *Config) ServerGroups() []string {
	state, _ := stateOf(c.m, c.ServerDaemon()) // ServiceAccount reports it
	return state.AddedGroups()
}

// statedAccount prefers the account that is not root where the process and the unit differ, since root can use
// that one's files too.
func statedAccount(m *machine.Machine, daemon service.Service) (user, group string, err error) {
	state, err := stateOf(m, daemon)
	if err != nil {
		return "", "", err
	}
	user, group = state.Next.User, state.Next.Group
	if !state.IsRoot() && state.User != user {
		if !state.Next.IsRoot() {
			return "", "", service.TwoAccounts(daemon.Name, state.User, user)
		}
		user, group = state.User, ""
	}
	if state.IsRunning && !state.IsUnproven && state.User == user && group == "" {
		return user, m.GroupName(state.Worker.GID), nil
	}
	variables := map[string]string{}
	for _, path := range slices.Backward(defaultsFiles(daemon.Name)) {
		inFile, err := service.ReadVariables(m, path)
		if err != nil {
			return "", "", err
		}
		maps.Copy(variables, inFile)
	}
	// The variables describe the account that they name, and not another that the unit chose.
	if user == "" || user == variables["USER"] {
		return variables["USER"], cmp.Or(group, variables["GROUP"]), nil
	}
	return user, group, nil
}
