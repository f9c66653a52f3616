package puppet

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// What to do about Puppet Server's own certificate. On a CA it is never cleaned: `puppetserver ca` signs in with it,
// and every agent refuses a server whose certificate is revoked.

// serverRenewal signs the server's certificate again for the same key, with other names if any are given.
func (a *auditor) serverRenewal(server directory, altNames []string) *finding.Remedy {
	if a.localCA != nil {
		return a.localCA.renewServerRemedy(a.m, altNames)
	}
	renew := nodetrustElsewhere("pki", "renew").Flag("certname", server.ID).
		Flag("dns-alt-names", strings.Join(altNames, ","))
	download := a.dir.onItsHost(a.m, finding.Do("download the certificate").By(server.sslOfServer("download_cert")))
	return finding.NeedsPerson.Remedy(a.dir.onCA(finding.Do(signAgainText).By(renew))).
		Then(download, server.reloadStep(a.m, server.config.ServiceName()))
}

// renewServerRemedy is serverRenewal on the machine of this CA.
func (d directory) renewServerRemedy(m *machine.Machine, altNames []string) *finding.Remedy {
	renew := d.renewHostCommand(m, "", true).Flag("dns-alt-names", strings.Join(altNames, ","))
	remedy := finding.NeedsPerson.Remedy(finding.Do(signAgainText).By(renew)).
		Then(d.reloadStep(m, d.config.ServiceName()))
	if cas := d.readOwnChain(m).cas.items; len(cas) > 0 {
		if lack := d.keyElsewhereRemedy(m, cas, cas[0]); lack != nil {
			return remedy.After(lack.Steps...).WithCaveat(lack.Caveat)
		}
	}
	return remedy.Asking("Sign the server's certificate again, with the same key and extensions?",
		keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
			return d.renewHosts(m, HostRenewal{Server: true, AltNames: altNames}, mode)
		}))
}

// sslOfServer is `puppet ssl ACTION` for the files of a server, which may not be its agent's.
func (d directory) sslOfServer(action string) shell.Call {
	return sslElsewhere(action).Flag("certname", d.ID).Flag("ssldir", d.Path)
}

// serverReplacement gets the server a key and certificate, for when it cannot go on with those that it has.
func (a *auditor) serverReplacement(server directory) *finding.Remedy {
	switch {
	case a.localCA != nil && a.localCA.hasGoodCertificateOf(a.m, server):
		restore := shell.POSIX.Call("install", "-m", "644").
			Args(a.localCA.signedPath(a.m, server.ID), server.config.Get("hostcert"))
		return finding.NeedsPerson.Remedy(
			a.dir.onItsHost(a.m, finding.Do("copy the CA's certificate for the server's key back").By(restore)),
		).Then(a.restart(server.config.ServiceName()))
	case server.config.IsEnterprise:
		return finding.Manual("regenerate the server's certificate as the manual of Puppet Enterprise describes")
	case a.localCA != nil:
		return a.reissueOnCA(server)
	}
	return a.reissueOnCompiler(server)
}

// hasGoodCertificateOf reports whether this CA stands by a certificate for the key that a server has.
func (d directory) hasGoodCertificateOf(m *machine.Machine, server directory) bool {
	signed := readBundle(m, d.signedPath(m, server.ID), parseCertificates).items
	key := readPrivateKey(m, server.config.Get("hostprivkey"), "").Key
	return len(signed) > 0 && d.readOwnChain(m).vouchesFor(signed[0], server.ID, key)
}

const restoreServerFirst = "If a backup has the server's key and certificate, and that is not revoked, restore them " +
	"instead. A new certificate has only the names in dns_alt_names, and agents that use any other will refuse it."

func (a *auditor) reissueOnCA(server directory) *finding.Remedy {
	var steps []finding.Step
	signed := a.localCA.signedPath(a.m, server.ID)
	if names := server.namesToKeep(a.m, signed); len(names) > len(server.config.AltNames()) {
		set := shell.POSIX.Call("puppet", "config", "set", "--section", "server").
			Args("dns_alt_names", strings.Join(names, ","))
		steps = append(steps, a.dir.onItsHost(a.m, finding.Do("keep the names of the old certificate").By(set)))
	}
	restart := a.restart(server.config.ServiceName())
	restart.Text = "restart the server, which then issues itself a new certificate"
	steps = append(steps, a.moveServerFiles(server, signed)...)
	return finding.NeedsPerson.Remedy(restart).After(steps...).WithCaveat(restoreServerFirst)
}

func (a *auditor) reissueOnCompiler(server directory) *finding.Remedy {
	names, caveat := server.namesToKeep(a.m), restoreServerFirst
	if len(names) > 0 {
		caveat += " The CA signs a request with such names only if it has allow-subject-alt-names turned on."
	}
	request := server.sslOfServer("submit_request").Flag("dns_alt_names", strings.Join(names, ","))
	// A compiler may still be serving with the key that it has in memory, so its old certificate is not revoked.
	free := a.dir.onCA(finding.Do("move the file of this server's certname out of the CA's directory signed"))
	return finding.NeedsPerson.Remedy(a.dir.onItsHost(a.m, finding.Do("ask for a new certificate").By(request))).
		After(a.moveServerFiles(server)...).After(free).Then(
		a.dir.onCA(finding.Do("sign the request").By(caCommand("sign", server.ID))),
		a.dir.onItsHost(a.m, finding.Do("download the certificate").By(server.sslOfServer("download_cert"))),
		a.restart(server.config.ServiceName()),
	).WithCaveat(caveat)
}

func (a *auditor) moveServerFiles(server directory, further ...string) (steps []finding.Step) {
	c := server.config
	for _, path := range append([]string{c.Get("hostcert"), c.Get("hostprivkey"), c.Get("hostpubkey")}, further...) {
		if a.m.MayExist(path) {
			steps = append(steps, a.dir.moveAside(a.m, "move this file aside", path))
		}
	}
	return steps
}

// namesToKeep returns a server's dns_alt_names, and after them the other names that its certificate has had.
func (d directory) namesToKeep(m *machine.Machine, copies ...string) []string {
	names := d.config.AltNames()
	for _, path := range append(copies, d.config.Get("hostcert")) {
		old := readBundle(m, path, parseCertificates).items
		if len(old) == 0 || old[0].Subject.CommonName != d.ID {
			continue
		}
		for _, name := range old[0].hostNames() {
			isListed := slices.ContainsFunc(names, func(entry string) bool { return bareAltName(entry) == name })
			if _, err := netip.ParseAddr(name); err == nil && !isListed {
				names = append(names, "IP:"+name)
			} else if name != d.ID && !isListed && puppetconf.IsHostName(strings.TrimPrefix(name, "*.")) {
				names = append(names, name)
			}
		}
	}
	return names
}
