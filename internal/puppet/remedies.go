package puppet

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// caCommand is `puppetserver ca ACTION` for one certname.
func caCommand(action, certname string) shell.Call {
	return shell.POSIX.Call("puppetserver", "ca", action).Flag("certname", certname)
}

// puppetSSL is `puppet ssl ACTION`.
func puppetSSL(m *machine.Machine, action string) shell.Call {
	return m.Shell().Call("puppet", "ssl", action)
}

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

// enrolAgain replaces the agent's key and certificate with new ones.
func (d directory) enrolAgain(m *machine.Machine, need finding.Need) *finding.Remedy {
	return need.Remedy(d.onCA(finding.Do("clean the old certificate from the CA").By(caCommand("clean", d.ID)))).
		Then(d.onItsHost(m, finding.Do("remove the agent's key and certificate").By(puppetSSL(m, "clean")))).
		Then(d.requestRemedy(m).Steps...)
}

// requestRemedy gets a certificate for an agent of which the CA holds nothing.
func (d directory) requestRemedy(m *machine.Machine) *finding.Remedy {
	return finding.NeedsPerson.Remedy(
		d.onItsHost(m, finding.Do("ask for a new certificate").By(puppetSSL(m, "submit_request"))),
	).Then(d.onCA(finding.Do("sign the request, unless the CA autosigns it").By(caCommand("sign", d.ID))))
}

func (d directory) downloadRemedy(m *machine.Machine) *finding.Remedy {
	return finding.NeedsPerson.Remedy(
		d.onItsHost(m, finding.Do("download the certificate from the CA").By(puppetSSL(m, "download_cert"))))
}

const mayBeMeant = "Someone may have revoked the certificate on purpose, so find out why first."

func (a *auditor) revokedRemedy(revoked certificate) *finding.Remedy {
	d := a.dir
	remedy := d.enrolAgain(a.m, finding.NeedsDecision).WithCaveat(mayBeMeant)
	if a.isServer() {
		return remedy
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
