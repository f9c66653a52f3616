package commands

import (
	"bufio"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/keys"
)

// terminalOperator puts repair's questions on standard error, and reads the answers from standard input.
type terminalOperator struct {
	answers *bufio.Scanner
	out     io.Writer
	width   int
	// isThisHost is as a printer has it.
	isThisHost func(name string) bool
}

// operator is nil unless a person is there to answer, and no program waits for the output.
func (c *call) operator() repair.Operator {
	s := c.streams
	if !s.inIsTerminal || !s.outIsTerminal || !s.errIsTerminal || c.usedStdin || c.has(jsonFlag) || c.has(quietFlag) {
		return nil
	}
	return terminalOperator{answers: bufio.NewScanner(s.answers), out: s.err, width: s.width, isThisHost: c.isThisHost}
}

// ask shows a finding and a question. The answer is empty at the end of the input.
func (o terminalOperator) ask(shown *printer, question string) string {
	shown.WriteString(strings.TrimSuffix(shown.wrap("", question, ""), "\n") + " ")
	_, _ = io.Copy(o.out, shown) // a question that is not seen gets no answer, which means no
	o.answers.Scan()
	return strings.TrimSpace(o.answers.Text())
}

func (o terminalOperator) Confirms(f finding.Finding) bool {
	shown := printer{width: o.width}
	shown.line("")
	shown.fault(f)
	if f.Remedy.Caveat != "" {
		shown.prose("  note: ", f.Remedy.Caveat)
	}
	answer := strings.ToLower(o.ask(&shown, f.Remedy.Question+" [y/N]"))
	return answer == "y" || answer == "yes"
}

func (o terminalOperator) Fingerprint(f finding.Finding) (inquiry.Fingerprint, bool) {
	shown := printer{width: o.width, isThisHost: o.isThisHost}
	shown.line("")
	shown.finding(f)
	for {
		answer := o.ask(&shown, "Paste the fingerprint that you read on the other machine, or press Enter to skip:")
		if answer == "" {
			return inquiry.Fingerprint{}, false
		}
		pin, err := keys.ParsePin(answer)
		if err == nil {
			return inquiry.Fingerprint{Pin: pin, Text: answer}, true
		}
		shown.line("%v", err)
	}
}
