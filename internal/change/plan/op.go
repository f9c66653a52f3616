package plan

import (
	"context"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Mode says how a change is made.
type Mode struct {
	// DryRun returns the changes without making them.
	DryRun bool
	// Force goes ahead where the change would be refused.
	Force bool
	// Journal, unless nil, records each step.
	Journal Recorder
}

// Done is what an operation did or, in a dry run, would do. After an error it holds what was done before it.
type Done struct {
	Changes []Change
	// Restarts are this machine's services that go on with the old files until they are restarted.
	Restarts []Restart
	Findings finding.List
}

// Restart is a service of this machine, and the command that restarts it.
type Restart struct {
	Service string   `json:"service"`
	Argv    []string `json:"argv"`
}

// AdviseRestart tells the operator why a service needs a restart and, if it runs on this machine, lists it.
func (d *Done) AdviseRestart(service, why string, how finding.Step) {
	d.Findings.Add(finding.Restart, service, why, finding.NeedsPerson.Remedy(how))
	if how.Host == "" {
		d.Restarts = append(d.Restarts, Restart{Service: service, Argv: how.Argv})
	}
}

// Op carries out a remedy. It looks at the machine afresh, so running it twice does no harm.
type Op func(context.Context, Mode) (Done, error)

// IsOp lets a remedy hold it.
func (Op) IsOp() {}

// CarryOut runs the Op of a remedy that has one.
func CarryOut(ctx context.Context, remedy *finding.Remedy, mode Mode) (Done, error) {
	return remedy.Op.(Op)(ctx, mode)
}
