// Package runs reads Puppet's reports and logs for who changed which owner, group or mode.
// It keeps one tally for each distinct change, so a log of any length is read in little memory.
package runs

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// History is what a number of runs did. Its zero value is empty and ready.
type History struct {
	// IDs holds the numbers that reports give for the names of owners and groups.
	IDs map[command.Attribute]map[string]string

	byKey     map[Key]*Series
	scheduled map[string][]string
	reports   map[string]bool
	// latest is the last whole run, and finished their number, for each host and kind of input.
	latest   map[stream]*Run
	finished map[stream]int
	hosts    map[string]bool
	// runs and records count what has been read, to put it in order.
	runs, records int
}

// Key tells one change from another.
type Key struct {
	// Resource is Type[title].
	Resource string
	// Attribute is empty for the mere fact that an Exec ran.
	Attribute command.Attribute
	// Path is set where an Exec's output names one. A File's events give only its title.
	Path string
	To   string
}

// Series is one change, each time that it was made.
type Series struct {
	Key
	// From is the value that it last replaced, or empty if unknown.
	From string
	File string
	Line int

	history       *History
	tallies       []tally
	versions      []string
	sawCorrective bool
	// position is where it last stood among all changes.
	position int
	// recent holds the last few runs that made it.
	recent []*Run
}

// stream is one host's reports, or its log in one form. A run shows once in a stream, but may show in several.
type stream struct{ host, form string }

const reportForm, logForms = "report", "log"

// anyLogForm returns the stream by which runs are put in order, where all forms of log count as one.
func (l stream) anyLogForm() stream {
	if l.form != reportForm {
		l.form = logForms
	}
	return l
}

type tally struct {
	stream
	count int
	last  *Run
}

// Run is one run of the agent.
type Run struct {
	// Execs ran, and Refreshed were restarted or run by a refresh.
	Execs, Refreshed []string

	number  int
	version string
	isNoop  bool
}

const mostRecentRuns = 8

func (h *History) newRun(version string) *Run {
	h.runs++
	return &Run{number: h.runs, version: version}
}

func (h *History) init() {
	if h.byKey == nil {
		h.byKey, h.scheduled = map[Key]*Series{}, map[string][]string{}
		h.reports, h.hosts = map[string]bool{}, map[string]bool{}
		h.latest, h.finished = map[stream]*Run{}, map[stream]int{}
		h.IDs = map[command.Attribute]map[string]string{command.Owner: {}, command.Group: {}}
	}
}

func (h *History) finish(l stream, run *Run) {
	if !run.isNoop {
		h.latest[l.anyLogForm()] = run
		h.finished[l.anyLogForm()]++
	}
}

func (s *Series) tallyIn(l stream) *tally {
	i := slices.IndexFunc(s.tallies, func(t tally) bool { return t.stream == l })
	if i < 0 {
		i, s.tallies = len(s.tallies), append(s.tallies, tally{stream: l})
	}
	return &s.tallies[i]
}

// hasMade reports whether the run has made this change already, in this stream.
func (h *History) hasMade(l stream, run *Run, key Key) bool {
	s := h.byKey[key]
	return s != nil && s.tallyIn(l).last == run
}

func (h *History) record(l stream, run *Run, c change, at declaration) {
	s := h.byKey[c.Key]
	if s == nil {
		s = &Series{Key: c.Key, history: h}
		h.byKey[c.Key] = s
	}
	// The first run replaces whatever was there; a later one shows what the other party sets.
	if s.From == "" || c.isCorrective || !s.sawCorrective {
		s.From, s.sawCorrective = c.from, c.isCorrective
	}
	if at.file != "" {
		s.File, s.Line = at.file, at.line
	}
	t := s.tallyIn(l)
	if t.last == run {
		return
	}
	h.records++
	t.count, t.last, s.position = t.count+1, run, h.records
	if l.host != "" {
		h.hosts[l.host] = true
	}
	if run.version != "" && len(s.versions) < mostRecentRuns && !slices.Contains(s.versions, run.version) {
		s.versions = append(s.versions, run.version)
	}
	if !slices.Contains(s.recent, run) {
		s.recent = append(s.recent[max(len(s.recent)+1-mostRecentRuns, 0):], run)
		if c.Attribute == "" {
			run.Execs = append(run.Execs, c.Resource)
		}
	}
}

// Times is the number of runs that surely made the change. One run that was handed in
// twice, as a report and as a log, counts once, and so do the runs of different hosts.
func (s *Series) Times() int {
	if s == nil {
		return 0
	}
	times := 0
	if len(s.history.hosts) < 2 {
		times = len(s.versions)
	}
	for _, t := range s.tallies {
		times = max(times, t.count)
	}
	return times
}

// LastRun is the latest run that was read with this change.
func (s *Series) LastRun() *Run { return s.recent[len(s.recent)-1] }

// SharesRun reports whether one run made both changes.
func (s *Series) SharesRun(other *Series) bool {
	return s != nil && other != nil &&
		slices.ContainsFunc(s.recent, func(run *Run) bool { return slices.Contains(other.recent, run) })
}

// IsCurrent reports whether no whole run has gone by without the change since it was last made.
func (s *Series) IsCurrent() bool {
	return s != nil && slices.ContainsFunc(s.tallies, func(t tally) bool {
		latest := s.history.latest[t.anyLogForm()]
		return t.last != nil && (latest == nil || t.last.number >= latest.number)
	})
}

// Series returns every change, in the order in which each was last made.
func (h *History) Series() []*Series {
	return slices.SortedFunc(maps.Values(h.byKey), func(a, b *Series) int { return a.position - b.position })
}

// Find returns a change, or nil if no run made it.
func (h *History) Find(key Key) *Series { return h.byKey[key] }

// Scheduled lists what the logs say that a resource refreshes.
func (h *History) Scheduled(resource string) []string { return h.scheduled[resource] }

// Runs is the least number of whole runs, other than --noop, that the inputs hold.
func (h *History) Runs() int {
	return slices.Max(slices.AppendSeq([]int{0}, maps.Values(h.finished)))
}

func shortHost(host string) string {
	short, _, _ := strings.Cut(strings.ToLower(host), ".")
	return short
}

// NamesCauses reports whether the inputs are detailed enough to say what schedules a refresh.
func (h *History) NamesCauses() bool { return len(h.scheduled) > 0 }
