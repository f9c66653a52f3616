package commands

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/text"
)

// printer builds text output. Whatever goes through its methods is escaped, so
// text from the machine can neither start a line nor drive the terminal.
type printer struct {
	bytes.Buffer
	colour bool
	// dryRun and ok let a result word itself: "would", or "nothing to do".
	dryRun, ok bool
	// tookFindings is set by a result that has printed the findings in its own way.
	tookFindings bool
}

func (p *printer) line(format string, args ...any) {
	p.WriteString(text.Escape(fmt.Sprintf(format, args...)) + "\n")
}

// table prints rows in aligned columns.
func (p *printer) table(rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(text.Escape(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s  ", widths[i], text.Escape(cell))
		}
		p.line("%s", strings.TrimRight(line.String(), " "))
	}
}

func (p *printer) changes(changes []plan.Change) {
	prefix := ""
	if p.dryRun {
		prefix = "would "
	}
	counts, hidden := map[plan.Action]int{}, 0
	for _, change := range changes {
		if counts[change.Action]++; counts[change.Action] > mostOfOneKind {
			hidden++
			continue
		}
		detail := ""
		if change.Detail != "" {
			detail = " (" + change.Detail + ")"
		}
		p.line("%s%s %s%s", prefix, strings.ReplaceAll(string(change.Action), "-", " "), change.Path, detail)
	}
	if hidden > 0 {
		p.line("and %s of the same kinds; --json lists them all", text.Count(hidden, "more change"))
	}
	if len(changes) == 0 && p.ok {
		p.line("nothing to do")
	}
}

// mostOfOneKind bounds the findings of one id, and the changes of one action, in text. JSON has them all.
const mostOfOneKind = 20

// findings prints a sorted list, less the symptoms of the causes in it.
func (p *printer) findings(list finding.List) {
	list = list.Causes()
	for len(list) > 0 {
		n := sameKind(list)
		for _, f := range list[:min(n, mostOfOneKind)] {
			p.finding(f)
		}
		if n > mostOfOneKind {
			p.line("... and %d more of %s; --json lists them all", n-mostOfOneKind, list[0].ID)
		}
		list = list[n:]
	}
}

// sameKind counts the findings at the start of a list that share an id and a severity.
func sameKind(list finding.List) int {
	n := 1
	for n < len(list) && list[n].ID == list[0].ID && list[n].Severity == list[0].Severity {
		n++
	}
	return n
}

func (p *printer) finding(f finding.Finding) {
	p.WriteString(p.paint(f.Severity, string(f.Severity)))
	if f.Subject == "" || strings.HasPrefix(f.Message, f.Subject+" ") || strings.HasPrefix(f.Message, f.Subject+":") {
		p.line(" %s: %s", f.ID, f.Message)
	} else {
		p.line(" %s: %s: %s", f.ID, f.Subject, f.Message)
	}
	if f.Remedy != nil {
		p.remedy(f.Remedy)
	}
}

// remedy prints each step on a line of its own, so that a command ends where its line does.
func (p *printer) remedy(remedy *finding.Remedy) {
	if remedy.Caveat != "" {
		p.line("  note: %s", remedy.Caveat)
	}
	label := "fix:"
	for _, line := range remedy.Lines() {
		p.line("  %4s %s", label, line)
		label = ""
	}
}

var colours = map[finding.Severity]string{finding.Error: "1;31", finding.Warning: "1;33", finding.Info: "36"}

func (p *printer) paint(severity finding.Severity, s string) string {
	if !p.colour {
		return s
	}
	return "\x1b[" + colours[severity] + "m" + s + "\x1b[0m"
}
