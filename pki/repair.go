package pki

import (
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/salt"
)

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
