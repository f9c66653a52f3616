// Package commands is nodetrust's command line: flags in, report out. Each subcommand
// has a file of its own, and the decisions are the libraries'.
package commands

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Main runs nodetrust with the process's arguments and streams, and returns its exit code.
func Main() int { return int(run(os.Args[1:], processStreams())) }

// group is a first word that several subcommands share.
type group struct {
	name, summary string
	commands      []*command
}

// groups lists everything that nodetrust does. The commands of the nameless group take one word.
func groups() []group {
	return []group{
		{"", "", []*command{doctorCommand(), completionCommand(), manCommand(), versionCommand()}},
		{"key", "Fingerprint, compare, tidy and make keys", keyCommands()},
		{"pki", "Locate, audit and repair Salt's and Puppet's keys", pkiCommands()},
		{"identity", "Store, find, check and enrol a Conjur host identity", identityCommands()},
		{"ownership", "Check and fix owners and modes, and name who undoes whom", ownershipCommands()},
		{"access", "Explain Salt's targets and access decisions", accessCommands()},
	}
}

// command describes a subcommand. Help, completion and the man page are made from it.
type command struct {
	// name is the whole name, such as "key compare".
	name    string
	summary string
	// about is a few sentences, wrapped by hand, that say what the exit codes mean.
	about    string
	examples []example
	// args is the usage of the arguments. maxArgs may be manyArgs.
	args             string
	minArgs, maxArgs int
	// flags come on top of commonFlags. A command that writes lists checkFlag.
	flags []flag
	// run may return an outcome together with an error: what was found or changed before it.
	run func(*call) (outcome, error)
	// formats are what --format offers beside text and json.
	formats map[string]format
}

const manyArgs = -1

// example is a command line with a sentence that says what it is for.
type example struct{ purpose, line string }

// run never fails: whatever goes wrong becomes a report.
func run(args []string, streams streams) exitCode {
	if len(args) > 1 && args[0] == completeWord {
		return complete(args[1], args[2:], streams.out)
	}
	line, err := parseLine(args)
	c := &call{commandLine: line, streams: streams}
	if err == nil && line.wantsHelp() {
		if err = showHelp(line, streams.out); err == nil {
			return exitYes
		}
	}
	if err == nil {
		err = c.openMachine()
	}
	var result outcome
	if err == nil {
		result, err = c.runCommand()
	}
	return c.deliver(c.judge(result, err))
}

// runCommand turns a panic into "could not tell". Go's own exit for one is 2, which would blame the caller.
func (c *call) runCommand() (o outcome, err error) {
	defer c.showProgress()()
	defer func() {
		if cause := recover(); cause != nil {
			_, _ = c.streams.err.Write(debug.Stack())
			o, err = outcome{}, fmt.Errorf("a bug in nodetrust stopped it: %v", cause)
		}
	}()
	return c.command.run(c)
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
