package commands

import (
	"strings"

	"github.com/urfave/cli/v2"
)

func manCommand() *cli.Command {
	return &cli.Command{
		Name:  "man",
		Usage: "Print the man page",
		Description: describe(
			"The page is made from the same texts as the help. The .deb and .rpm install it.",
			example{"Read it", "nodetrust man | man -l -"},
		),
		Action: action(func(c *call) (outcome, error) { return documentOutcome(manPage(c.app)), nil }),
	}
}

// roff is a man page in the making.
type roff struct{ strings.Builder }

// add writes requests, which may be empty, and then text that stays text.
func (r *roff) add(requests, text string) {
	if requests != "" {
		r.WriteString(requests + "\n")
	}
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			r.WriteString(".PP\n")
		} else {
			r.WriteString(`\&` + escape.Replace(line) + "\n")
		}
	}
}

func (r *roff) flags(flags []cli.Flag) {
	for _, f := range flags {
		r.add(".TP\n.B", flagSpelling(f))
		r.add("", flagExplanation(f))
	}
}

func manPage(app *cli.App) string {
	var r roff
	r.add(".TH NODETRUST 1\n.ad l\n.SH NAME\nnodetrust \\- "+strings.ToLower(app.Usage[:1])+app.Usage[1:], "")
	r.add(".SH SYNOPSIS", app.UsageText)
	r.add(".SH DESCRIPTION", app.Description)
	r.add(".SH OPTIONS", "Every command takes these, before or after its arguments.")
	r.flags(commonFlags)
	r.add(".SH COMMANDS", "")
	for _, command := range leafCommands(app.Commands) {
		about, examples, _ := strings.Cut(command.Description, examplesHeading)
		r.add(".SS", command.UsageText)
		r.add("", command.Usage+".\n"+about)
		r.flags(command.Flags[:len(command.Flags)-len(commonFlags)])
		for example := range strings.SplitSeq(examples, "\n\n") {
			r.add(".PP\n.RS\n.EX", example)
			r.add(".EE\n.RE", "")
		}
	}
	return r.String()
}
