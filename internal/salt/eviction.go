package salt

import (
	"context"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// refuseEviction refuses to replace an accepted key, unless the minion that has it is shown to be silent.
// Only a job can show that, and a job leaves a record on the master, so a repair asks and doctor does not.
func (d daemon) refuseEviction(ctx context.Context, m *machine.Machine, want Acceptance) error {
	return d.refuseEvictionAfter(m, want.ID, d.callRoll(ctx, m, []string{want.ID}, want.Timeout))
}

// refuseEvictionAfter is refuseEviction for a minion that has been pinged.
func (d daemon) refuseEvictionAfter(m *machine.Machine, id string, roll rollCall) error {
	const outcome = "the accepted key of %s was not replaced, because "
	switch answers, err := roll.answers(id); {
	case err != nil:
		return finding.Refuse(finding.Refused, id,
			fmt.Sprintf(outcome+"nodetrust could not find out whether that minion still answers: %v", id, err),
			finding.NeedsDecision.Remedy(
				finding.Do("make sure that the master can send a ping, and run this command again").
					By(d.pingCommand(m, id)),
				finding.Do("if no ping can tell, and you are sure that no machine uses the accepted key, "+
					"`nodetrust pki reconcile --help` says how to replace it anyway")))
	case answers:
		return finding.Refuse(finding.Refused, id,
			fmt.Sprintf(outcome+"the minion that has it still answers test.ping. Two machines use this minion id, "+
				"and accepting the new key would lock out the one that works", id),
			finding.Decide("give one of the two machines its own minion id. Or, if the machine that answers is "+
				"being retired, stop its minion and run this command again"))
	}
	return nil
}

// pingCommand asks whether the minion that is accepted under an id still answers.
func (d daemon) pingCommand(m *machine.Machine, id string) shell.Call {
	return d.saltCommand(m).Args(glob.Literal(id), "test.ping")
}

// saltCommand sends a job through this master, whose unit may name settings that the operator's shell does not.
func (d daemon) saltCommand(m *machine.Machine) shell.Call {
	salt := m.Shell().Call("salt")
	if d.config.ConfigDir == "/etc/salt" {
		return salt
	}
	return salt.Flag("config-dir", d.config.ConfigDir)
}
