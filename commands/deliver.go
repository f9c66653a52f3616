package commands

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// format renders a report, of a failure too, for another program.
type format struct {
	render func(c *call, r report) ([]byte, error)
	// stream stands in for render where the form is too large to be held. It gives nil if there is nothing to write.
	stream func(report) func(io.Writer) error
	// exit, unless nil, gives that program's own exit code.
	exit func(report) exitCode
	// omitsError marks a form with no place for the cause of a failure, which then goes to standard error.
	omitsError bool
}

// formatChoiceFlag is a command's --format, with what it offers beside text and json.
type formatChoiceFlag struct {
	*choiceFlag
	formats map[string]format
}

func newFormatFlag(formats map[string]format) *formatChoiceFlag {
	names := append([]string{"text", "json"}, slices.Sorted(maps.Keys(formats))...)
	f := &cli.StringFlag{Name: "format", Value: "text", Usage: "the `FORM` of the report"}
	return &formatChoiceFlag{oneOf(f, names...), formats}
}

// content is a report in this format.
func (f format) content(c *call, r report) (output machine.Content, err error) {
	output.Secret = r.outcome.secret
	if f.stream != nil {
		output.Stream = f.stream(r)
		return output, nil
	}
	if output.Data, err = f.render(c, r); r.outcome.largeResult != nil {
		output.Stream = withLargeResult(output.Data, r.outcome.largeResult)
	}
	return output, err
}

func (c *call) wantsJSON() bool {
	offered, isOffered := findFlag(c.command, "format").(*formatChoiceFlag)
	return c.has(jsonFlag) || isOffered && c.text(offered) == "json"
}

// machineFormat returns the format that the flags ask for, unless that is text.
func (c *call) machineFormat() (format, bool) {
	if c.wantsJSON() {
		return format{render: func(_ *call, r report) ([]byte, error) { return encodeJSON(r) }}, true
	}
	offered, isOffered := findFlag(c.command, "format").(*formatChoiceFlag)
	if !isOffered {
		return format{}, false
	}
	f, ok := offered.formats[c.text(offered)]
	return f, ok
}

// deliver sends a report where the flags say, and returns the exit code.
func (c *call) deliver(r report) exitCode {
	toFile := c.has(outFlag) && !isStandardOutput(c.text(outFlag))
	f, forMachine := c.machineFormat()
	if !forMachine {
		f.render = func(c *call, r report) ([]byte, error) {
			return c.renderText(r, !toFile && c.streams.outIsTerminal), nil
		}
	}
	output, err := f.content(c, r)
	// A failure that has nothing to say leaves the file as it was.
	if err == nil && toFile && (len(output.Data) > 0 || output.Stream != nil || r.OK) {
		if administrator := c.streams.administrator; administrator != nil {
			err = administrator.WriteOutput(c.text(outFlag), output.Data, output.Secret)
		} else {
			err = writeContent(c.text(outFlag), output)
		}
	}
	if err != nil {
		r.fail(fmt.Errorf("--out: %w", err))
		// The result was meant for a file, and may be a secret.
		r.Result, r.outcome, toFile = noResult{}, outcome{}, false
		output, _ = f.content(c, r) // with no result there is nothing that cannot be rendered
	}
	shown := !toFile && !c.has(quietFlag)
	if shown {
		if err := output.Send(c.streams.out); err != nil {
			r.fail(fmt.Errorf("writing the output: %w", err))
			shown = false
		}
	}
	if !forMachine || (!shown || f.omitsError) && r.Error != nil {
		c.writeToStandardError(r)
	}
	if f.exit != nil {
		return f.exit(r)
	}
	return r.exit
}

func (c *call) renderText(r report, onTerminal bool) []byte {
	p := &printer{
		colour: onTerminal && c.streams.colour, dryRun: c.dryRun(), ok: r.OK, isCutShort: r.isCutShort,
		isThisHost: c.isThisHost,
	}
	if onTerminal {
		p.width = c.streams.width
	}
	switch {
	case !r.outcome.valueOnly:
		r.Result.print(p)
		if !p.tookFindings {
			p.findings(r.Findings)
		}
	case r.outcome.value == "":
	case onTerminal:
		for _, line := range text.Lines([]byte(r.outcome.value)) {
			p.line("%s", line)
		}
	default:
		return []byte(r.outcome.value + "\n")
	}
	return p.Bytes()
}

// isThisHost reports whether a name is that of the running machine. A mounted disk's own host is another one,
// and an address may be that of a tunnel.
func (c *call) isThisHost(name string) bool {
	if c.m == nil || c.m.IsMounted() {
		return false
	}
	full := c.m.FQDN()
	short, _, _ := strings.Cut(full, ".")
	return strings.EqualFold(strings.TrimSuffix(name, "."), full) || strings.EqualFold(name, short)
}

// writeToStandardError writes to standard error what standard output cannot hold. On exit 0 only
// a terminal gets any of it, since PowerShell can take one line there for a failure.
func (c *call) writeToStandardError(r report) {
	p := &printer{isThisHost: c.isThisHost}
	if r.outcome.valueOnly && (!r.OK || c.streams.errIsTerminal && !c.has(quietFlag)) {
		p.findings(r.Findings)
	}
	if r.Error != nil {
		p.line("nodetrust: %s", r.Error.Message)
	}
	_, _ = io.Copy(c.streams.err, p) // there is nowhere left to report a failure
}

// isStandardOutput keeps --out /dev/stdout from replacing the log that the shell appends to.
func isStandardOutput(path string) bool {
	named, namedErr := os.Stat(path)
	stdout, stdoutErr := os.Stdout.Stat()
	return path == "-" || namedErr == nil && stdoutErr == nil && os.SameFile(named, stdout)
}

func writeOutput(path string, output []byte, secret bool) error {
	return writeContent(path, machine.Content{Data: output, Secret: secret})
}

// writeContent replaces a file of the caller's in one step, so that a collector never reads half of it.
func writeContent(path string, output machine.Content) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(output.Send(stream), stream.Close())
	}
	m := machine.Running()
	old, _ := m.ReadFile(path, limit.Key) // The write reports whatever else is wrong with the file.
	if block, _ := pem.Decode(text.Decode(old)); block != nil {
		return finding.Invalidf("%s holds a key or a certificate, which would be lost. Name another file", path)
	}
	output.Mode = output.NewMode() &^ umask()
	return plan.WriteNow(m, path, output)
}
