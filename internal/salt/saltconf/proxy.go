package saltconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
)

const proxyServicePrefix = "salt-proxy@"

// AllProxies is how systemctl names every proxy minion that is running.
const AllProxies = proxyServicePrefix + "*"

// Proxies loads the settings of each proxy minion that has an enabled service. Without any, it returns
// the settings that all proxies share, in which the ID may be empty.
func Proxies(m *machine.Machine, configDir string) ([]*Config, error) {
	shared, err := Active(m, Proxy, configDir)
	if len(shared) == 0 {
		return nil, err
	}
	const prefix, suffix = proxyServicePrefix, ".service"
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

// ProxiesOnDisk adds to Proxies those that have no enabled service, but a key directory of their own.
func ProxiesOnDisk(m *machine.Machine, configDir string) ([]*Config, error) {
	proxies, err := Proxies(m, configDir)
	if len(proxies) == 0 {
		return nil, err
	}
	install := proxies[0].Install
	install.proxyID = ""
	shared, err := Load(m, install)
	if err != nil {
		return nil, err
	}
	// A directory is named after the id if settings of its own, or append_minionid_config_dirs, say so.
	for _, parent := range []string{m.Join(shared.ConfigDir, "proxy.d"), shared.PKIDir} {
		entries, err := m.ReadDir(parent)
		if err != nil && !machine.IsAbsent(err) {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Kind != machine.Directory {
				continue
			}
			install.proxyID, install.Service = entry.Name, proxyServicePrefix+entry.Name
			config, err := Load(m, install)
			if err != nil {
				return nil, err
			}
			hasDir := func(other *Config) bool { return m.SamePath(other.PKIDir, config.PKIDir) }
			if m.MayExist(config.PKIDir) && !slices.ContainsFunc(proxies, hasDir) {
				proxies = append(slices.Clip(proxies), config)
			}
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
