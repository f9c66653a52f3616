package puppet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/internal/text"
)

const serverName = "Puppet Server"

// locateServer returns the ssldir as Puppet Server sees it, unless its settings do not load.
func (a *auditor) locateServer() (server directory, isSound bool) {
	server = a.dir
	load := func(certname string) (err error) {
		server.config, err = puppetconf.Load(a.m, a.dir.config.Install, puppetconf.Server,
			map[string]string{"certname": certname})
		return err
	}
	err := load("")
	if err == nil && !server.config.IsSetInFile("certname") {
		err = load(a.defaultCertname(server.config))
	}
	if err != nil {
		a.Findings.CouldNotCheck(serverName, err)
		return server, false
	}
	for _, f := range server.config.Findings {
		if !slices.ContainsFunc(a.Findings, func(seen finding.Finding) bool { return seen.Message == f.Message }) {
			a.Findings = append(a.Findings, f)
		}
	}
	server.ID, server.Path = server.config.Get("certname"), server.config.Get("ssldir")
	return server, server.config.IsSound()
}

// defaultCertname is the host's name, with the domain that DNS may add as the server's files show it.
func (a *auditor) defaultCertname(server *puppetconf.Config) string {
	assumed := server.Get("certname")
	if !a.dir.config.IsSetInFile("certname") && a.m.SamePath(server.Get("ssldir"), a.dir.Path) {
		return a.dir.ID
	}
	names := hostNames(a.m, server)
	if host := strings.ToLower(a.m.Hostname()); !strings.Contains(host, ".") && !slices.Contains(names, assumed) {
		for _, name := range names {
			if strings.HasPrefix(name, host+".") || host == "" && name != a.dir.ID {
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
	own := service{serverName, a.serverRenewal(server)}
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
		shown := service{serverName, finding.NeedsPerson.Remedy(finding.Do("put a valid certificate and its key at " +
			"the paths that ssl-cert and ssl-key name in " + jetty.File)).Then(a.restart(server.config.ServiceName()))}
		if a.isAgents("hostcert", jetty.Cert) && a.isAgents("hostprivkey", jetty.Key) {
			shown.renewal = shown.renewal.After(finding.Do("get the agent a new certificate, since the server uses " +
				"the same one"))
		} else if certs := a.checkPair(shown, jetty.Key, jetty.Cert); len(certs) > 0 {
			if jetty.Chain != "" {
				certs = append(certs, readBundle(a.m, jetty.Chain, parseCertificates).items...)
			}
			a.checkStanding(shown, certs, a.dir.readTrusted(a.m), server.readTrusted(a.m), clients)
		}
		a.checkServerNames(server, shown, jetty.Cert, jetty.TLSPort)
	}
}

// checkServersOwnFiles examines the files that puppet.conf gives the server, where they are not the agent's.
func (a *auditor) checkServersOwnFiles(server directory, own service, isShown bool) {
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
		a.Findings.Error(finding.PuppetCertName, certPath,
			fmt.Sprintf("the certificate %s is for %s, but the server's certname is %s", certPath, name, server.ID),
			own.renewal)
	}
	if a.localCA != nil {
		a.checkStanding(own, certs, a.localCA.readOwnChain(a.m), server.readTrusted(a.m))
		return
	}
	a.checkStanding(own, certs, a.checkServersTrust(server.config.Get("localcacert"), server.config.Get("hostcrl")))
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
		a.checkCADates(service{serverName, replaceCABundle}, cas.items)
	}
	if !isCovered(crlPath, "hostcrl", "cacrl", a.copies.crls) {
		remedy := finding.Manual("replace the file with the current ca_crl.pem from the CA")
		a.checkCRLs(trusted, remedy, func(crl) *finding.Remedy { return remedy })
	}
	return trusted
}

// checkCADates passes over a CA that the bundle also holds with later dates.
func (a *auditor) checkCADates(s service, cas []certificate) {
	for _, ca := range cas {
		outlasts := func(c certificate) bool { return c.name() == ca.name() && c.NotAfter.After(ca.NotAfter) }
		if !slices.ContainsFunc(cas, outlasts) {
			a.checkDatesOf(s, ca)
		}
	}
}

// serverRenewal gets the server a new certificate under its certname, with the names in dns_alt_names.
func (a *auditor) serverRenewal(server directory) *finding.Remedy {
	c := server.config
	if c.IsEnterprise {
		return finding.Manual("regenerate the server's certificate as the manual of Puppet Enterprise describes")
	}
	paths := []string{c.Get("hostcert"), c.Get("hostprivkey"), c.Get("hostpubkey")}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !a.m.MayExist(path) })
	var steps []finding.Step
	if len(paths) > 0 {
		steps = append(steps, finding.Do("move "+text.Join(paths)+" to a backup"))
	}
	if a.localCA != nil {
		restart := a.restart(c.ServiceName())
		restart.Text = "restart the server, which then issues itself a new certificate"
		return finding.NeedsPerson.Remedy(append(steps, restart)...)
	}
	ssl := func(action string) shell.Call {
		return puppetSSL(a.m, action).Flag("certname", server.ID).Flag("ssldir", server.Path)
	}
	request := ssl("submit_request").Flag("dns_alt_names", strings.Join(c.AltNames(), ","))
	caveat := ""
	if len(c.AltNames()) > 0 {
		caveat = "The CA signs a request with dns_alt_names only if it has allow-subject-alt-names turned on."
	}
	return finding.NeedsPerson.Remedy(
		a.dir.onCA(finding.Do("clean the old certificate from the CA").By(caCommand("clean", server.ID))),
	).Then(steps...).Then(
		a.dir.onItsHost(a.m, finding.Do("ask for a new certificate").By(request)),
		a.dir.onCA(finding.Do("sign the request").By(caCommand("sign", server.ID))),
		a.dir.onItsHost(a.m, finding.Do("download the certificate").By(ssl("download_cert"))),
		a.restart(c.ServiceName()),
	).WithCaveat(caveat)
}
