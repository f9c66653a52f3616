package puppet

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// caCommand is `puppetserver ca ACTION` for one certname.
func caCommand(action, certname string) shell.Call {
	return shell.POSIX.Call("puppetserver", "ca", action).Flag("certname", certname)
}

// puppetSSL is `puppet ssl ACTION` for the agent as its service is started.
func (d directory) puppetSSL(m *machine.Machine, action string) shell.Call {
	return d.config.Command(m, "ssl", action)
}

// sslElsewhere is puppetSSL for another machine.
func sslElsewhere(action string) shell.Call { return shell.POSIX.Call("puppet", "ssl", action) }

var listCertificates = shell.POSIX.Call("puppetserver", "ca", "list", "--all")

// nodetrustElsewhere is a nodetrust command for another machine, which takes no --root from this run.
func nodetrustElsewhere(subcommand ...string) shell.Call {
	return shell.POSIX.Call(append([]string{"nodetrust"}, subcommand...)...)
}

// onItsHost places a step that runs one of Puppet's own commands for this directory.
// Those take no --root, so for a mounted disk they belong on the machine that the disk is from.
func (d directory) onItsHost(m *machine.Machine, step finding.Step) finding.Step {
	if m.IsMounted() {
		return step.On(cmp.Or(m.Hostname(), d.ID, "the host of this disk"))
	}
	return step
}

// onCA places a step on the machine that signs this agent's certificate.
func (d directory) onCA(step finding.Step) finding.Step {
	return step.On(cmp.Or(d.caHost, d.config.Routes(puppetconf.CA)[0].Host))
}

// isSeenByRepair reports whether nodetrust repair, which takes no directory, would come to this one.
func (d directory) isSeenByRepair() bool {
	return !d.isNamed && d.scope.ConfigDir == "" && d.scope.Certname == ""
}

// moveAside is the step that renames a file, so that Puppet no longer finds it and no earlier one is overwritten.
func (d directory) moveAside(m *machine.Machine, text, path string) finding.Step {
	data, _ := m.ReadFile(path, limit.Bundle) // the name need only differ from that of another version
	aside := fmt.Sprintf("%s.%08x.old", path, crc32.ChecksumIEEE(data))
	return d.onItsHost(m, finding.Do(text).By(m.Shell().Call("mv").Args(path, aside)))
}

// asideSuffix matches what moveAside adds to a name.
var asideSuffix = regexp.MustCompile(`\.[0-9a-f]{8}\.old$`)

const (
	keepTrustedFacts = "A new certificate has only the trusted facts, such as pp_role, that csr_attributes.yaml " +
		"lists when the agent asks for it."
	cleaningLocksOut = "Make sure that no other host uses this certname, since cleaning it locks that host out."
)

// enrolAgain replaces an agent's key and certificate, for when it cannot go on with those that it has.
// The steps in instead may cure it with less, and come first.
func (a *auditor) enrolAgain(need finding.Need, instead ...finding.Step) *finding.Remedy {
	d := a.dir
	if server, isShared := a.sharingServer(); isShared && a.localCA != nil {
		return a.serverReplacement(server)
	} else if isShared {
		return a.serverReplacement(server).After(instead...)
	}
	if d.hasNameOfItsServer() {
		return renameAgent
	}
	remedy := need.Remedy(d.onCA(finding.Do("clean the old certificate from the CA").By(caCommand("clean", d.ID))))
	return remedy.After(instead...).Then(a.newKeySteps()...).WithCaveat(cleaningLocksOut + " " + keepTrustedFacts)
}

// newKeySteps get a certificate under a name that is free. Unlike `puppet ssl clean`, they keep the old files.
func (a *auditor) newKeySteps() (steps []finding.Step) {
	for _, file := range [][2]string{{"hostcert", "certificate"}, {"hostprivkey", "key"}} {
		if path := a.setting(file[0]); a.m.MayExist(path) {
			steps = append(steps, a.dir.moveAside(a.m, "move the old "+file[1]+" aside", path))
		}
	}
	return append(steps, a.dir.requestRemedy(a.m).Steps...)
}

// hasNameOfItsServer reports whether the certname is that of a server, whose certificate must not be cleaned.
func (d directory) hasNameOfItsServer() bool {
	routes := slices.Concat(d.config.Routes(puppetconf.CA), d.config.Routes(puppetconf.Catalogs))
	return slices.ContainsFunc(routes, func(r puppetconf.Route) bool { return strings.EqualFold(r.Host, d.ID) })
}

var renameAgent = finding.Decide("give the agent a certname of its own, since this one is its server's, and cleaning " +
	"it would lock every agent out")

