package runs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// longestLine is where a line is cut in two. Puppet's own are far shorter.
const longestLine = 1 << 20

// ReadLog streams a log: console output with or without colour, syslog, --logdest FILE, or
// JSON lines. Other programs' lines are passed over, but a log with none of Puppet's is an error,
// and so is JSON about a resource that does not parse. What could be read is kept.
func (h *History) ReadLog(name string, in io.Reader) error {
	h.init()
	r := logReader{History: h, open: map[string]*Run{}, lastEnd: map[string]string{}}
	lines := bufio.NewScanner(text.NewReader(in))
	lines.Buffer(make([]byte, 64<<10), 2*longestLine)
	lines.Split(splitLines)
	for lines.Scan() {
		line := lines.Bytes()
		if bytes.HasPrefix(line, []byte("--- !ruby/object:Puppet")) ||
			bytes.Contains(line, []byte(`"catalog_format":`)) {
			return finding.Invalidf("%s is a report or a catalog, not a log", name)
		}
		if mayBePuppets(line) {
			r.line(withoutColour(string(line)))
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	if r.sawBadJSON {
		return fmt.Errorf("%s contains JSON that is damaged, or is not one entry per line, so some changes were not "+
			"read",
			name)
	}
	if !r.sawPuppet {
		return fmt.Errorf("%s contains no line from a Puppet run", name)
	}
	return nil
}

func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
		return i + 1, data[:i], nil
	}
	if len(data) >= longestLine || atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func mayBePuppets(line []byte) bool {
	return bytes.Contains(line, []byte("Stage[")) || bytes.Contains(line, []byte(" catalog ")) ||
		bytes.Contains(line, []byte(startOfRun))
}

// withoutColour drops the escapes that set a colour, also as rsyslog spells them.
func withoutColour(line string) string {
	for _, escape := range []string{"\x1b[", "#033["} {
		parts := strings.Split(line, escape)
		for i := 1; i < len(parts); i++ {
			parts[i] = strings.TrimPrefix(strings.TrimLeft(parts[i], "0123456789;"), "m")
		}
		line = strings.Join(parts, "")
	}
	return strings.TrimSpace(line)
}

type logReader struct {
	*History
	// open is each host's run so far, and lastEnd the line that ended its last one.
	open      map[string]*Run
	lastEnd   map[string]string
	sawPuppet bool
	// sawBadJSON marks an entry about a resource that was cut, spread over lines, or run together with others.
	sawBadJSON bool
}

const startOfRun = "Applying configuration version "

func (r *logReader) line(line string) {
	// The fields of Puppet's JSON, and those of journalctl's.
	var entry struct {
		Source, Message, File string
		Line                  int
		Host                  string `json:"_HOSTNAME"`
	}
	// A --logdest that ends in .json writes one array, with an entry on each line.
	if object := strings.Trim(line, "[],"); strings.HasPrefix(object, "{") &&
		json.Unmarshal([]byte(object), &entry) == nil {
		if line = entry.Message; strings.HasPrefix(entry.Source, "/") {
			m, _ := cutSource(entry.Source)
			m.text, m.declaration = entry.Message, declaration{entry.File, entry.Line}
			r.message(stream{form: "json"}, m)
			return
		}
	} else if strings.Contains(line, `"source":`) && strings.Contains(line, `"/Stage[`) {
		r.sawBadJSON = true
		return
	}
	before, source, isResource := strings.Cut(line, "/Stage[")
	host := shortHost(entry.Host + syslogHost(before))
	if !isResource {
		r.readStartOrEnd(host, line)
		return
	}
	m, rest := cutSource("/Stage[" + source)
	// What follows the source tells the forms apart: ": ", ") " or " (notice): ".
	separator := ": "
	if strings.HasPrefix(rest, ")") {
		separator = ") "
	}
	if _, m.text, isResource = strings.Cut(rest, separator); isResource {
		r.message(stream{host, rest[:1]}, m)
	}
}

// syslogHost returns the word before a tag such as puppet-agent[55]:.
func syslogHost(prefix string) string {
	head, _, _ := strings.Cut(prefix, ": ")
	fields := strings.Fields(head)
	if n := len(fields); n > 2 && strings.HasPrefix(fields[n-1], "puppet") {
		return fields[n-2]
	}
	return ""
}

func (r *logReader) readStartOrEnd(host, line string) {
	if _, version, ok := strings.Cut(line, startOfRun); ok {
		r.sawPuppet, r.open[host] = true, r.newRun(unquote(version))
		return
	}
	for _, end := range []string{"Applied catalog in ", "Finished catalog run in "} {
		// Under systemd one run can be logged twice, and then ends twice.
		if _, took, ok := strings.Cut(line, end); ok && (r.open[host] != nil || took != r.lastEnd[host]) {
			r.finish(stream{host: host}, r.run(host))
			r.sawPuppet, r.open[host], r.lastEnd[host] = true, nil, took
		}
	}
}

func (r *logReader) run(host string) *Run {
	if r.open[host] == nil {
		r.open[host] = r.newRun("")
	}
	return r.open[host]
}

func (r *logReader) message(l stream, m message) {
	r.sawPuppet = true
	for _, c := range m.changes() {
		// A File changes an attribute once in a run, so a repeat opens the next, also in a log that was filtered.
		if c.Attribute != "" && c.Path == "" && r.hasMade(l, r.run(l.host), c.Key) {
			r.open[l.host] = nil
		}
		r.record(l, r.run(l.host), c, m.declaration)
	}
	r.recordRefreshes(r.run(l.host), m)
}
