package puppetconf

import (
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// serverOverrides returns the directories that Puppet Server's own settings impose on puppet.conf.
func serverOverrides(m *machine.Machine, install Install) (map[string]setting, error) {
	overrides := map[string]setting{}
	if !install.HasServer {
		return overrides, nil
	}
	directory := regexp.MustCompile(`(?m)^[^#/\n]*\b(?:server|master)-(conf|code|var)-dir"?[ \t]*[:=][ \t]*"?([^"#,}\r\n]+)`)
	for _, name := range []string{"puppetserver.conf", "pe-puppet-server.conf"} {
		path := m.Join(install.ServerDir(), "conf.d", name)
		data, err := m.ReadFile(path, limit.Settings)
		if err != nil && !machine.IsAbsent(err) {
			return nil, err
		}
		for _, match := range directory.FindAllStringSubmatch(string(text.Decode(data)), -1) {
			overrides[match[1]+"dir"] = setting{value: strings.TrimSpace(match[2]), origin: path}
		}
	}
	return overrides, nil
}

// ServiceAccount is the user and group that Puppet Server runs as: what its package
// states, or else the user and group settings. The account need not exist.
func (c *Config) ServiceAccount() (user, group string, err error) {
	stated := map[string]string{}
	for _, path := range serviceFiles {
		lines, err := c.m.ServiceLines(path)
		if err != nil {
			return "", "", err
		}
		for _, line := range lines {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			if name = strings.ToLower(name); stated[name] == "" {
				stated[name] = strings.Trim(value, `"' `)
			}
		}
	}
	switch {
	case stated["user"] != "" && stated["group"] != "":
		return stated["user"], stated["group"], nil
	case stated["user"] != "":
		return stated["user"], stated["user"], nil
	case c.IsEnterprise:
		return "pe-puppet", "pe-puppet", nil
	}
	return c.Get("user"), c.Get("group"), nil
}
