package commands

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/localsystem"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

var asSystemFlag = &cli.BoolFlag{
	Name: "as-system",
	Usage: "on Windows, from an elevated prompt: run as LocalSystem, whose Credential Manager vault the Puppet " +
		"service reads",
}

// administrator is the person for whom a helper service runs a call.
type administrator struct {
	account machine.Account
	localsystem.Caller
}

// serveAsSystem is the whole life of a helper service.
func serveAsSystem(service string) exitCode {
	err := localsystem.Serve(service, func(job localsystem.Job, caller localsystem.Caller) int {
		return int(run(job.Args, streams{
			answers: caller.In, out: caller.Out, err: caller.Err, colour: job.Terminal.Colour,
			width:        job.Terminal.Width,
			inIsTerminal: job.Terminal.In, outIsTerminal: job.Terminal.Out, errIsTerminal: job.Terminal.Err,
			administrator: &administrator{job.Account, caller},
		}))
	})
	keyShield.await()
	if err != nil {
		return exitUnknown
	}
	return exitYes
}

// becomeSystem deals with --as-system. If a helper service has run the call, c.relayedExit is set.
func (c *call) becomeSystem() error {
	switch asking := c.streams.administrator; {
	case asking != nil && !c.has(asSystemFlag):
		return c.usageError("the helper service runs only a command that was given --as-system")
	case asking != nil:
		c.m = c.m.AsSystemFor(machine.Invoker{Account: asking.account, Credentials: asking.Credentials})
		return nil
	case !c.has(asSystemFlag):
		return nil
	case c.m.IsMounted():
		return c.usageError("--as-system is for the running system, so it cannot be used with --root")
	case !c.m.IsWindows():
		return c.usageError("--as-system is for Windows. On this system, run the command as root")
	}
	account, err := c.m.Caller()
	if err != nil || account.SID == sddl.System {
		return err
	}
	return c.relay(account)
}

func (c *call) relay(account machine.Account) error {
	s := c.streams
	job := localsystem.Job{Args: c.argsForHelper(), Account: account, Terminal: localsystem.Terminal{
		In: s.inIsTerminal, Out: s.outIsTerminal, Err: s.errIsTerminal, Colour: s.colour, Width: s.width,
	}}
	code, err := localsystem.Run(job, localsystem.Caller{
		In: s.answers, Out: s.out, Err: s.err,
		ReadInput: c.readInput, WriteOutput: writeOutput, Credentials: c.m.Vault.List,
		ReadSecret: func(secret localsystem.Secret) (string, error) {
			return c.secret(secret.What, findFlag(c.command, secret.FileFlag), findFlag(c.command, secret.EnvFlag))
		},
	})
	if err == nil {
		c.relayedExit = new(exitCode(code))
	}
	return err
}

// argsForHelper gives the whole path of each file that the helper opens itself, since a service starts in System32.
func (c *call) argsForHelper() []string {
	words := slices.Clone(c.path)
	for _, f := range c.command.Flags {
		for _, value := range c.values[flagName(f)] {
			if value != "-" && (f == identityNetrcFlag || f == identityCertFlag) {
				value = c.m.Abs(value)
			}
			words = append(words, "--"+flagName(f)+"="+value)
		}
	}
	return slices.Concat(words, []string{"--"}, c.args)
}
