package ownership

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// agent is where a machine's own Puppet agent keeps its catalog and reports.
type agent struct {
	m *machine.Machine
	// config is nil on a machine without Puppet.
	config *puppetconf.Config
}

func findAgent(m *machine.Machine) (a agent, err error) {
	a.m = m
	if installs := puppetconf.Installs(m, ""); len(installs) > 0 {
		a.config, err = puppetconf.Load(m, installs[0], puppetconf.Agent, nil)
	}
	return a, err
}

// catalogPath is empty if there is no cached catalog. A certname that is not set is only worked
// out from the host's name, which may not be how Facter does it, so a lone catalog is then the agent's.
func (a agent) catalogPath() (string, error) {
	if a.config == nil {
		return "", nil
	}
	dir := a.m.Join(a.config.Get("client_datadir"), "catalog")
	if own := a.m.Join(dir, a.config.Get("certname")+".json"); a.m.MayExist(own) {
		return own, nil
	}
	others, err := a.m.Glob(a.m.Join(dir, "*.json"))
	switch {
	case err != nil || len(others) == 0 || a.config.Origin("certname") != "":
		return "", err
	case len(others) > 1:
		return "", fmt.Errorf("%s has several catalogs, and puppet.conf sets no certname that says which is this "+
			"agent's", dir)
	}
	return others[0], nil
}

// catalogFile is the key under which a machine remembers a catalog, which both of doctor's checks read.
type catalogFile string

func (a agent) readCatalog(path string) (*catalog.Catalog, error) {
	return machine.Cached(a.m, catalogFile(path), func() (*catalog.Catalog, error) {
		data, err := a.m.ReadFile(path, limit.Document)
		if err != nil {
			return nil, err
		}
		return catalog.Parse(path, data)
	})
}

// reportPaths returns the last run's report, and the newest of those that a server
// or `puppet apply` has stored on this machine for this node.
func (a agent) reportPaths() ([]string, error) {
	if a.config == nil {
		return nil, nil
	}
	var stored []string
	var err error
	if name := a.config.Get("certname"); name != "" {
		const newest = 3 // enough to see a change repeat, and quick on a large node
		stored, err = a.m.Glob(a.m.Join(a.config.Get("reportdir"), name, "*.yaml"))
		stored = stored[max(len(stored)-newest, 0):]
	}
	return slices.DeleteFunc(append(stored, a.config.Get("lastrunreport")), func(path string) bool {
		return !a.m.MayExist(path)
	}), err
}

// isForeign reports whether a catalog may be another node's.
func (a agent) isForeign(c *catalog.Catalog) bool {
	return c != nil && (a.config == nil || a.config.Get("certname") != c.Name)
}

// settingsFor returns the settings of the agent that a catalog is for: this machine's, or else the defaults.
func (a agent) settingsFor(c *catalog.Catalog) (*puppetconf.Config, error) {
	if !a.isForeign(c) {
		return a.config, nil
	}
	return puppetconf.Load(a.m, puppetconf.Default(a.m), puppetconf.Agent, map[string]string{"certname": c.Name})
}

// otherPackagings returns the settings that the node of a foreign catalog has if someone else packaged its Puppet.
func (a agent) otherPackagings(c *catalog.Catalog, own *puppetconf.Config) []*puppetconf.Config {
	if !a.isForeign(c) || own == nil {
		return nil
	}
	var others []*puppetconf.Config
	for _, install := range puppetconf.Packagings(a.m) {
		other, err := puppetconf.Load(a.m, install, puppetconf.Agent, map[string]string{"certname": c.Name})
		if err == nil && other.ConfDir != own.ConfDir && other.Get("ssldir") != own.Get("ssldir") {
			others = append(others, other)
		}
	}
	return others
}

// loadAgentClaims returns what this agent will set on its next run. With an error it still returns what is known.
func loadAgentClaims(m *machine.Machine) (*claims.Index, error) {
	a, findErr := findAgent(m)
	path, err := a.catalogPath()
	var cached *catalog.Catalog
	if path != "" {
		cached, err = a.readCatalog(path)
	}
	settings, settingsErr := a.settingsFor(cached)
	return claims.NewIndex(m, cached, nil, settings), cmp.Or(findErr, err, settingsErr)
}
