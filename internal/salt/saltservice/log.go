package saltservice

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// tailSize is how much of a log is read. It holds over a thousand ordinary lines.
const tailSize = 256 << 10

// logTail is the end of a daemon's log.
type logTail struct {
	// source is the path of the file, or names the journal.
	source  string
	records []record
}

// record is one message of a log.
type record struct {
	time time.Time
	// level and logger are empty where the format leaves them out, as the journal does with the logger.
	level, logger string
	// lines start with the message, without the time and the fields in brackets. A traceback follows it.
	lines []string
}

var (
	// recordStart fits Salt's default log_fmt_logfile, and others that start with the default date.
	recordStart = regexp.MustCompile(`^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[,.]\d+)?)((?:\s*\[[^\]]*\])*)\s*`)
	// printedStart fits what a daemon prints.
	printedStart = regexp.MustCompile(`^(?:\[[^\]]*\]\s*)+`)
	levelField   = regexp.MustCompile(`\[(CRITICAL|ERROR|WARNING|INFO|PROFILE|DEBUG|TRACE|GARBAGE) *\]`)
	loggerField  = regexp.MustCompile(`\[([a-z][\w.]*) *(?::\d+ *)?\]`)
)

func newRecord(at time.Time, fields, message string) record {
	field := func(pattern *regexp.Regexp) string {
		if match := pattern.FindStringSubmatch(fields); match != nil {
			return match[1]
		}
		return ""
	}
	return record{time: at, level: field(levelField), logger: field(loggerField), lines: []string{message}}
}

func (r record) isError() bool { return r.level == "ERROR" || r.level == "CRITICAL" }

// errNoLog is in the chain of the error for a daemon that has left no log that would show an error.
var errNoLog = errors.New("there is no log to read")

// readLog reads the daemon's log file, or the journal if no file would show its errors.
func readLog(m *machine.Machine, config *saltconf.Config) (logTail, error) {
	if _, isUnloaded := config.Unloaded(); isUnloaded {
		return readJournal(m, config) // The defaults of settings that do not load say nothing of where the log is.
	}
	path := logPath(m, config)
	if path == "" || !showsErrors(config, "log_level_logfile") || !hasDefaultDates(config) {
		return readJournal(m, config)
	}
	data, err := m.ReadTail(path, tailSize)
	if machine.IsAbsent(err) || errors.Is(err, machine.ErrNotFile) {
		return readJournal(m, config)
	} else if err != nil {
		return logTail{}, err
	}
	zone, isZoneKnown := m.TimeZone()
	log := logTail{source: path, records: parseRecords(data, zone)}
	if written, err := m.ModTime(path); err == nil {
		if !isZoneKnown {
			log.endAt(written)
		}
		log.endBefore(written)
	}
	return log, nil
}

func showsErrors(config *saltconf.Config, setting string) bool {
	level := config.Text(setting, config.Text("log_level", "warning"))
	return !slices.Contains([]string{"quiet", "critical"}, strings.ToLower(level))
}

func hasDefaultDates(config *saltconf.Config) bool {
	const date, dateFormat = "%(asctime)s", "%Y-%m-%d %H:%M:%S"
	return strings.HasPrefix(config.Text("log_fmt_logfile", date), date) &&
		config.Text("log_datefmt_logfile", dateFormat) == dateFormat
}

func readJournal(m *machine.Machine, config *saltconf.Config) (logTail, error) {
	entries, err := service.Journal(m, config.Service)
	if err != nil || len(entries) == 0 || !showsErrors(config, "log_level") {
		return logTail{}, fmt.Errorf("%w, since neither a file nor the journal gets its errors", errNoLog)
	}
	return logTail{source: "The journal", records: parsePrinted(entries)}, nil
}

func logPath(m *machine.Machine, config *saltconf.Config) string {
	settings, name := settingFor(m, config, "log_file")
	if strings.Contains(settings.Text(name, ""), "://") {
		return ""
	}
	path := settings.Path(m, name, config.DefaultLogFile())
	if m.IsDir(path) {
		return m.Join(path, string(config.Role))
	}
	return path
}

// settingFor returns where a daemon finds one of its files: a syndic goes by its master's syndic_ setting.
func settingFor(m *machine.Machine, config *saltconf.Config, name string) (*saltconf.Config, string) {
	if config.Role != saltconf.Syndic {
		return config, name
	}
	name = "syndic_" + name
	masters, _ := saltconf.Active(m, saltconf.Master, "") // A syndic is only found once these have loaded.
	if config.Text(name, "") == "" && len(masters) > 0 {
		return masters[0], name
	}
	return config, name
}

// parseRecords drops what stands before the first record, since a tail may start anywhere.
func parseRecords(data []byte, zone *time.Location) (records []record) {
	for line := range strings.Lines(text.ToLF(string(data))) {
		line = strings.TrimSuffix(line, "\n")
		if start := recordStart.FindStringSubmatch(line); start != nil {
			if at, err := time.ParseInLocation(time.DateTime, start[1], zone); err == nil {
				records = append(records, newRecord(at, start[2], line[len(start[0]):]))
				continue
			}
		}
		if last := len(records) - 1; last >= 0 {
			records[last].lines = append(records[last].lines, line)
		}
	}
	return records
}

// parsePrinted puts together the lines of each message, which the journal keeps one by one.
func parsePrinted(entries []machine.LogEntry) (records []record) {
	for _, entry := range entries {
		fields, last := printedStart.FindString(entry.Message), len(records)-1
		switch {
		case entry.PID == 1:
		case levelField.MatchString(fields) || last < 0 || entry.Time.Sub(records[last].time) > oneAttempt:
			records = append(records, newRecord(entry.Time, fields, entry.Message[len(fields):]))
		default:
			records[last].lines = append(records[last].lines, entry.Message)
		}
	}
	return records
}

// endAt finds the zone of the log's times from when the file was last written.
func (l logTail) endAt(written time.Time) {
	const zoneStep, widestZone = 15 * time.Minute, 14 * time.Hour
	if len(l.records) == 0 {
		return
	}
	offset := written.Sub(l.records[len(l.records)-1].time).Round(zoneStep)
	if offset.Abs() > widestZone {
		return // The file was copied, and its own time says nothing.
	}
	for i := range l.records {
		l.records[i].time = l.records[i].time.Add(offset)
	}
}

// endBefore holds that no line is newer than its file, whatever zone or clock the daemon had.
func (l logTail) endBefore(written time.Time) {
	if len(l.records) == 0 {
		return
	}
	if ahead := l.records[len(l.records)-1].time.Sub(written); ahead > time.Second {
		for i := range l.records {
			l.records[i].time = l.records[i].time.Add(-ahead)
		}
	}
}
