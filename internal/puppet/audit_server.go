package puppet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

const serverName = "Puppet Server"

// serverBeside returns the agent's ssldir as Puppet Server on the same machine sees it.
func (d directory) serverBeside(m *machine.Machine) (server directory, err error) {
	server = d
	load := func(certname string) (err error) {
		server.config, err = puppetconf.Load(m, d.config.Install, puppetconf.Server,
			map[string]string{"certname": certname})
		return err
	}
	if err = load(""); err == nil && !server.config.IsSetInFile("certname") {
		err = load(d.defaultCertname(m, server.config))
	}
	if err == nil {
		server.ID, server.Path = server.config.Get("certname"), server.config.Get("ssldir")
	}
	return server, err
}

// sharingServer returns the Puppet Server that uses the agent's own certificate, if there is one.
func (a *auditor) sharingServer() (server directory, found bool) {
	if !a.dir.config.HasServer {
		return server, false
	}
	server, err := a.dir.serverBeside(a.m)
	return server, err == nil && a.isSameFile(server.config.Get("hostcert"), a.setting("hostcert"))
}

// locateServer is serverBeside for an audit. It reports settings that do not load.
func (a *auditor) locateServer() (server directory, isSound bool) {
	server, err := a.dir.serverBeside(a.m)
	if err != nil {
		a.Findings.CouldNotCheck(serverName, err)
		return server, false
	}
	for _, f := range server.config.Findings {
		if !slices.ContainsFunc(a.Findings, func(seen finding.Finding) bool { return seen.Message == f.Message }) {
			a.Findings = append(a.Findings, f)
		}
	}
	return server, server.config.IsSound()
}

// defaultCertname is the host's name, with the domain that DNS may add as the server's files show it.
func (d directory) defaultCertname(m *machine.Machine, server *puppetconf.Config) string {
	assumed := server.Get("certname")
	if !d.config.IsSetInFile("certname") && m.SamePath(server.Get("ssldir"), d.Path) {
		return d.ID
	}
	names := hostNames(m, server)
	if host := strings.ToLower(m.Hostname()); !strings.Contains(host, ".") && !slices.Contains(names, assumed) {
		for _, name := range names {
			if strings.HasPrefix(name, host+".") || host == "" && name != d.ID {
				return name
			}
		}
	}
	return assumed
}

// auditServer examines the certificate under the server's certname, and the one that it shows if that is another.
func (a *auditor) auditServer(server directory) {
	jetty, err := server.config.ServerSettings(a.m).Jetty(a.m)
	if err != nil {
		a.Findings.CouldNotCheck(serverName, err)
		return
	}
	if !a.checkLostCA(server) {
		a.checkFirstStart(server)
	}
	own := presenter{serverName, a.serverReplacement(server), a.serverRenewal(server, nil)}
	keyPath, certPath := server.config.Get("hostprivkey"), server.config.Get("hostcert")
	showsOwn := !jetty.IsPlainOnly &&
		(!jetty.NamesFiles() || a.isSameFile(jetty.Cert, certPath) && a.isSameFile(jetty.Key, keyPath))
	a.checkServersOwnFiles(server, own, showsOwn)
	hasFiles := !jetty.IsPlainOnly && jetty.NamesFiles() && a.checkJettySettings(serverName, jetty)
	var clients chain
	if hasFiles {
		clients = a.checkServersTrust(jetty.CA, jetty.CRL)
	}
	switch {
	case showsOwn:
		a.checkServerNames(server, own, certPath, jetty.TLSPort)
	case hasFiles:
		put := finding.Do("put a valid certificate and its key at the paths that ssl-cert and ssl-key name in " +
			jetty.File)
		shown := presenter{
			name: serverName, replacement: finding.NeedsPerson.Remedy(put).Then(a.restart(server.config.ServiceName())),
		}
		if a.isAgents("hostcert", jetty.Cert) && a.isAgents("hostprivkey", jetty.Key) {
			shown.replacement = shown.replacement.After(finding.Do("get the agent a new certificate, since the " +
				"server uses the same one"))
		} else if certs := a.checkPair(shown, jetty.Key, jetty.Cert); len(certs) > 0 {
			if jetty.Chain != "" {
				certs = append(certs, readBundle(a.m, jetty.Chain, parseCertificates).items...)
			}
			a.checkIssuerAndRevocation(shown, certs, a.dir.readTrusted(a.m), server.readTrusted(a.m), clients)
		}
		a.checkServerNames(server, shown, jetty.Cert, jetty.TLSPort)
	}
}

