package puppet

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// caCommand is `puppetserver ca ACTION` for one certname.
func caCommand(action, certname string) shell.Call {
	return shell.POSIX.Call("puppetserver", "ca", action).Flag("certname", certname)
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
func (d directory) onCA(step finding.Step) finding.Step { return step.On(d.config.Get("ca_server")) }

// enrolAgain replaces the agent's key and certificate with new ones.
func (d directory) enrolAgain(m *machine.Machine, need finding.Need) *finding.Remedy {
	puppet := m.Shell().Call("puppet")
	return need.Remedy(d.onCA(finding.Do("clean the old certificate from the CA").By(caCommand("clean", d.ID)))).Then(
		d.onItsHost(m, finding.Do("remove the key and certificate of the agent").By(puppet.Args("ssl", "clean"))),
		d.onItsHost(m, finding.Do("ask for a new certificate").By(puppet.Args("ssl", "submit_request"))),
		d.onCA(finding.Do("sign it, unless the CA signs by itself").By(caCommand("sign", d.ID))),
	)
}

func (d directory) revokedRemedy(m *machine.Machine) *finding.Remedy {
	return d.enrolAgain(m, finding.NeedsDecision).
		WithCaveat("Someone may have revoked it on purpose, so find out first.")
}
