package puppetservice

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// headSize is how much of a report is read. Puppet writes the run's log ahead of the
// resources, and asks for the catalog before it logs anything about them.
const headSize = 1 << 20

// tailSize is enough for the few keys that follow the resources.
const tailSize = 4 << 10

// readReport returns the run in last_run_report.yaml.
func readReport(m *machine.Machine, path string) (r run, err error) {
	file, err := m.Open(path)
	if err != nil {
		return r, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(text.NewReader(file), headSize))
	if err != nil {
		return r, err
	}
	tail := head
	if len(head) == headSize {
		if tail, err = m.ReadTail(path, tailSize); err != nil {
			return r, err
		}
	}
	written, _ := m.ModTime(path) // The file has just been read.
	return parseReport(path, head, tail, written)
}

func parseReport(path string, head, tail []byte, written time.Time) (r run, err error) {
	top, err := yamldoc.Parse(path, upToEndOfLog(head))
	if err != nil {
		return r, err
	} else if top == nil || top.Kind != yaml.MappingNode {
		return r, finding.Invalidf("%s is not a Puppet report", path)
	}
	r = run{
		source: path, end: written, node: field(top, "host"), isApplied: hasValue(top, "configuration_version"),
		isFromCache: bytes.Contains(tail, []byte("\ncached_catalog_status: on_failure")),
	}
	for _, entry := range yamldoc.Items(yamldoc.Get(top, "logs")) {
		if asked, isSaid := strings.CutPrefix(field(entry, "message"), "Requesting catalog from "); isSaid {
			r.server, _, _ = strings.Cut(asked, " ")
		}
		if strings.TrimPrefix(field(entry, "level"), ":") != "err" {
			continue
		}
		line, _, _ := strings.Cut(field(entry, "message"), "\n")
		logged, _ := time.Parse(time.RFC3339Nano, cmp.Or(field(entry, "time"), field(top, "time")))
		failure := service.Failure{File: path, Line: line, Time: cmp.Or(logged, written)}
		if source := field(entry, "source"); source == "Puppet" {
			r.errors = append(r.errors, failure)
		} else if source != "Facter" {
			r.resourceErrors = append(r.resourceErrors, failure)
		}
	}
	return r, nil
}

func field(node *yaml.Node, name string) string { return yamldoc.Text(yamldoc.Get(node, name)) }

func hasValue(node *yaml.Node, name string) bool {
	value := yamldoc.Get(node, name)
	return value != nil && value.ShortTag() != "!!null"
}

// readSummary returns the run in last_run_summary.yaml, which is written even where reports are turned off.
// isAgents is false if `puppet apply` wrote it, and so the report too.
func readSummary(m *machine.Machine, path string) (r run, isAgents bool, err error) {
	data, err := m.ReadFile(path, limit.Settings)
	if err != nil {
		return r, true, err
	}
	top, err := yamldoc.Parse(path, data)
	if err != nil {
		return r, true, err
	}
	written, _ := m.ModTime(path) // The file has just been read.
	r = run{source: path, end: written, isApplied: hasValue(yamldoc.Get(top, "version"), "config")}
	return r, field(yamldoc.Get(top, "application"), "run_mode") != "user", nil
}

// afterLog finds the first key of a report that follows its log.
var afterLog = regexp.MustCompile(`(?s)\nlogs:.*?\n([a-z_]+:)`)

// upToEndOfLog cuts the head of a report where what remains is still whole YAML.
func upToEndOfLog(head []byte) []byte {
	if next := afterLog.FindSubmatchIndex(head); next != nil {
		return head[:next[2]]
	}
	if lastEntry := bytes.LastIndex(head, []byte("\n- ")); len(head) == headSize && lastEntry >= 0 {
		return head[:lastEntry]
	}
	return head
}