// checkServersOwnFiles examines the files that puppet.conf gives the server, where they are not the agent's.
func (a *auditor) checkServersOwnFiles(server directory, own presenter, isShown bool) {
	keyPath, certPath := server.config.Get("hostprivkey"), server.config.Get("hostcert")
	if a.isSameFile(a.setting("hostcert"), certPath) && a.isSameFile(a.setting("hostprivkey"), keyPath) {
		return
	}
	if !a.m.MayExist(certPath) {
		// As it starts, a CA issues itself a certificate, unless it finds half of a key pair.
		isDisabled, _ := server.config.IsCADisabled(a.m) // the audit of the CA reports it
		hasKey, hasPublic := a.m.MayExist(keyPath), a.m.MayExist(server.config.Get("hostpubkey"))
		if isDisabled && !isShown || !isDisabled && hasKey == hasPublic {
			return
		}
	}
	certs := a.checkPair(own, keyPath, certPath)
	if len(certs) == 0 {
		return
	}
	if name := certs[0].Subject.CommonName; name != server.ID {
		a.Findings.Add(finding.PuppetCertName, certPath,
			fmt.Sprintf("the certificate %s is for %s, but the server's certname is %s", certPath, name, server.ID),
			own.replacement)
	}
	if a.localCA != nil {
		a.checkIssuerAndRevocation(own, certs, a.localCA.readOwnChain(a.m), server.readTrusted(a.m))
		return
	}
	a.checkIssuerAndRevocation(own, certs,
		a.checkServersTrust(server.config.Get("localcacert"), server.config.Get("hostcrl")))
}

// checkServersTrust examines the bundle and CRLs by which the server judges clients, as far as no other audit has.
func (a *auditor) checkServersTrust(bundlePath, crlPath string) chain {
	isCovered := func(path, agents, cas string, copies []string) bool {
		return path == "" || a.isAgents(agents, path) || slices.Contains(copies, path) ||
			a.localCA != nil && a.isSameFile(a.localCA.config.Get(cas), path)
	}
	var cas bundle[certificate]
	var crls bundle[crl]
	if bundlePath != "" {
		cas = readBundle(a.m, bundlePath, parseCertificates)
	}
	if crlPath != "" {
		crls = readBundle(a.m, crlPath, parseCRLs)
	}
	trusted := newChain(cas, crls)
	if !isCovered(bundlePath, "localcacert", "cacert", nil) &&
		checkLoads(a, cas, finding.PuppetCertMissing, "the server's CA bundle", replaceCABundle) {
		a.checkCADates(presenter{name: serverName, replacement: replaceCABundle}, cas.items)
	}
	if !isCovered(crlPath, "hostcrl", "cacrl", a.copies.crls) {
		remedy := finding.Manual("replace the file with the current ca_crl.pem from the CA")
		a.checkCRLs(trusted, remedy, func(crl) *finding.Remedy { return remedy })
	}
	return trusted
}

// checkCADates passes over a CA that the bundle also holds with later dates.
func (a *auditor) checkCADates(s presenter, cas []certificate) {
	for _, ca := range cas {
		outlasts := func(c certificate) bool { return c.name() == ca.name() && c.NotAfter.After(ca.NotAfter) }
		if !slices.ContainsFunc(cas, outlasts) {
			a.checkDatesOf(s, ca)
		}
	}
}
