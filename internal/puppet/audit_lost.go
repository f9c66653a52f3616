package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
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

// checkLostCA reports a server that has been the CA and is still set up as one, and has none of a CA's files.
func (a *auditor) checkLostCA(server directory) (isLost bool) {
	c := server.config
	cadir, cert := c.Get("cadir"), c.Get("hostcert")
	isEnabled, _ := c.IsCAEnabled(a.m) // the audit of a CA reports it
	isDisabled, _ := c.IsCADisabled(a.m)
	hasOtherCA := c.IsSetInFile("ca_server") && c.Get("ca_server") != server.ID && !a.m.IsOwnName(c.Get("ca_server"))
	if isDisabled || hasOtherCA || cadir == "" || a.m.MayExist(c.Get("cacert")) || !isBareVolume(a.m, cadir) {
		return false
	}
	state := "is missing or empty"
	// Setting up a CA leaves a link to it in the ssldir.
	link, hasLink := lists.Find([]string{cadir, a.m.Join(server.Path, "ca")}, a.isDanglingLink)
	if hasLink {
		target, _ := a.m.Trace(link)
		switch cadir {
		case link:
			state = "is a link to " + target.Path + ", which does not exist"
		case target.Path:
			state = "is missing, though the link " + link + " leads to it"
		default:
			state += fmt.Sprintf(", and the link %s leads to %s, which does not exist", link, target.Path)
		}
	}
	switch {
	case a.m.Exists(cert) && (isEnabled || hasLink):
		state += fmt.Sprintf(". Yet %s shows that this server has had a CA. It can sign nothing, and its next start "+
			"fails, or makes a new CA that no agent trusts", cert)
	case isEnabled && link == cadir:
		state += ", so Puppet Server does not start"
	default:
		return false
	}
	a.Findings.Add(finding.PuppetCAIncomplete, cadir, "the cadir "+cadir+" "+state,
		finding.NeedsDecision.Remedy(
			finding.Do("if this is the CA, mount the volume that has the cadir, or restore it from a backup"),
			finding.Do("if another server is the CA, disable this one's CA service in ca.cfg"),
		).Sparing(c.ServiceName()))
	return true
}

func (a *auditor) isDanglingLink(path string) bool {
	info, _ := a.m.Lstat(path)
	return info.Kind == machine.Link && !a.m.MayExist(path)
}

// isBareVolume reports whether a directory is absent, or has only what a new file system or an installer leaves.
func isBareVolume(m *machine.Machine, dir string) bool {
	entries, err := m.ReadDir(dir)
	return (err == nil || machine.IsAbsent(err)) && !slices.ContainsFunc(entries, func(e machine.Entry) bool {
		return e.Name != "lost+found" && (e.Kind != machine.Directory || m.HasEntries(m.Join(dir, e.Name)))
	})
}
