package puppetconf

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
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

// ServiceAccount is the user and group that Puppet Server runs as: what its systemd unit says, else
// what its package's variables say, else the user and group settings. The account need not exist.
func (c *Config) ServiceAccount() (user, group string, err error) {
	// A registry that cannot be read is reported where the directories are looked for.
	if agent, _ := c.m.WindowsService("puppet"); agent.Start != "" {
		return cmp.Or(agent.Account, "SYSTEM"), c.Get("group"), nil
	}
	for _, service := range []string{enterpriseService, openSourceService} {
		if user, group, err = statedAccount(c.m, service); user != "" || err != nil {
			return user, cmp.Or(group, user), err
		}
	}
	if c.IsEnterprise {
		return "pe-puppet", "pe-puppet", nil
	}
	return c.Get("user"), c.Get("group"), nil
}

func statedAccount(m *machine.Machine, service string) (user, group string, err error) {
	unit, err := m.Unit(service)
	if err != nil {
		return "", "", err
	}
	variables := map[string]string{}
	for _, path := range slices.Backward(defaultsFiles(service)) {
		lines, err := m.ServiceLines(path)
		if err != nil {
			return "", "", err
		}
		for _, line := range lines {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			variables[name] = strings.Trim(value, `"' `)
		}
	}
	user, group = unit.Setting("User").Value, unit.Setting("Group").Value
	// The variables describe the account that they name, and not another that the unit chose.
	if user == "" || user == variables["USER"] {
		return variables["USER"], cmp.Or(group, variables["GROUP"]), nil
	}
	return user, group, nil
}
