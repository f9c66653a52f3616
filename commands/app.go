package commands

import (
	"iter"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// newApp lists everything that nodetrust does. Help, completion and the man page are made from it.
func newApp() *cli.App {
	cli.FlagStringer = flagHelpLine
	app := &cli.App{
		Name:      "nodetrust",
		Usage:     "Find and repair broken machine identity on Salt, Puppet and Conjur nodes",
		UsageText: "nodetrust [GROUP] COMMAND [flags] [arguments]",
		Description: `Start with "nodetrust doctor". It runs every check that fits this machine, changes
nothing, and says what to do about each problem. "nodetrust repair" then fixes the
problems whose fix is certain, and "nodetrust undo" reverses a repair.

Exit 0: yes, healthy or done. 1: no, a problem was found, or a change was refused.
2: the command line is wrong, or its input does not parse. 3: could not tell.`,
		Commands: []*cli.Command{
			doctorCommand(),
			repairCommand(),
			fleetCommand(),
			historyCommand(),
			undoCommand(),
			{Name: "timer", Usage: "Let this machine repair itself from time to time", Subcommands: timerCommands()},
			completionCommand(),
			manCommand(),
			versionCommand(),
			{Name: "key", Usage: "Fingerprint, compare, normalize and generate keys", Subcommands: keyCommands()},
			{Name: "pki", Usage: "Locate, audit and repair Salt's and Puppet's keys", Subcommands: pkiCommands()},
			{
				Name: "identity", Usage: "Store, find, check and enrol a Conjur host identity",
				Subcommands: identityCommands(),
			},
			{
				Name:        "ownership",
				Usage:       "Check and fix owners and modes, and find Puppet resources that undo each other",
				Subcommands: ownershipCommands(),
			},
			{Name: "access", Usage: "Explain Salt's targets and access decisions", Subcommands: accessCommands()},
		},
		Flags:                 commonFlags,
		CustomAppHelpTemplate: appHelpTemplate,
		HideHelpCommand:       true,
	}
	applySharedRules(app.Name, app.Commands)
	return app
}

// applySharedRules gives each command what they all have, so that its own file need not.
func applySharedRules(parent string, commands []*cli.Command) {
	for _, command := range commands {
		fullName := parent + " " + command.Name
		command.Flags = slices.Concat(command.Flags, commonFlags)
		command.HideHelpCommand = true
		if len(command.Subcommands) > 0 {
			command.UsageText = fullName + " COMMAND [flags] [arguments]"
			applySharedRules(fullName, command.Subcommands)
			continue
		}
		command.UsageText = synopsis(fullName, command)
	}
}

// leafCommands yields the commands that do something, each with its whole name, such as "key compare".
func leafCommands(commands []*cli.Command) iter.Seq2[string, *cli.Command] {
	return func(yield func(string, *cli.Command) bool) {
		for _, command := range commands {
			if len(command.Subcommands) == 0 && !yield(command.Name, command) {
				return
			}
			for name, leaf := range leafCommands(command.Subcommands) {
				if !yield(command.Name+" "+name, leaf) {
					return
				}
			}
		}
	}
}

func subcommandNames(command *cli.Command) []string {
	return lists.Map(command.Subcommands, func(subcommand *cli.Command) string { return subcommand.Name })
}
