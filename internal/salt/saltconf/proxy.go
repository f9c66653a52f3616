package saltconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
)

// Proxies loads the settings of each proxy minion that has an enabled service. Without any, it returns
// the settings that all proxies share, in which the ID may be empty.
func Proxies(m *machine.Machine, configDir string) ([]*Config, error) {
	shared, err := Active(m, Proxy, configDir)
	if len(shared) == 0 {
		return nil, err
	}
	const prefix, suffix = "salt-proxy@", ".service"
	links, err := m.Glob(m.Join("/etc/systemd/system", "*.wants", prefix+"?*"+suffix))
	if err != nil || len(links) == 0 {
		return shared, err
	}
	var proxies []*Config
	for _, link := range links {
		install := shared[0].Install
		install.Service = strings.TrimSuffix(m.Base(link), suffix)
		install.proxyID = strings.TrimPrefix(install.Service, prefix)
		config, err := Load(m, install)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(proxies, func(other *Config) bool { return other.ID == config.ID }) {
			proxies = append(proxies, config)
		}
	}
	return proxies, nil
}

// proxyDropIns is the pattern for the files that only this one proxy minion reads, or None.
func (i Install) proxyDropIns() python.Value {
	if i.proxyID == "" {
		return python.Value{}
	}
	return python.NewStr("proxy.d/" + glob.Literal(i.proxyID) + "/*.conf")
}
