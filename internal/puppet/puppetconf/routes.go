package puppetconf

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Service is what an agent goes to a server for.
type Service string

// The services.
const (
	Catalogs Service = "puppet"
	CA       Service = "ca"
)

// Route is one place where an agent looks for a service.
type Route struct {
	Host, Port string
	// Setting is the one that gives the host: server, ca_server, server_list or srv_domain.
	Setting string
}

// Address is host:port.
func (r Route) Address() string { return net.JoinHostPort(strings.Trim(r.Host, "[]"), r.Port) }

// Routes returns the servers that the settings name for a service, in the order in which an agent tries them.
// SRV records come before these.
func (c *Config) Routes(service Service) []Route {
	hasOwnCA := service == CA && c.IsSetInFile("ca_server")
	var routes []Route
	for _, entry := range splitList(c.Get("server_list")) {
		host, port, _ := strings.Cut(entry, ":")
		routes = append(routes, Route{host, cmp.Or(port, c.Get("serverport")), "server_list"})
	}
	switch {
	case hasOwnCA:
		return []Route{{c.Get("ca_server"), c.Get("ca_port"), "ca_server"}}
	case len(routes) > 0: // an agent never falls back from the list to the server setting
		return routes
	case service == CA:
		return []Route{{c.Get("server"), c.Get("ca_port"), "server"}}
	}
	return []Route{{c.Get("server"), c.Get("serverport"), "server"}}
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// AltNames returns the entries of dns_alt_names, of which each may start with DNS: or IP:.
func (c *Config) AltNames() []string { return splitList(c.Get("dns_alt_names")) }

// NamesServer reports whether puppet.conf says where the server is, and does not leave that to the default.
func (c *Config) NamesServer() bool {
	return slices.ContainsFunc([]string{"server", "server_list"}, c.IsSetInFile) || c.SRVDomain() != ""
}

// SRVDomain is the domain whose SRV records name the servers. It is empty if the agent uses none.
func (c *Config) SRVDomain() string {
	if !c.IsTrue("use_srv_records") {
		return ""
	}
	_, domain, _ := strings.Cut(c.m.FQDN(), ".")
	return cmp.Or(c.Get("srv_domain"), domain)
}

// LineToReplaceHost tells an operator how to make a route lead to another name.
func (c *Config) LineToReplaceHost(route Route, host string) string {
	if route.Setting != "server_list" {
		return c.LineToSet(route.Setting, host)
	}
	entries := splitList(c.Get("server_list"))
	for i, entry := range entries {
		if old, _, _ := strings.Cut(entry, ":"); old == route.Host {
			entries[i] = host + strings.TrimPrefix(entry, old)
		}
	}
	return c.LineToSet("server_list", strings.Join(entries, ","))
}

// Proxy returns the proxy through which an agent takes a route, or nil.
// As in Puppet, http_proxy counts for HTTPS too, and each part that it has comes before the setting for that part.
func (c *Config) Proxy(route Route) *url.URL {
	setting := func(name string) string {
		if value := c.Get(name); value != "none" {
			return value
		}
		return ""
	}
	variable := func(name string) string { return cmp.Or(c.getenv(name), c.getenv(strings.ToUpper(name))) }
	given, err := url.Parse(variable("http_proxy"))
	if err != nil {
		given = &url.URL{}
	}
	host := cmp.Or(given.Hostname(), setting("http_proxy_host"))
	if host == "" || isExempt(route, cmp.Or(variable("no_proxy"), setting("no_proxy"))) {
		return nil
	}
	port := setting("http_proxy_port")
	if given.Host != "" {
		port = cmp.Or(given.Port(), map[string]string{"http": "80", "https": "443"}[given.Scheme], port)
	}
	proxy := &url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if user := cmp.Or(given.User.Username(), setting("http_proxy_user")); user != "" {
		password, _ := given.User.Password()
		proxy.User = url.UserPassword(user, cmp.Or(password, setting("http_proxy_password")))
	}
	return proxy
}

// ProxyOrigin says where the agent's proxy is set.
func (c *Config) ProxyOrigin() string {
	for _, name := range proxyVariables[:2] {
		if c.getenv(name) == "" {
			continue
		}
		source := "the environment"
		if start := c.start(); start != nil {
			variable, _ := start.Getenv(name) // as in getenv
			source = cmp.Or(variable.Source, source)
		}
		return "the variable " + name + " in " + source
	}
	return "the setting http_proxy_host at " + c.Origin("http_proxy_host")
}

// NodeName is the name under which the agent asks for its catalog. It is empty if that is the value of a fact which
// only Facter knows.
func (c *Config) NodeName() string {
	host, _, _ := strings.Cut(c.m.Hostname(), ".")
	switch c.Get("node_name_fact") {
	case "":
		return c.Get("node_name_value")
	case "clientcert":
		return c.Get("certname")
	case "hostname":
		return host
	}
	return ""
}

// NodeNameSetting is the setting that gives the agent a node name of its own, if any does.
func (c *Config) NodeNameSetting() string {
	for _, name := range []string{"node_name_fact", "node_name_value"} {
		if c.IsSetInFile(name) && c.Get(name) != "" {
			return name
		}
	}
	return ""
}

// IsTrue reports whether a setting is turned on.
func (c *Config) IsTrue(name string) bool {
	return slices.Contains([]string{"true", "yes"}, strings.ToLower(c.Get(name)))
}

// isExempt reports whether no_proxy covers a route. Puppet holds each entry against the end of the name.
func isExempt(route Route, noProxy string) bool {
	return slices.ContainsFunc(splitList(noProxy), func(entry string) bool {
		host, port, hasPort := strings.Cut(entry, ":")
		pattern, err := regexp.Compile(strings.ReplaceAll(regexp.QuoteMeta(host), `\*`, ".*") + "$")
		return err == nil && pattern.MatchString(route.Host) && (!hasPort || port == route.Port)
	})
}

// Validate says why no connection can be made along the route.
func (r Route) Validate() error {
	if port, err := strconv.ParseUint(r.Port, 10, 16); err != nil || port == 0 {
		return fmt.Errorf("%q is not a port number", r.Port)
	}
	isAddress := net.ParseIP(strings.Trim(r.Host, "[]")) != nil
	if !isAddress && !IsHostName(r.Host) {
		return fmt.Errorf("%q is not a host name. The setting %s cannot be a URL, or have a comment after the name",
			r.Host, r.Setting)
	}
	return nil
}

// IsHostName reports whether name can be looked up, and can stand in puppet.conf as it is.
func IsHostName(name string) bool {
	const allowed, longest = "abcdefghijklmnopqrstuvwxyz0123456789-_.", 254
	return name != "" && len(name) <= longest && strings.Trim(strings.ToLower(name), allowed) == ""
}
