package commands

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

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

// showHelp prints the help of the product, a group or a command. It does not go through
// cli.App, whose templates make the linker keep every method: 2 MB of binary.
func showHelp(line commandLine, out io.Writer) error {
	page := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(page, format+"\n", args...) } // Flush reports a failure
	if c := line.command; c != nil {
		say("%s.\n\nUsage: %s\n\n%s\n\nExamples:", c.summary, c.synopsis(), c.about)
		for _, e := range c.examples {
			say("  # %s\n  %s\n", e.purpose, e.line)
		}
		say("Flags:")
		for _, f := range line.flags() {
			say("  %s\t%s", f.spelling(), f.explanation())
		}
		return page.Flush()
	}
	if len(line.words) == 0 {
		say("%s.\n\nUsage: %s\n\n%s\n", productSummary, productSynopsis, productAbout)
	}
	for _, g := range groups() {
		if g.name == line.name() && g.name != "" {
			say("%s.\n\nUsage: nodetrust %s COMMAND [flags] [arguments]\n", g.summary, g.name)
		}
		if g.name == line.name() || len(line.words) == 0 {
			for _, c := range g.commands {
				say("  %s\t%s", c.name, c.summary)
			}
		}
	}
	say("\nAdd --help to a command for its flags and worked examples.")
	return page.Flush()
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

// spelling is the flag's names with what it takes: "--quiet, -q", "--out FILE".
func (f flag) spelling() string {
	return cli.FlagNamePrefixer(cli.FlagNames(f.name, strings.Fields(f.alias)), cmp.Or(f.value, strings.Join(f.choices, "|")))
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
