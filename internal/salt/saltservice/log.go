package saltservice

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// tailSize is how much of a log is read. It holds over a thousand ordinary lines.
const tailSize = 256 << 10

// logTail is the end of a daemon's log file.
type logTail struct {
	m       *machine.Machine
	config  *saltconf.Config
	path    string
	records []record
}

// record is one message of a log.
type record struct {
	time time.Time
	// lines start with the message, without the time and the fields in brackets. A traceback follows it.
	lines []string
}

// recordStart fits Salt's default log_fmt_logfile, and others that start with the default date.
var recordStart = regexp.MustCompile(`^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[,.]\d+)?)(?:\s*\[[^\]]*\])*\s*`)

// readLog returns no records for a daemon that has no log file, such as one that logs to syslog.
func readLog(m *machine.Machine, config *saltconf.Config) (logTail, error) {
	log := logTail{m: m, config: config, path: logPath(m, config)}
	if _, isUnloaded := config.Unloaded(); isUnloaded || log.path == "" {
		return log, nil // The defaults of settings that do not load say nothing of where the log is.
	}
	data, err := m.ReadTail(log.path, tailSize)
	if machine.IsAbsent(err) || errors.Is(err, machine.ErrNotFile) {
		return log, nil
	} else if err != nil {
		return log, err
	}
	zone, isZoneKnown := m.TimeZone()
	log.records = parseRecords(data, zone)
	if written, err := m.ModTime(log.path); err == nil && !isZoneKnown {
		log.endAt(written)
	}
	return log, nil
}

func logPath(m *machine.Machine, config *saltconf.Config) string {
	settings, name := settingFor(m, config, "log_file")
	if strings.Contains(settings.Text(name, ""), "://") {
		return ""
	}
	path := settings.Path(m, name, "/var/log/salt/"+string(config.Role))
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
				records = append(records, record{time: at, lines: []string{line[len(start[0]):]}})
				continue
			}
		}
		if last := len(records) - 1; last >= 0 {
			records[last].lines = append(records[last].lines, line)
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
