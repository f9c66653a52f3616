package puppetservice

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// headSize is how much of a report is read. Puppet writes the run's log ahead of the
// resources, and asks for the catalog before it logs anything about them.
const headSize = 1 << 20

// lastRun is the errors that Puppet itself logged in its last run, in order.
type lastRun []service.Failure

func readLastRun(m *machine.Machine, path string) (lastRun, error) {
	file, err := m.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(text.NewReader(file), headSize))
	if err != nil {
		return nil, err
	}
	top, err := yamldoc.Parse(path, upToEndOfLog(head))
	if err != nil {
		return nil, err
	} else if top == nil || top.Kind != yaml.MappingNode {
		return nil, finding.Invalidf("%s is not a Puppet report", path)
	}
	field := func(node *yaml.Node, name string) string { return yamldoc.Text(yamldoc.Get(node, name)) }
	written, _ := m.ModTime(path) // The file has just been read.
	var run lastRun
	for _, entry := range yamldoc.Items(yamldoc.Get(top, "logs")) {
		if strings.TrimPrefix(field(entry, "level"), ":") == "err" && field(entry, "source") == "Puppet" {
			line, _, _ := strings.Cut(field(entry, "message"), "\n")
			logged, _ := time.Parse(time.RFC3339Nano, cmp.Or(field(entry, "time"), field(top, "time")))
			run = append(run, service.Failure{File: path, Line: line, Time: cmp.Or(logged, written)})
		}
	}
	return run, nil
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

var (
	// noCatalog is how the error starts with which a run gives up on its server.
	noCatalog = regexp.MustCompile(`^(Could not retrieve catalog from remote server|Failed to apply catalog|` +
		`Could not run Puppet configuration client|Could not select a functional puppet)`)
	// refusal is a connection that failed, or an agent that was turned away.
	refusal = regexp.MustCompile(`certificate verify failed|SSL_(read|write|connect)|` +
		`did not match server certificate|Failed to open TCP connection|timed out connect operation|` +
		`execution expired|Error 403 on SERVER`)
	// noRoute says only that there was a refusal earlier in the log.
	noRoute = regexp.MustCompile(`No more routes to|Could not select a functional puppet`)
	// serverFault means that the agent was let in. It may quote a refusal that the server itself met.
	serverFault = regexp.MustCompile(`Error 5\d\d on SERVER`)
)

// identityFailure returns the error that names why a run got no catalog, unless the server let the agent in.
// The report's status does not tell, since a run that falls back on its cached catalog counts as a success.
func (run lastRun) identityFailure() (service.Failure, bool) {
	end := slices.IndexFunc(run, func(f service.Failure) bool { return noCatalog.MatchString(f.Line) })
	switch {
	case end < 0 || serverFault.MatchString(run[end].Line):
		return service.Failure{}, false
	case !noRoute.MatchString(run[end].Line):
		return run[end], refusal.MatchString(run[end].Line)
	}
	for _, earlier := range slices.Backward(run[:end]) {
		if refusal.MatchString(earlier.Line) {
			return earlier, true
		}
	}
	return run[end], true
}
