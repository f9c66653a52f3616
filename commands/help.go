package commands

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

const (
	productSummary  = "Find and repair broken machine identity on Salt, Puppet and Conjur nodes"
	productSynopsis = "nodetrust [GROUP] COMMAND [flags] [arguments]"
	productAbout    = `Start with "nodetrust doctor": it runs every check that fits this machine, changes
nothing, and gives the next command for each fault.

Exit codes: 0 yes, healthy or done; 1 no, a fault or a refusal; 2 a bad call or
input that does not parse; 3 could not tell.`
)

// showHelp prints the help of the product, a group or a command.
func showHelp(line commandLine, out io.Writer) error {
	app := &cli.App{
		Name: "nodetrust", HelpName: "nodetrust", Usage: productSummary, Description: productAbout,
		UsageText: productSynopsis, Writer: out,
		HideHelpCommand: true, HideVersion: true,
	}
	for _, g := range groups() {
		var subcommands []*cli.Command
		for _, c := range g.commands {
			subcommands = append(subcommands, c.help(g))
		}
		if g.name != "" {
			subcommands = []*cli.Command{{
				Name: g.name, Usage: g.summary, UsageText: "nodetrust " + g.name + " COMMAND [flags] [arguments]",
				Subcommands: subcommands, HideHelpCommand: true,
			}}
		}
		app.Commands = append(app.Commands, subcommands...)
	}
	return app.Run(append(append([]string{"nodetrust"}, line.words...), "--help"))
}

func (c *command) help(g group) *cli.Command {
	help := &cli.Command{
		Name: strings.TrimPrefix(c.name, g.name+" "), Usage: c.summary, UsageText: c.synopsis(),
		Description: c.about + "\n\nExamples:", HideHelpCommand: true,
	}
	for _, e := range c.examples {
		help.Description += fmt.Sprintf("\n\n  # %s\n  %s", e.purpose, e.line)
	}
	for _, f := range (commandLine{command: c}).flags() {
		if f.name != helpFlag.name {
			help.Flags = append(help.Flags, flagHelp{&cli.BoolFlag{Name: f.name}, f})
		}
	}
	return help
}

func (c *command) synopsis() string {
	words := []string{"nodetrust", c.name}
	for _, f := range c.flags {
		if f.required {
			words = append(words, f.spelling())
		}
	}
	return strings.TrimSpace(strings.Join(append(words, "[flags]", c.args), " "))
}

// flagHelp shows one of our flags in urfave/cli's help.
type flagHelp struct {
	*cli.BoolFlag
	flag flag
}

func (h flagHelp) String() string { return h.flag.spelling() + "\t" + h.flag.explanation() }

func (f flag) spelling() string {
	s := "--" + f.name
	if f.alias != "" {
		s += ", -" + f.alias
	}
	if f.value == "" {
		return strings.TrimSpace(s + " " + strings.Join(f.choices, "|"))
	}
	return s + " " + f.value
}

func (f flag) explanation() string {
	s := f.usage
	if f.value != "" && len(f.choices) > 0 {
		s += ": " + strings.Join(f.choices, ", ")
	}
	if f.fallback != "" {
		s += " (default: " + f.fallback + ")"
	}
	if f.repeats {
		s += "; may repeat"
	}
	return s
}
