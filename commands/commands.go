// Package commands is nodetrust's command line: flags in, report out. Each subcommand
// is a cli.Command in a file of its own, and the decisions are the libraries'.
package commands

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/localsystem"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/parallel"
	"github.com/nodetrust/nodetrust/internal/plan"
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
	return int(run(os.Args[1:], processStreams()))
}

// run never fails: whatever goes wrong becomes a report.
func run(args []string, streams streams) exitCode { return runIn(newApp(), args, streams) }

func runIn(app *cli.App, args []string, streams streams) (exit exitCode) {
	if len(args) > 1 && args[0] == completeWord {
		return complete(app, args[1], args[2:], streams.out)
	}
	c := &call{commandLine: sortWords(app, args), streams: streams}
	c.context = cli.NewContext(app, nil, nil)
	// Go's own exit for a panic is 2, which would blame the caller, and would not say what has been changed.
	defer func() {
		if recovered := recover(); recovered != nil {
			exit = c.deliverPanic(parallel.PanicOf(recovered))
		}
	}()
	err := c.runApp(app)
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
	o := changeOutcome(c.changed, nil)
	o.answer = undecided
	return c.deliver(c.judge(o, cause))
}

// runApp has urfave/cli parse the call, and run its command or show its help.
func (c *call) runApp(app *cli.App) error {
	// urfave/cli also prints the help for a missing flag, where standard output must hold only the report.
	var help bytes.Buffer
	app.Writer = &help
	err := app.RunContext(context.WithValue(context.Background(), callKey{}, c), c.argv())
	if err = cmp.Or(c.mistake, err); err == nil && c.wantsHelp {
		_, err = io.WriteString(c.streams.out, fitHelp(help.String(), c.streams.width))
	}
	return err
}

// callKey is how the hooks and actions of a cli.App find their call.
type callKey struct{}

// callOf returns the call, and from here on reads its flags and arguments from ctx.
func callOf(ctx *cli.Context) *call {
	c := ctx.Context.Value(callKey{}).(*call)
	c.context, c.args = ctx, ctx.Args().Slice()
	return c
}

// action makes a command's Action. run may return an outcome together with an error:
// what was found or changed before it.
func action(run func(*call) (outcome, error)) cli.ActionFunc {
	return func(ctx *cli.Context) (err error) {
		c := callOf(ctx)
		if err := c.openMachine(); err != nil {
			return err
		}
		if err := c.becomeSystem(); err != nil || c.relayedExit != nil {
			return err
		}
		defer c.showProgress()()
		c.m.Changed = func(action, path, detail string) {
			c.changed = append(c.changed, plan.Change{Action: plan.Action(action), Path: path, Detail: detail})
		}
		c.outcome, err = run(c)
		return err
	}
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
