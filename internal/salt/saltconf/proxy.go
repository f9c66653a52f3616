package saltconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

const proxyServicePrefix = "salt-proxy@"

// AllProxies is how systemctl names every proxy minion that is running.
const AllProxies = proxyServicePrefix + "*"

// Proxies loads the settings of each proxy minion that runs or has an enabled service. Without any, it returns
// the settings that all proxies share, in which the ID may be empty.
func Proxies(m *machine.Machine, configDir string) ([]*Config, error) {
	installs, err := Installs(m, Proxy, configDir)
	if err != nil {
		return nil, err
	}
	services, err := m.LinkedUnits(proxyServicePrefix)
	if err != nil {
		return nil, err
	}
	running, _ := installs[0].Daemon().Processes(m) // A caller from whom they are hidden has the units to go by.
	for _, process := range running {
		if strings.HasPrefix(process.Unit, proxyServicePrefix) {
			services = append(services, process.Unit)
		} else if id := proxyIDOption.in(process.Start).value; id != "" && process.IsTrusted &&
			process.Unit != installs[0].Service {
			services = append(services, proxyServicePrefix+id)
		}
	}
	var proxies []*Config
	for _, service := range slices.Compact(slices.Sorted(slices.Values(services))) {
		config, err := loadProxy(m, installs[0], strings.TrimPrefix(service, proxyServicePrefix))
		if err != nil {
			return nil, err
		}
		isSame := func(other *Config) bool { return other.ID == config.ID && other.PKIDir == config.PKIDir }
		if config.Present(m) && !slices.ContainsFunc(proxies, isSame) {
			proxies = append(proxies, config)
		}
	}
	if len(proxies) == 0 {
		return Active(m, Proxy, configDir)
	}
	return proxies, nil
}

// loadProxy loads the settings of one instance of salt-proxy@.
func loadProxy(m *machine.Machine, install Install, instance string) (*Config, error) {
	install.Service, install.proxyID = proxyServicePrefix+instance, instance
	if !m.IsWindows() {
		if err := install.followService(m); err != nil {
			return nil, err
		}
	}
	return Load(m, install)
}

// ProxiesOnDisk adds to Proxies those that have no enabled service, but a key directory of their own.
func ProxiesOnDisk(m *machine.Machine, configDir string) ([]*Config, error) {
	proxies, err := Proxies(m, configDir)
	if len(proxies) == 0 {
		return nil, err
	}
	installs, _ := Installs(m, Proxy, configDir) // Proxies has had the same answer.
	install := installs[0]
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
			config, err := loadProxy(m, install, entry.Name)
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
