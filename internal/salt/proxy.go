package salt

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// proxyDaemons returns one daemon for each key directory of the machine's proxy minions.
// They all share one, unless their settings say otherwise.
func proxyDaemons(m *machine.Machine, configDir string) ([]daemon, error) {
	configs, err := saltconf.ProxiesOnDisk(m, configDir)
	var daemons []daemon
	for _, config := range configs {
		d := activeDaemon(config)
		if !d.isInUse(m, false) { // Salt's packages install a proxy's settings with every minion.
			continue
		}
		i := slices.IndexFunc(daemons, func(other daemon) bool { return m.SamePath(other.Path, d.Path) })
		if i < 0 {
			i, daemons = len(daemons), append(daemons, d)
		}
		if config.ID != "" {
			daemons[i].proxyIDs = append(daemons[i].proxyIDs, config.ID)
		}
	}
	for i, d := range daemons {
		if len(d.proxyIDs) != 1 {
			shared := *d.config
			shared.ID, shared.Service = "", saltconf.AllProxies
			daemons[i].config = &shared
		}
	}
	return daemons, err
}
