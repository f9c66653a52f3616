package commands

import (
	"fmt"
	"strings"
)

func manCommand() *command {
	return &command{
		name: "man", summary: "Print the man page",
		about:    "The page is made from the same texts as the help. The .deb and .rpm install it.",
		examples: []example{{"Read it", "nodetrust man | man -l -"}},
		run:      func(*call) (outcome, error) { return document(manPage()), nil },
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

func (r *roff) flags(flags []flag) {
	for _, f := range flags {
		r.add(".TP\n.B", f.spelling())
		r.add("", f.explanation())
	}
}

func manPage() string {
	var r roff
	r.add(".TH NODETRUST 1\n.ad l\n.SH NAME\nnodetrust \\- "+strings.ToLower(productSummary[:1])+productSummary[1:], "")
	r.add(".SH SYNOPSIS", productSynopsis)
	r.add(".SH DESCRIPTION", productAbout)
	r.add(".SH OPTIONS", "Every command takes these, before or after its arguments.")
	r.flags(commonFlags)
	r.add(".SH COMMANDS", "")
	for _, g := range groups() {
		for _, c := range g.commands {
			r.add(".SS", c.synopsis())
			r.add("", c.summary+".\n"+c.about)
			r.flags(c.flags)
			for _, e := range c.examples {
				r.add(".PP\n.RS\n.EX", fmt.Sprintf("# %s\n%s", e.purpose, e.line))
				r.add(".EE\n.RE", "")
			}
		}
	}
	return r.String()
}
