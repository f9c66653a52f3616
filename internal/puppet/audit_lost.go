package puppet

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// checkLostSSLDir reports an agent with no keys that has had a catalog under its certname, and whether it is one.
func (a *auditor) checkLostSSLDir() bool {
	d := a.dir
	catalog := a.m.Join(a.setting("client_datadir"), "catalog", d.ID+".json")
	if !isCertname(d.ID) || !a.m.Exists(catalog) {
		return false
	}
	// A disk may be an image, whose keys were removed on purpose.
	severity := finding.Error
	if a.m.IsMounted() {
		severity = finding.Warning
	}
	a.Findings.AddAs(severity, finding.PuppetKeyMissing, d.Path,
		fmt.Sprintf("the ssldir %s has no keys, though %s shows that this agent has run. It will make a new key, "+
			"and a CA that has signed the old key will refuse the new one", d.Path, catalog),
		finding.NeedsDecision.Remedy(
			finding.Do("if the keys are in another directory or in a backup, put them back, or correct the ssldir "+
				"setting"),
			finding.Do("if they are gone for good, see what the CA needs before it signs a new key").
				By(a.m.Nodetrust("doctor").Switch("live", true))))
	return true
}

// checkLostCA reports a server that has a certificate and is set up to be the CA, and has none of a CA's files.
func (a *auditor) checkLostCA(server directory) {
	cadir, cert := server.config.Get("cadir"), server.config.Get("hostcert")
	isEnabled, _ := server.config.IsCAEnabled(a.m) // the audit of a CA reports it
	if !isEnabled || cadir == "" || a.m.MayExist(server.config.Get("cacert")) || a.m.HasEntries(cadir) ||
		!a.m.Exists(cert) || server.config.IsSetInFile("ca_server") {
		return
	}
	a.Findings.Add(finding.PuppetCAIncomplete, cadir,
		fmt.Sprintf("the cadir %s is missing or empty, though this server's CA service is on and %s shows that it "+
			"has had a CA. It can sign nothing, and at its next start it makes a new CA that no agent trusts",
			cadir, cert),
		finding.NeedsDecision.Remedy(
			finding.Do("if this is the CA, mount the volume that has the cadir, or restore it from a backup"),
			finding.Do("if another server is the CA, disable this one's CA service in ca.cfg"),
		).Sparing("puppetserver"))
}
