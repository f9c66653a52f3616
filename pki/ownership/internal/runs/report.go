package runs

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// Report is one run's report, cut down to what bears on ownership.
type Report struct {
	identity, host, version string
	time                    time.Time
	isNoop, isWhole         bool
	messages                []message
	ids                     []id
}

// id is a name with the number that an event gives for it.
type id struct {
	attribute    command.Attribute
	name, number string
}

func textAt(node *yaml.Node, key string) string { return yamldoc.Text(yamldoc.Get(node, key)) }

func declarationOf(node *yaml.Node) declaration {
	line, _ := strconv.Atoi(textAt(node, "line")) // a generated resource has none
	return declaration{textAt(node, "file"), line}
}

// ParseReport reads a report in YAML or JSON. Its errors are invalid input.
func ParseReport(name string, data []byte) (Report, error) {
	if len(data) > partSize {
		b := reportBuilder{name: name}
		if err := eachPart(text.Decode(data), b.add); err == nil {
			return b.finish()
		} else if errors.Is(err, limit.ErrExceeded) {
			return Report{}, err
		}
	}
	// Only the whole of a report resolves an alias between its parts, or shows on which line it is damaged.
	b := reportBuilder{name: name}
	if err := b.add(data); err != nil {
		return Report{}, err
	}
	return b.finish()
}

// reportBuilder gathers a report from its parts.
type reportBuilder struct {
	Report
	name string
	// head holds the keys of the report, but for its long sections.
	head                      yaml.Node
	logs                      []message
	hasStatuses, hasResources bool
}

func (b *reportBuilder) add(part []byte) error {
	top, err := yamldoc.Parse(b.name, part)
	if top == nil || top.Kind != yaml.MappingNode {
		return err
	}
	for pair := range slices.Chunk(top.Content, 2) {
		if !isLongSection(pair[0].Value) {
			b.head.Kind, b.head.Content = yaml.MappingNode, append(b.head.Content, pair...)
		}
	}
	if statuses := yamldoc.Get(top, statusesSection); statuses != nil && statuses.Kind == yaml.MappingNode {
		b.hasStatuses, b.hasResources = true, b.hasResources || len(statuses.Content) > 0
		for pair := range slices.Chunk(statuses.Content, 2) {
			for _, event := range yamldoc.Items(yamldoc.Get(pair[1], "events")) {
				b.addEvent(pair[0].Value, declarationOf(pair[1]), event)
			}
		}
	}
	for _, entry := range yamldoc.Items(yamldoc.Get(top, logsSection)) {
		if source := textAt(entry, "source"); strings.HasPrefix(source, "/") {
			m, _ := cutSource(source)
			m.text, m.declaration = textAt(entry, "message"), declarationOf(entry)
			b.logs = append(b.logs, m)
		}
	}
	return limit.Changes.Check(b.name, len(b.messages))
}

func (b *reportBuilder) finish() (Report, error) {
	if !b.hasStatuses {
		return Report{}, finding.Invalidf(
			"%s is not a Puppet report, such as last_run_report.yaml: it has no resource_statuses", b.name)
	}
	r, top := b.Report, &b.head
	// Puppet 8 leaves out the resources that did not change, so a quiet run shows them only in its metrics.
	hasResources := b.hasResources || yamldoc.Get(yamldoc.Get(top, "metrics"), "resources") != nil
	r.identity = textAt(top, "host") + textAt(top, "time") + textAt(top, "transaction_uuid")
	r.host, r.version = shortHost(textAt(top, "host")), textAt(top, "configuration_version")
	r.isNoop, r.isWhole = textAt(top, "noop") == "true", hasResources && textAt(top, "transaction_completed") != "false"
	r.time, _ = time.Parse(time.RFC3339Nano, textAt(top, "time")) // without one, the order given holds
	r.messages = append(r.messages, b.logs...)
	return r, nil
}

func (r *Report) addEvent(resource string, at declaration, event *yaml.Node) {
	m := message{
		resource:    resource,
		property:    textAt(event, "property"),
		text:        textAt(event, "message"),
		declaration: at,
	}
	if textAt(event, "status") != "success" {
		return
	}
	r.messages = append(r.messages, m)
	for _, c := range m.changes() {
		if c.Attribute == command.Owner || c.Attribute == command.Group {
			r.ids = append(r.ids,
				id{c.Attribute, c.from, textAt(event, "previous_value")}, id{
					c.Attribute, c.To, textAt(event, "desired_value"),
				})
		}
	}
}

// AddReports takes in reports from the oldest on, and each run once.
func (h *History) AddReports(reports []Report) {
	h.init()
	reports = slices.Clone(reports)
	slices.SortStableFunc(reports, func(a, b Report) int { return a.time.Compare(b.time) })
	for _, r := range reports {
		if h.reports[r.identity] && r.identity != "" {
			continue
		}
		h.reports[r.identity] = true
		l, run := stream{r.host, reportForm}, h.newRun(r.version)
		for _, m := range r.messages {
			for _, c := range m.changes() {
				h.record(l, run, c, m.declaration)
			}
			h.recordRefreshes(run, m)
		}
		for _, id := range r.ids {
			if _, err := strconv.ParseUint(id.number, 10, 32); err == nil && id.name != id.number {
				h.IDs[id.attribute][id.name] = id.number
			}
		}
		if run.isNoop = r.isNoop; r.isWhole {
			h.finish(l, run)
		}
	}
}
