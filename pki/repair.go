package pki

import (
	"context"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/keys"
)

// Generate makes the pair NAME.pem and NAME.pub in dir. It never overwrites: a sound pair
// is left as it is. Zero bits means the 2048 that Salt uses, or whatever size that pair has.
func Generate(m *machine.Machine, dir, name string, bits int, mode Mode) (Repair, error) {
	return salt.Generate(m, dir, name, bits, mode)
}

// Normalize rewrites key files in the text that every Salt accepts. If one of them
// cannot be read or parsed, none is changed.
func Normalize(m *machine.Machine, paths []string, mode Mode) (Repair, error) {
	return salt.Normalize(m, paths, mode)
}

// Seed installs a minion's pair where the service will read it, and id if it is not empty.
// Of the scope it uses ConfigDir and PKIDir.
func Seed(m *machine.Machine, scope Scope, key *keys.Key, id string, mode Mode) (Repair, error) {
	return salt.Seed(m.WithSettingsCache(), scope, key, id, mode)
}

// MinionSettings say who a minion is, and which master it trusts.
type MinionSettings = salt.MinionSettings

// Configure writes a minion's master, that master's fingerprint and perhaps its id to minion.d/nodetrust.conf.
// A cached master key with another fingerprint goes to a backup. Of the scope it uses ConfigDir.
func Configure(m *machine.Machine, scope Scope, want MinionSettings, mode Mode) (Repair, error) {
	return salt.Configure(m.WithSettingsCache(), scope, want, mode)
}

// Trust installs a master's public key on a minion, or on a syndic if that is the
// scope's Role, provided that the key has the pinned fingerprint.
func Trust(m *machine.Machine, scope Scope, key *keys.Key, pin keys.Pin, mode Mode) (Repair, error) {
	return salt.Trust(m.WithSettingsCache(), scope, key, pin, mode)
}

// TrustBySignIn is Trust with the key that the daemon's master sends when it accepts a sign-in.
// Each master has timeout to answer. A master files a key that it does not know as pending, in a dry run too.
func TrustBySignIn(
	ctx context.Context, m *machine.Machine, scope Scope, pin keys.Pin, timeout time.Duration, mode Mode,
) (Repair, error) {
	return salt.TrustBySignIn(ctx, m.WithSettingsCache(), scope, pin, timeout, mode)
}

// ReconcileMinion makes the pair with the pinned fingerprint the one that the service
// reads, and moves every other pair to a backup.
func ReconcileMinion(m *machine.Machine, scope Scope, pin keys.Pin, mode Mode) (Repair, error) {
	return salt.ReconcileMinion(m.WithSettingsCache(), scope, pin, mode)
}

// ReconcileMaster makes the pinned key the accepted one for an id, in the minion's own
// bytes, and moves that id's other files to a backup. It touches no other id.
// On a running system it refuses, unless forced, to replace the key of a minion that may still answer a ping.
func ReconcileMaster(m *machine.Machine, scope Scope, want Acceptance, mode Mode) (Repair, error) {
	return salt.ReconcileMaster(context.Background(), m.WithSettingsCache(), scope, want, mode)
}

// Reset removes the agent's own keys, their backups and its cached id, so that each
// clone of an image makes its own. What the agent knows of its server stays: without
// that it would trust whoever answers next. A server's or a CA's key is never removed.
// The journal forgets the repairs of those keys, so that no clone can take one back.
// Unless forced, it refuses while the agent is running.
func Reset(m *machine.Machine, scope Scope, mode Mode) (Repair, error) {
	scope.Role = Minion
	reset := salt.Reset
	if scope.Tool == Puppet {
		scope.Role, reset = Agent, puppet.Reset
	}
	if err := scope.Validate(m); err != nil {
		return Repair{}, err
	}
	return reset(m.WithSettingsCache(), scope, mode)
}
