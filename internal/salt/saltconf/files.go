package saltconf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// mainFile is the file that the daemon reads first.
func (i Install) mainFile(m *machine.Machine) string {
	swapped := i.getenv(m, i.mainFileVariable())
	if i.started != nil {
		swapped = i.started.now.mainFile
	}
	if swapped != "" && m.SamePath(i.ConfigDir, i.builtinConfigDir) && m.Exists(swapped) {
		return m.Abs(swapped)
	}
	return m.Join(i.ConfigDir, i.Role.base())
}

// loader reads a daemon's settings files into its Config.
type loader struct {
	m      *machine.Machine
	config *Config
	// including is the chain of files being read, to notice a loop.
	including []string
	reads     int
	// bytes and values add up the files that were read.
	bytes  int64
	values int
}

// maxReads bounds includes that fan out without looping.
const maxReads = 10_000

func (l *loader) load() (python.Value, error) {
	main := l.config.mainFile(l.m)
	settings, err := l.read(main)
	if err != nil {
		return settings, err
	}
	dropIns, changed := settings.Lookup(python.NewStr("default_include"))
	if !changed {
		dropIns = python.NewStr(l.config.Role.base() + ".d/*.conf")
	}
	for _, patterns := range []python.Value{dropIns, l.config.proxyDropIns(), settings.Get("include")} {
		// Even when a variable swaps the main file, these hang from the directory.
		included, err := l.include(patterns, l.config.ConfigDir)
		if err != nil {
			return settings, err
		}
		settings = merge(replace, settings, included)
	}
	return settings, nil
}

func (l *loader) include(patterns python.Value, dir string) (python.Value, error) {
	all := []python.Value{{}}
	for _, pattern := range patterns.Members() {
		if !pattern.IsTrue() {
			continue
		}
		paths, err := l.m.Glob(l.m.From(dir, l.expandHome(pattern.String())))
		if err != nil {
			return python.Value{}, err
		}
		if l.reads += len(paths); l.reads > maxReads {
			return python.Value{}, finding.Invalidf("the number of included files is %w of %d at %s",
				limit.ErrExceeded, maxReads, paths[len(paths)-(l.reads-maxReads)])
		}
		for _, path := range paths {
			settings, err := l.readWithIncludes(path)
			if err != nil {
				return python.Value{}, err
			}
			all = append(all, settings)
		}
	}
	return merge(combine, all...), nil
}

func (l *loader) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := l.m.Home()
		if started := l.config.started; started != nil && started.state.Source != "" {
			home, err = started.state.Home(l.m)
		}
		if err == nil {
			return l.m.Join(home, rest)
		}
	}
	return path
}

func (l *loader) readWithIncludes(path string) (python.Value, error) {
	resolved, _ := l.m.Resolve(path) // read reports what is wrong with it
	if slices.Contains(l.including, resolved) {
		l.reject(path, "the includes form a loop through "+path+", so Salt cannot start",
			"remove one of the includes that form the loop")
		return python.Value{}, nil
	}
	if len(l.including) >= limit.Nesting {
		return python.Value{}, limit.TooDeep("the includes of " + path)
	}
	l.including = append(l.including, resolved)
	defer func() { l.including = l.including[:len(l.including)-1] }()
	settings, err := l.read(path)
	if err != nil {
		return settings, err
	}
	nested, err := l.include(settings.Get("include"), l.m.Dir(path))
	return merge(replace, settings, nested), err
}

// parsedFile is one settings file, which several daemons and layouts may share.
type parsedFile struct {
	encoding text.Encoding
	settings python.Value
	damage   error
	bytes    int64
	values   int
	// isUndecodable means a byte that is not UTF-8. Python fails on that before Salt can skip the file.
	isUndecodable bool
}

type fileKey struct{ path string }

func parseFile(m *machine.Machine, path string) (parsedFile, error) {
	return machine.Cached(m, fileKey{path}, func() (parsedFile, error) {
		data, err := m.ReadFile(path, limit.Settings)
		if err != nil {
			return parsedFile{}, err
		}
		file := parsedFile{encoding: text.EncodingOf(data), isUndecodable: !utf8.Valid(text.Decode(data))}
		file.settings, file.damage = python.LoadYAML(path, data)
		file.bytes, file.values = int64(len(data)), file.settings.Count()
		return file, nil
	})
}

// read returns a file's settings. A file that Salt cannot load gives a finding and none.
func (l *loader) read(path string) (python.Value, error) {
	file, err := parseFile(l.m, path)
	if machine.IsAbsent(err) {
		return python.Value{}, nil
	} else if err != nil {
		return python.Value{}, err
	}
	l.config.Files = append(l.config.Files, path)
	if file.encoding.IsUTF16() {
		l.reject(path, fmt.Sprintf("the configuration file %s is saved as %s. Salt cannot decode that, so it "+
			"cannot start", path, file.encoding),
			"save the file as UTF-8")
	}
	settings, err := file.settings, file.damage
	if errors.Is(err, limit.ErrExceeded) {
		return python.Value{}, err
	}
	l.bytes, l.values = l.bytes+file.bytes, l.values+file.values
	together := path + ", with the files before it,"
	if err := cmp.Or(limit.AllSettings.Check(together, l.bytes), limit.Values.Check(together, l.values)); err != nil {
		return python.Value{}, err
	}
	if err == nil && settings.IsTrue() && settings.Kind != python.Dict {
		err = fmt.Errorf("%s is not a YAML mapping of settings", path)
	}
	if err == nil {
		l.config.FileSettings = append(l.config.FileSettings, settings)
		return settings, nil
	}
	const fix = "correct the file"
	switch isMain := len(l.including) == 0; {
	case file.isUndecodable:
		l.reject(path, fmt.Sprintf("%v. As a result, %s will not start", err, l.config.Service),
			"save the file as UTF-8")
	case strings.HasSuffix(path, "_schedule.conf"):
		l.config.Findings.AddAs(finding.Warning, finding.SaltConfigInvalid, path,
			err.Error()+". Salt will set this file aside",
			finding.Manual(fix))
	case isMain || l.config.Role != Master:
		l.reject(path, fmt.Sprintf("%v. As a result, %s will not start", err, l.config.Service), fix)
	default:
		l.config.Findings.Add(finding.SaltConfigInvalid, path, err.Error()+". The master skips this file",
			finding.Manual(fix))
	}
	return python.Value{}, nil
}

func (l *loader) reject(path, message, fix string) {
	l.config.Broken = true
	l.config.Findings.Add(finding.SaltConfigInvalid, path, message, finding.Manual(fix))
}

// Unloaded returns the first file that Salt cannot load, whether it then stops or skips the file.
// That file may set anything, so the defaults in the Config say nothing of what was meant.
func (c *Config) Unloaded() (path string, found bool) {
	for _, f := range c.Findings.With(finding.SaltConfigInvalid) {
		if f.Severity == finding.Error {
			return f.Subject, true
		}
	}
	return "", false
}
