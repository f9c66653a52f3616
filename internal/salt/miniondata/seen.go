package miniondata

import (
	"iter"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// IDs returns the minions that the cache has in this layout.
func (l Layout) IDs(m *machine.Machine, cacheDir string) (ids []string, err error) {
	entries, err := m.ReadDir(l.Dir(m, cacheDir))
	if machine.IsAbsent(err) {
		return nil, nil
	}
	for _, entry := range entries {
		if id, isData := strings.CutSuffix(entry.Name, suffix); l == Split && isData {
			ids = append(ids, id)
		} else if l == Classic && entry.Kind == machine.Directory {
			ids = append(ids, entry.Name)
		}
	}
	return ids, err
}

// Written returns when a minion last sent its grains, as it does at each start. It is zero if that is not known.
func (l Layout) Written(m *machine.Machine, cacheDir, id string) time.Time {
	path := m.Join(l.Dir(m, cacheDir), id, "data"+suffix)
	if l == Split {
		path = m.Join(l.Dir(m, cacheDir), id+suffix)
	}
	written, _ := m.ModTime(path)
	return written
}

// Returns yields the minion and the time of each result in the job cache, of the jobs that got one after a time.
// What cannot be read shows no minion.
func Returns(m *machine.Machine, cacheDir string, after time.Time) iter.Seq2[string, time.Time] {
	return ReturnsOf(m, cacheDir, after, func(string) bool { return true })
}

// ReturnsOf is Returns for some minions, which is much faster.
func ReturnsOf(
	m *machine.Machine, cacheDir string, after time.Time, isWanted func(id string) bool,
) iter.Seq2[string, time.Time] {
	return func(yield func(string, time.Time) bool) {
		jobs, _ := m.Glob(m.Join(glob.Literal(cacheDir), "jobs", "*", "*"))
		for _, job := range jobs {
			if written, _ := m.ModTime(job); !written.After(after) {
				continue
			}
			entries, _ := m.ReadDir(job)
			for _, entry := range entries {
				if entry.Kind != machine.Directory || !isWanted(entry.Name) {
					continue
				}
				if written, _ := m.ModTime(m.Join(job, entry.Name)); !yield(entry.Name, written) {
					return
				}
			}
		}
	}
}
