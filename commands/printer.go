package commands

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/mitchellh/go-wordwrap"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// printer builds text output. Whatever goes through its methods is escaped, so
// text from the machine can neither start a line nor drive the terminal.
type printer struct {
	bytes.Buffer
	colour bool
	// width is that of the terminal, at which prose is wrapped. It is 0 for a file or a pipe.
	width int
	// dryRun and ok let a result word itself: "would", or "nothing to do".
	dryRun, ok bool
	// tookFindings is set by a result that has printed the findings in its own way.
	tookFindings bool
	// isCutShort means that the command failed, perhaps halfway through its changes.
	isCutShort bool
	// isThisHost, unless nil, recognises the machine that the operator is at, which a step need not name.
	isThisHost func(name string) bool
	said       advice
}

func (p *printer) line(format string, args ...any) {
	p.WriteString(text.Escape(fmt.Sprintf(format, args...)) + "\n")
}

// prose prints sentences after a lead, such as a label, and keeps their later lines clear of it.
func (p *printer) prose(lead, sentences string) {
	p.WriteString(p.wrap(lead, sentences, strings.Repeat(" ", len(lead))))
}

// wrap breaks only between words, never inside a command in backquotes, and starts each later line with indent.
func (p *printer) wrap(lead, sentences, indent string) string {
	const narrowest = 30
	sentences = text.Escape(sentences)
	if indent != "" {
		sentences = breakBetweenFingerprints(sentences)
	}
	if p.width > 0 {
		room := max(p.width-1-len(indent), narrowest)
		const glue = "\x00" // Escape has left none.
		parts := strings.Split(sentences, "`")
		for i := 1; i < len(parts)-1; i += 2 {
			parts[i] = strings.ReplaceAll(parts[i], " ", glue)
		}
		wrapped := wordwrap.WrapString(strings.Join(parts, "`"), uint(room))
		sentences = strings.ReplaceAll(wrapped, glue, " ")
	}
	return lead + strings.ReplaceAll(sentences, "\n", "\n"+indent) + "\n"
}

// table prints rows in aligned columns.
func (p *printer) table(rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, strings.Join(lists.Map(row, text.Escape), "\t")) // a Builder does not fail
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.line("%s", strings.TrimRight(line, " \n"))
	}
}
