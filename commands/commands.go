// Package commands is nodetrust's command line: flags in, report out. Each subcommand
// is a cli.Command in a file of its own, and the decisions are the libraries'.
package commands

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/machine/windows/localsystem"
	"github.com/nodetrust/nodetrust/internal/repair"
)

// collectFrom is the use of memory at which garbage is collected at once, and not only when the heap has doubled.
// With the limits on input, that keeps a run within 1 GiB.
const collectFrom = 640 << 20

// Main runs nodetrust with the process's arguments and streams, and returns its exit code.
func Main() int {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(collectFrom)
	}
	if len(os.Args) == 3 && os.Args[1] == localsystem.HelperWord {
		return int(serveAsSystem(os.Args[2]))
	}
	if len(os.Args) == 3 && os.Args[1] == repair.SequelWord {
		return int(runSequel(os.Args[2]))
	}
	return int(run(os.Args[1:], processStreams()))
}

// run never fails: whatever goes wrong becomes a report.
func run(args []string, streams streams) exitCode { return runIn(newApp(), args, streams) }

func runIn(app *cli.App, args []string, streams streams) (exit exitCode) {
	if len(args) > 1 && args[0] == completeWord {
		return complete(app, args[1], args[2:], streams.out)
	}
	c := &call{commandLine: parseLine(app, args), ctx: context.Background(), streams: streams}
	// Go's own exit for a panic is 2, which would blame the caller, and would not say what has been changed.
	defer func() {
		if recovered := recover(); recovered != nil {
			exit = c.deliverPanic(parallel.PanicOf(recovered))
		}
	}()
	err := c.runCommand()
	switch {
	case c.relayedExit != nil:
		return *c.relayedExit
	case err == nil && c.wantsHelp:
		return exitYes
	}
	return c.deliver(c.judge(c.outcome, err))
}

func (c *call) deliverPanic(cause *parallel.Panic) exitCode {
	_, _ = c.streams.err.Write(cause.Stack)
	o := changeOutcome(nil, nil)
	if c.journal != nil {
		c.journal.Abandon()
		o = changeOutcome(c.journal.Changes, nil)
	}
	o.answer = undecided
	return c.deliver(c.judge(o, cause))
}

// runCommand runs the call's command, or shows its help.
func (c *call) runCommand() error {
	switch {
	case c.mistake != nil:
		return c.mistake
	case c.wantsHelp:
		return c.showHelp()
	}
	if err := cmp.Or(c.checkComplete(), c.refusePasted()); err != nil {
		return err
	}
	return c.command.Action(&cli.Context{Context: context.WithValue(c.ctx, callKey{}, c)})
}

// callKey is how an Action finds its call.
type callKey struct{}

// action makes a command's Action. run may return an outcome together with an error:
// what was found or changed before it.
func action(run func(*call) (outcome, error)) cli.ActionFunc {
	return func(ctx *cli.Context) (err error) {
		c := ctx.Context.Value(callKey{}).(*call)
		if err := c.openMachine(); err != nil {
			return err
		}
		if err := c.becomeSystem(); err != nil || c.relayedExit != nil {
			return err
		}
		defer c.showProgress()()
		if slices.Contains(c.command.Flags, cli.Flag(checkFlag)) && !c.dryRun() {
			journal.ClearLocks(c.m)
		}
		c.journal = journal.Open(c.m, c.name(), journalPolicies[c.name()])
		c.outcome, err = run(c)
		return c.closeJournal(err)
	}
}

// journalPolicies are the exceptions. Every other command is recorded step by step, if it changes anything.
var journalPolicies = map[string]journal.Policy{
	"repair": journal.Always, "undo": journal.Never,
	"pki reset": journal.NameOnly, "identity delete": journal.NameOnly, "identity enroll": journal.NameOnly,
	"identity rotate": journal.NameOnly,
}

// closeJournal ends the run, and returns the command's error together with its own.
func (c *call) closeJournal(err error) error {
	c.journal.Restart(c.outcome.restarts)
	closeErr := c.journal.Close()
	if why := c.journal.Unwritable; why != nil && len(c.journal.Changes) > 0 {
		c.outcome.findings.Add(finding.Unrecorded, c.name(), "the changes were made, but history does not list them "+
			"and undo cannot take them back, because the journal could not be written: "+why.Error(), nil)
	} else if closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return err
}

func (c *call) openMachine() (err error) {
	c.m = machine.Running()
	system := machine.OS(c.text(osFlag))
	switch {
	case c.has(rootFlag):
		c.m, err = machine.Mounted(c.text(rootFlag), system)
	case system != "" && system != c.m.OS:
		err = c.usageError("--os %s describes a mounted disk, so it needs --root", system)
	}
	return err
}