// requestRemedy gets a certificate for an agent of which the CA holds nothing.
func (d directory) requestRemedy(m *machine.Machine) *finding.Remedy {
	if endsInDot(d.ID) {
		return d.dropDotRemedy()
	}
	return finding.NeedsPerson.Remedy(
		d.onItsHost(m, finding.Do("ask for a new certificate").By(d.puppetSSL(m, "submit_request"))),
	).Then(d.onCA(finding.Do("sign the request, unless the CA autosigns it").By(caCommand("sign", d.ID))))
}

func (d directory) downloadRemedy(m *machine.Machine) *finding.Remedy {
	return finding.NeedsPerson.Remedy(
		d.onItsHost(m, finding.Do("download the certificate from the CA").By(d.puppetSSL(m, "download_cert"))))
}

const mayBeMeant = "Someone may have revoked the certificate on purpose, so find out why first."

func (a *auditor) enrolAfterRevocation() *finding.Remedy {
	remedy := a.enrolAgain(finding.NeedsDecision)
	return remedy.WithCaveat(strings.TrimSpace(mayBeMeant + " " + remedy.Caveat))
}

// revokedRemedy gets the agent a new key and certificate. isCleaned means that the CA has nothing under its name.
func (a *auditor) revokedRemedy(revoked certificate, isCleaned bool) *finding.Remedy {
	d := a.dir
	remedy := a.enrolAfterRevocation()
	if a.isServer() {
		return remedy
	}
	if isCleaned {
		remedy = finding.NeedsDecision.Remedy(a.newKeySteps()...).WithCaveat(mayBeMeant + " " + keepTrustedFacts)
	}
	return remedy.Asking("The agent's certificate is revoked, perhaps on purpose. "+
		"Move it and its key to a backup, so that the agent can ask for a new one?",
		d.op(a.m, func(e editor) error { return e.retireRevoked(revoked) }))
}

// isServer reports whether the agent's key and certificate may be a server's too, which does not start without them.
func (a *auditor) isServer() bool { return a.localCA != nil || a.dir.config.HasServer }

var checkClocks = finding.Manual("check the clocks of this machine and of the CA")

func (d directory) examineCA() *finding.Remedy {
	return finding.NeedsPerson.Remedy(d.onCA(finding.Do("look for the cause").By(nodetrustElsewhere("doctor"))))
}

func (d directory) readFingerprintOnCA() finding.Step {
	return d.onCA(finding.Do("read the CA's fingerprint").
		By(nodetrustElsewhere("pki", "locate").Flag("role", "ca")))
}

// fingerprintRemedy trusts a new CA, once the operator has read its fingerprint.
func (d directory) fingerprintRemedy(m *machine.Machine) *finding.Remedy {
	trust := m.Nodetrust("repair").Switch("live", true).Flag("fingerprint", finding.FingerprintPlaceholder)
	return finding.NeedsFingerprint.Remedy(d.readFingerprintOnCA(),
		finding.Do("trust the CA that has that fingerprint").By(trust))
}

// renewCommand is `nodetrust pki renew` for this CA.
func (d directory) renewCommand(m *machine.Machine, renewal Renewal) shell.Call {
	return m.Nodetrust("pki", "renew").Switch("crl", renewal.CRLs).Switch("ca", renewal.Certificates).
		Flag("config-dir", d.scope.ConfigDir).Flag("cadir", d.scope.CADir)
}

// renewHostCommand is `nodetrust pki renew` for a certificate that this CA has issued.
func (d directory) renewHostCommand(m *machine.Machine, certname string, isServers bool) shell.Call {
	return d.renewCommand(m, Renewal{}).Switch("server", isServers).Flag("certname", certname)
}

// renewing is the command for a renewal, and what it does.
func (d directory) renewing(m *machine.Machine, renewal Renewal) (shell.Call, finding.Op) {
	return d.renewCommand(m, renewal), d.renewOp(m, renewal)
}

func (d directory) renewOp(m *machine.Machine, renewal Renewal) finding.Op {
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) { return d.renew(m, renewal, mode) })
}

// mergeRemedy is for a CA whose CRL has lost revocations that the server's copy still has.
func (d directory) mergeRemedy(m *machine.Machine) *finding.Remedy {
	renewal := Renewal{CRLs: true}
	return finding.NeedsDecision.Remedy(
		finding.Do("unless the revocations were removed on purpose, sign a CRL with the revocations of both files").
			By(d.renewCommand(m, renewal)),
	).Asking("The CA's CRL has lost revocations that the server's copy still has. Put them back?", d.renewOp(m,
		renewal))
}

func bringKey(path string) *finding.Remedy {
	return finding.Manual("put that private key at " + path + ", without a passphrase, for as long as " +
		"`nodetrust pki renew` runs, or ask whoever keeps the key to do the signing")
}
