package miniondata

import (
	"errors"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// File is something in a master's cachedir that is about one minion. The master writes it when it hears from that one.
type File struct {
	Path string
	// Holds says what it is: "grains", "pillar", "mine" or "session key". It is empty for a minion's own directory,
	// which stands behind its files, has no time, and may hold other things too.
	Holds   string
	Written time.Time
}

// banks are the directories that have one file for each minion.
var banks = []struct{ dir, suffix, holds string }{
	{"grains", suffix, "grains"}, {"pillar", suffix, "pillar"}, {"mine", suffix, "mine"}, // from 3008
	{"pillar_cache", "", "pillar"}, {"sessions", "", "session key"},
}

// classicFiles are those in a minion's own directory, before 3008.
var classicFiles = []struct{ name, holds string }{{"data" + suffix, "grains"}, {"mine" + suffix, "mine"}}

// Files returns what the cache has of each minion, in either layout. hasKey tells an id with a colon in it from an id
// and a pillar environment.
func Files(m *machine.Machine, cacheDir string, hasKey func(id string) bool) (map[string][]File, error) {
	files := map[string][]File{}
	err := collect(m, Classic.Dir(m, cacheDir), files, func(dir *machine.Dir, e machine.Entry) (string, []File, error) {
		if e.Kind != machine.Directory {
			return "", nil, nil
		}
		own, err := filesOfClassic(dir, e.Name)
		return e.Name, own, err
	})
	for _, bank := range banks {
		read := func(dir *machine.Dir, e machine.Entry) (string, []File, error) {
			id, isData := strings.CutSuffix(e.Name, bank.suffix)
			if !isData || e.Kind != machine.File {
				return "", nil, nil
			}
			if minion, _, hasColon := strings.Cut(id, ":"); hasColon && bank.dir == string(Pillar) && !hasKey(id) {
				id = minion
			}
			written, err := dir.ModTime(e.Name)
			return id, []File{{dir.PathOf(e.Name), bank.holds, written}}, err
		}
		err = errors.Join(err, collect(m, m.Join(cacheDir, bank.dir), files, read))
	}
	return files, err
}

// collect adds what read makes of each entry of a directory. What is gone by then is no error.
func collect(
	m *machine.Machine, path string, files map[string][]File,
	read func(*machine.Dir, machine.Entry) (id string, own []File, err error),
) error {
	dir, err := m.OpenDir(path)
	if machine.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.Entries()
	ids, found, failures := make([]string, len(entries)), make([][]File, len(entries)), make([]error, len(entries))
	parallel.Each(len(entries), func(i int) { ids[i], found[i], failures[i] = read(dir, entries[i]) })
	for i, id := range ids {
		if failures[i] != nil && !machine.IsAbsent(failures[i]) {
			return failures[i]
		} else if failures[i] == nil && id != "" {
			files[id] = append(files[id], found[i]...)
		}
	}
	return err
}

func filesOfClassic(minions *machine.Dir, id string) (files []File, err error) {
	dir, err := minions.OpenDir(id)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for _, file := range classicFiles {
		info, err := dir.Lstat(file.name)
		if info.Kind == machine.File {
			var written time.Time
			if written, err = dir.ModTime(file.name); err == nil {
				files = append(files, File{dir.PathOf(file.name), file.holds, written})
			}
		}
		if err != nil && !machine.IsAbsent(err) {
			return nil, err
		}
	}
	return append(files, File{Path: dir.Path}), nil
}
