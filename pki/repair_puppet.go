package pki

import (
	"context"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/keys"
)

// TrustCA installs a CA's bundle and CRLs on a Puppet agent, provided that the signing CA or its root has the
// pinned fingerprint and that the chain holds. If the agent's certificate is from another CA, it goes to a backup.
func TrustCA(
	ctx context.Context, m *machine.Machine, scope Scope, from CASource, pin keys.Pin, mode Mode,
) (Repair, error) {
	return puppet.Trust(ctx, m.WithSettingsCache(), scope, from, pin, mode)
}

// Renew signs a Puppet CA's CRLs or certificates again, with the same keys and contents,
// and brings the copies of the server on the same machine into step.
func Renew(m *machine.Machine, scope Scope, renewal Renewal, mode Mode) (Repair, error) {
	return puppet.Renew(m.WithSettingsCache(), scope, renewal, mode)
}

// HostRenewal says which of the certificates that a Puppet CA has issued it is to sign again.
type HostRenewal = puppet.HostRenewal

// RenewHosts signs certificates that a Puppet CA has issued again, with the same keys, serial numbers and
// extensions, and brings the copies on the same machine into step. It renews none that is revoked.
func RenewHosts(m *machine.Machine, scope Scope, renewal HostRenewal, mode Mode) (Repair, error) {
	return puppet.RenewHosts(m.WithSettingsCache(), scope, renewal, mode)
}
