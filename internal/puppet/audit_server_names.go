package puppet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// checkServerNames holds the certificate that the server shows against the names that it is meant to answer to.
func (a *auditor) checkServerNames(server directory, s presenter, certPath, port string) {
	certs := readBundle(a.m, certPath, parseCertificates).items
	if len(certs) == 0 {
		return
	}
	shown := certs[0]
	isOwn := a.isSameFile(certPath, server.config.Get("hostcert"))
	var lacked []string
	for _, entry := range server.config.AltNames() {
		if name := bareAltName(entry); isOwn && !shown.isForHost(name) {
			lacked = append(lacked, name)
		}
	}
	meant := slices.Clone(lacked)
	// withNames keeps the names that the certificate has, since other agents may be using them.
	withNames := func(names ...string) *finding.Remedy {
		if !isOwn {
			return s.replacement
		}
		return a.serverRenewal(server, slices.Concat(shown.hostNames(), names))
	}
	for _, route := range a.routesHere(cmp.Or(port, "8140")) {
		if shown.isForHost(route.Host) {
			continue
		}
		remedy := withNames(meant...)
		if !slices.Contains(meant, route.Host) {
			remedy = a.ownNameRemedy(route, shown, withNames(route.Host))
		}
		lacked = slices.DeleteFunc(lacked, func(name string) bool { return name == route.Host })
		a.Findings.AddAs(a.severityOf(route), finding.PuppetServerName, route.Address(),
			fmt.Sprintf("the setting %s points to this machine as %s, but the server's certificate %s is only for "+
				"%s. An agent that uses that name refuses the server",
				route.Setting, route.Host, certPath, clip(text.Join(shown.hostNames()))), remedy)
	}
	if len(lacked) > 0 {
		remedy := withNames(meant...)
		a.Findings.AddAs(finding.Warning, finding.PuppetServerName, certPath,
			fmt.Sprintf("the setting dns_alt_names at %s lists %s, which the server's certificate does not have. The "+
				"setting takes effect only when a certificate is issued, so an agent that uses such a name refuses "+
				"the server",
				server.config.Origin("dns_alt_names"), text.Join(lacked)),
			remedy.WithCaveat(strings.TrimSpace(
				"If no agent uses such a name, take it out of the setting instead. "+remedy.Caveat)))
	}
}

// routesHere returns the agent's routes that surely end at this machine's own server. Any other name may be
// another host's or a load balancer's, and another port may be that of a proxy with a certificate of its own.
func (a *auditor) routesHere(port string) (routes []puppetconf.Route) {
	c := a.dir.config
	if !c.NamesServer() && !c.IsSetInFile("ca_server") && !a.dir.hasKeys(a.m) {
		return nil
	}
	for _, route := range slices.Concat(c.Routes(puppetconf.Catalogs), c.Routes(puppetconf.CA)) {
		isListed := slices.ContainsFunc(routes, func(r puppetconf.Route) bool { return r.Host == route.Host })
		if !isListed && route.Port == port && c.Proxy(route) == nil && a.m.IsOwnName(route.Host) {
			routes = append(routes, route)
		}
	}
	return routes
}

// severityOf is an error for the only way by which an enrolled agent comes to its catalog.
func (a *auditor) severityOf(route puppetconf.Route) finding.Severity {
	c := a.dir.config
	if routes := c.Routes(puppetconf.Catalogs); len(routes) == 1 && routes[0] == route && c.NamesServer() &&
		c.SRVDomain() == "" && a.m.MayExist(a.setting("hostcert")) {
		return finding.Error
	}
	return finding.Warning
}

var keepNameStep = finding.Do("if you would rather keep the name, add it to the server's certificate with the flag " +
	"--dns-alt-names of `nodetrust pki renew` on the CA")

func (a *auditor) ownNameRemedy(route puppetconf.Route, shown certificate, addName *finding.Remedy) *finding.Remedy {
	names := slices.DeleteFunc(shown.hostNames(), func(name string) bool { return !puppetconf.IsHostName(name) })
	if len(names) == 0 {
		return addName
	}
	best := max(slices.IndexFunc(names, a.m.IsOwnName), 0)
	return finding.NeedsPerson.Remedy(finding.Do(a.dir.config.LineToReplaceHost(route, names[best])),
		keepNameStep)
}
