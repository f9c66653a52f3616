package puppet

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// auditServices examines the keys that Puppet Server, eyaml and other services hold beside the agent's.
// A caller who names a role, a directory or a certname means only that.
func (a *auditor) auditServices() {
	d := a.dir
	if d.isNamed || d.scope.Role != "" || d.scope.Certname != "" || !d.config.IsSound() ||
		!a.m.SamePath(d.config.ConfDir, puppetconf.Default(a.m).ConfDir) {
		return
	}
	compiler := d.config
	if d.config.HasServer {
		server, isSound := a.locateServer()
		if !isSound {
			return
		}
		a.auditServer(server)
		compiler = server.config
	}
	if !a.isForAgent {
		a.auditEyaml(compiler)
		a.auditPuppetDB()
		a.auditKeyReaders()
	}
}

// presenter is a program that shows a certificate to its clients.
type presenter struct {
	name string
	// replacement gets it a sound key and certificate.
	replacement *finding.Remedy
	// renewal, unless nil, gets it later dates for the certificate that it has.
	renewal *finding.Remedy
}

// checkPair checks a service's key and the dates of its certificate, and returns the certificates of that file.
func (a *auditor) checkPair(s presenter, keyPath, certPath string) []certificate {
	key := a.checkKeyOf(s.name, keyPath, s.replacement)
	certs := readBundle(a.m, certPath, parseCertificates)
	if !checkLoads(a, certs, finding.PuppetCertMissing, s.name+"'s certificate", s.replacement) {
		return nil
	}
	own := certs.items[0]
	a.listCertificate(own.Subject.CommonName, keydir.Local, own)
	a.checkDatesOf(s, own)
	if key != nil && !own.isFor(key) {
		a.Findings.Add(finding.PuppetKeyMismatch, certPath,
			fmt.Sprintf("%s's certificate %s does not match its private key %s", s.name, own.name(), keyPath),
			s.replacement)
	}
	return certs.items
}

func (a *auditor) checkDatesOf(s presenter, c certificate) {
	kind := certificateDates
	kind.phrase = s.name + "'s certificate"
	a.Counts.Certificates++
	a.checkDates(kind, c.NotBefore, c.expiry(), cmp.Or(s.renewal, s.replacement))
}

// checkKeyOf checks that a program can load a private key, and returns it if so.
func (a *auditor) checkKeyOf(program, path string, remedy *finding.Remedy) *keys.Key {
	f := a.readBlock(path, "PRIVATE KEY")
	if a.checkKeyFile(f, finding.PuppetKeyMissing, finding.PuppetKeyUnreadable, keys.Private, program, remedy) {
		return f.Key
	}
	return nil
}

// readBlock reads a key file from the first PEM block whose label has that ending, as OpenSSL and Java pass over
// the others. So one file may hold both a key and its certificate.
func (a *auditor) readBlock(path, labelEnd string) keydir.File {
	f := keydir.Read(a.m, path)
	before, _, found := bytes.Cut(f.Data, []byte(labelEnd+"-----"))
	if start := bytes.LastIndexByte(before, '\n') + 1; found && start > 0 {
		return keydir.NewFile(path, f.Data[start:], nil)
	}
	return f
}

// checkKeyFile reports whether a file holds a usable key of that kind.
func (a *auditor) checkKeyFile(
	f keydir.File, missing, unreadable finding.ID, kind keys.Kind, program string, remedy *finding.Remedy,
) bool {
	cannotLoad := fmt.Sprintf("%s cannot load %s: ", program, f.Path)
	switch {
	case a.IsUnread(f):
	case !f.Exists():
		a.Findings.Add(missing, f.Path,
			fmt.Sprintf("the file %s is missing, and %s needs %s there", f.Path, program, kind.Describe()), remedy)
	case f.Key == nil:
		a.Findings.Add(unreadable, f.Path, cannotLoad+f.Damage.Error(), remedy)
	case f.Key.Kind != kind:
		a.Findings.Add(unreadable, f.Path,
			fmt.Sprintf("%sit contains %s, not %s", cannotLoad, f.Key.Kind.Describe(), kind.Describe()), remedy)
	case f.Key.Has(unloadableText...):
		a.Findings.Add(unreadable, f.Path, cannotLoad+"it has "+f.Key.DescribeDefects(),
			normalizeRemedy(a.m, f))
	default:
		return true
	}
	return false
}

// checkIssuerAndRevocation checks that one of the chains vouches for a service's certificate, and none revokes it.
func (a *auditor) checkIssuerAndRevocation(s presenter, presented []certificate, chains ...chain) {
	own := presented[0]
	chains = slices.DeleteFunc(chains, func(c chain) bool { return len(c.cas.items) == 0 })
	switch {
	case len(chains) == 0: // a bundle that does not load is a finding of its own
	case slices.ContainsFunc(chains, func(c chain) bool { return c.isRevoked(own) }):
		a.Findings.Add(finding.PuppetCertRevoked, own.path,
			fmt.Sprintf("%s's certificate %s is revoked", s.name, own.name()), s.replacement)
	case !slices.ContainsFunc(chains, func(c chain) bool { return len(c.pathOf(presented)) > 0 }):
		a.Findings.Add(finding.PuppetCertUntrusted, own.path,
			fmt.Sprintf("%s's certificate %s %s", s.name, own.name(), chains[0].whyUntrusted(own.Issuer.String())),
			s.replacement)
	}
}

// checkJettySettings reports whether a web server's settings lead to PEM files that can be examined.
func (a *auditor) checkJettySettings(program string, j puppetconf.Jetty) bool {
	switch unset := j.Unset(); {
	case len(unset) == 0:
		return true
	case j.Keystore != "" && j.Key+j.Cert+j.CA == "":
		a.Findings.CouldNotCheck(j.Keystore,
			fmt.Errorf("%s keeps its key in the Java keystore %s, which nodetrust does not read", program, j.Keystore))
	case j.TLSPort != "":
		a.Findings.Add(finding.PuppetConfigInvalid, j.File,
			fmt.Sprintf("the file %s does not set %s, so %s will not start", j.File, text.Join(unset), program),
			finding.Manual("set all of ssl-key, ssl-cert and ssl-ca-cert in that file"))
		return false
	}
	return j.Key != "" && j.Cert != ""
}

// restart is the last step of a service's remedy.
func (a *auditor) restart(unit string) finding.Step {
	return a.dir.onItsHost(a.m, finding.Do("restart the service").By(a.m.Shell().Call("systemctl", "restart", unit)))
}

// isAgents reports whether the audit of the agent has covered a file.
func (a *auditor) isAgents(setting, path string) bool {
	return a.isSameFile(a.setting(setting), path) && a.dir.hasKeys(a.m)
}

func (a *auditor) isSameFile(one, other string) bool { return isSameFile(a.m, one, other) }

func isSameFile(m *machine.Machine, one, other string) bool {
	return len(keydir.Distinct(m, []string{one, other}, func(path string) string { return path })) == 1
}
