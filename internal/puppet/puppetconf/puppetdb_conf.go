package puppetconf

import (
	"bytes"
	"cmp"
	"net/url"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// PuppetDBConf is the file that tells Puppet Server where PuppetDB is.
func (c *Config) PuppetDBConf() string { return c.m.Join(c.Get("confdir"), "puppetdb.conf") }

// PuppetDBRoutes returns the PuppetDBs of which Puppet Server needs one for each catalog. There are none if it stores
// nothing there, or is told to go on when that fails.
func (c *Config) PuppetDBRoutes() []Route {
	termini, _ := c.m.ReadFile(cmp.Or(c.Get("route_file"), c.m.Join(c.Get("confdir"), "routes.yaml")), limit.Settings)
	storesFacts := bytes.Contains(termini, []byte("  terminus: puppetdb"))
	storesCatalogs := c.IsTrue("storeconfigs") && cmp.Or(c.Get("storeconfigs_backend"), "puppetdb") == "puppetdb"
	if !storesFacts && !storesCatalogs || c.puppetDBSettings()["soft_write_failure"] == "true" {
		return nil
	}
	return c.NamedPuppetDBs()
}

func (c *Config) puppetDBSettings() map[string]string {
	// A file that cannot be read leaves the matter to the server's log.
	lines, _ := c.m.ServiceLines(c.PuppetDBConf())
	settings := map[string]string{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, "=")
		settings[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return settings
}

// NamedPuppetDBs returns those that puppetdb.conf names, whether or not a catalog depends on them.
func (c *Config) NamedPuppetDBs() (routes []Route) {
	for _, entry := range splitList(c.puppetDBSettings()["server_urls"]) {
		if address, err := url.Parse(entry); err == nil && address.Scheme == "https" {
			routes = append(routes, Route{address.Hostname(), cmp.Or(address.Port(), "443"), "server_urls"})
		}
	}
	return routes
}
