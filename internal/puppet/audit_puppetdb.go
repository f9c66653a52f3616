package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

const puppetDBName = "PuppetDB"

// auditPuppetDB examines PuppetDB's key, certificate and CA bundle, which as a rule are copies of the agent's.
func (a *auditor) auditPuppetDB() {
	db, err := a.dir.config.FindPuppetDB(a.m)
	if err != nil {
		a.Findings.CouldNotCheck(puppetDBName, err)
		return
	}
	if !a.checkJettySettings(puppetDBName, db.Jetty) {
		return
	}
	a.checkAllowlist(db)
	host := a.dir.readCredentials(a.m)
	certs := readBundle(a.m, db.Cert, parseCertificates).items
	isHosts := len(certs) == 0 || certs[0].Subject.CommonName == a.dir.ID
	s := presenter{name: puppetDBName, replacement: a.puppetDBReplacement(db, isHosts)}
	chains := []chain{host.trusted}
	if a.localCA != nil {
		chains = append(chains, a.localCA.readOwnChain(a.m))
	}
	if db.CA != "" && !a.isAgents("localcacert", db.CA) {
		cas := a.checkPuppetDBBundle(s, db.CA, host, isHosts || len(host.trusted.pathOf(certs)) > 0)
		if !isHosts { // it may belong to another CA altogether
			chains = append(chains, newChain(cas, bundle[crl]{}))
		}
	}
	if a.isAgents("hostcert", db.Cert) && a.isAgents("hostprivkey", db.Key) {
		return
	}
	if len(certs) > 0 && len(host.certs) > 0 && isHosts && certs[0].hasKeyOf(host.certs[0]) {
		s.renewal = a.puppetDBRenewal(certs[0], host.certs[0])
	}
	before := len(a.Findings)
	if a.checkPair(s, db.Key, db.Cert); len(certs) == 0 {
		return
	}
	a.checkIssuerAndRevocation(s, certs, chains...)
	isSound := len(a.Findings) == before
	if isSound && isHosts && len(host.certs) > 0 && !certs[0].hasKeyOf(host.certs[0]) {
		a.Findings.AddAs(finding.Warning, finding.PuppetCertStale, db.Cert,
			fmt.Sprintf("PuppetDB uses an old certificate of this host (%s), not the current one (%s). If the CA has "+
				"cleaned the old one, it is revoked, and Puppet Server will refuse PuppetDB", db.Cert,
				host.certs[0].path), s.replacement)
	}
}

// checkPuppetDBBundle examines the CAs by which PuppetDB judges its clients, and returns them.
func (a *auditor) checkPuppetDBBundle(s presenter, path string, host credentials, sharesCA bool) bundle[certificate] {
	cas := readBundle(a.m, path, parseCertificates)
	if a.localCA != nil && a.isSameFile(a.localCA.config.Get("cacert"), path) ||
		!checkLoads(a, cas, finding.PuppetCertMissing, "PuppetDB's CA bundle", s.replacement) {
		return cas
	}
	var issuers []certificate
	if sharesCA && len(host.certs) > 0 {
		issuers = host.trusted.issuersOf(host.certs[0])
	}
	inUse := slices.DeleteFunc(slices.Clone(cas.items), func(ca certificate) bool {
		return len(issuers) > 0 && !slices.ContainsFunc(issuers, ca.hasKeyOf)
	})
	if len(inUse) == 0 {
		a.Findings.Add(finding.PuppetCertStale, path,
			fmt.Sprintf("PuppetDB checks its clients against %s, which does not contain the current CA from %s. So "+
				"PuppetDB refuses Puppet Server", path, host.trusted.cas.path), s.replacement)
	}
	a.checkCADates(s, inUse)
	return cas
}

// puppetDBRenewal is for a copy of the host's certificate, which follows when that is renewed.
func (a *auditor) puppetDBRenewal(copied, hosts certificate) *finding.Remedy {
	if !hosts.NotAfter.After(copied.NotAfter) {
		return a.hostRenewal().Then(a.dir.reloadStep(a.m, puppetDBService(a.dir.config)))
	}
	return finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Files),
		a.dir.op(a.m, func(e editor) error { return e.takeCertificate(hosts) }))
}

// puppetDBReplacement gives PuppetDB the host's files anew, unless it has a certificate under a name of its own.
func (a *auditor) puppetDBReplacement(db puppetconf.PuppetDB, isHosts bool) *finding.Remedy {
	step := finding.Do("copy the current key, certificate and CA bundle to the paths that PuppetDB's ssl-key, " +
		"ssl-cert and ssl-ca-cert settings name, and let PuppetDB's account read them")
	caveat := ""
	if isHosts {
		caveat = "Fix any problem with the host's own key and certificate first."
	}
	if isHosts && db.Key == db.Copies.Key && db.Cert == db.Copies.Cert && !a.dir.config.IsEnterprise {
		step = a.dir.onItsHost(a.m, finding.Do("copy the host's key, certificate and CA bundle again").
			By(shell.POSIX.Call("puppetdb", "ssl-setup", "-f")))
		caveat += " The command also sets ssl-host to 0.0.0.0 and ssl-port to 8081 in jetty.ini."
	}
	return finding.NeedsPerson.Remedy(step).Then(a.restart(puppetDBService(a.dir.config))).WithCaveat(caveat)
}
