package puppetconf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// The sections of Puppet Server's settings that bear on its keys.
const (
	JRubySection     = "jruby-puppet"
	WebserverSection = "webserver"
	CASection        = "certificate-authority"
)

// ServerSettings are Puppet Server's own settings, from all the files of its conf.d.
type ServerSettings struct {
	// Findings name each file that the server cannot load, or that could not be read.
	Findings finding.List

	merged hocon.Value
	// damage is the first fault of a file, and unread the first failure to read one.
	damage, unread error
}

type serverKey struct{ dir string }

// ServerSettings reads the settings of the installation's Puppet Server. Without one there are none.
func (i Install) ServerSettings(m *machine.Machine) ServerSettings {
	if !i.HasServer {
		return ServerSettings{}
	}
	dir := i.serverSettingsDir()
	settings, _ := machine.Cached(m, serverKey{dir}, func() (ServerSettings, error) {
		return i.readServerSettings(m, dir), nil // they hold their own errors
	})
	return settings
}

// Get returns a setting, which is hocon.Absent if the server uses its default. It fails if that cannot be told.
// A setting that one file gives is certain, since the server refuses to take it from two.
func (s ServerSettings) Get(section, name string) (hocon.Value, error) {
	switch value := s.merged.Get(section, name); value.Kind {
	case hocon.FromEnvironment:
		return hocon.Value{}, fmt.Errorf("%s: %s depends on a variable of Puppet Server's environment",
			value.Origin, name)
	case hocon.Absent:
		return value, cmp.Or(s.unread, s.damage)
	default:
		return value, nil
	}
}

func (i Install) readServerSettings(m *machine.Machine, dir string) ServerSettings {
	s := ServerSettings{merged: hocon.Value{Kind: hocon.Object, Fields: map[string]hocon.Value{}}}
	files, err := settingsFiles(m, i.ServerDaemon(), dir)
	s.recordFailure(dir, err)
	for _, file := range files {
		// The server fills in the substitutions of each file before it merges them.
		settings, err := readServerFile(m, file)
		s.recordFailure(file, err)
		s.merge(s.merged, settings)
	}
	return s
}

// isServerFile reports whether a server reads a file that lies among its settings.
func isServerFile(file string) bool {
	return slices.Contains([]string{".conf", ".json", ".ini", ".properties", ".edn", ".yaml", ".yml"}, path.Ext(file))
}

func readServerFile(m *machine.Machine, file string) (hocon.Value, error) {
	isHOCON := slices.Contains([]string{".conf", ".json"}, path.Ext(file))
	if !isServerFile(file) {
		return hocon.Value{}, nil
	}
	data, err := m.ReadFile(file, limit.Settings)
	switch {
	case machine.IsAbsent(err):
		return hocon.Value{}, nil
	case err != nil:
		return hocon.Value{}, err
	case isHOCON:
		return hocon.Parse(file, data, includeFrom(m))
	case bytes.Contains(data, []byte(JRubySection)) || bytes.Contains(data, []byte(CASection)):
		return hocon.Value{}, fmt.Errorf("%s has settings in a format that nodetrust does not read", file)
	}
	return hocon.Value{}, nil
}

func includeFrom(m *machine.Machine) hocon.Include {
	return func(from, name string) (string, []byte, error) {
		if !strings.HasPrefix(name, "/") {
			name = m.Join(m.Dir(from), name)
		}
		// A name with none of these endings stands for all three files at once.
		switch ending := path.Ext(name); {
		case ending == ".conf" || ending == ".json":
		case ending == ".properties" || m.MayExist(name+".json") || m.MayExist(name+".properties"):
			return name, nil, hocon.ErrNotFollowed
		default:
			name += ".conf"
		}
		data, err := m.ReadFile(name, limit.Settings)
		return name, data, err
	}
}

func (s *ServerSettings) recordFailure(file string, err error) {
	if fault, isFault := errors.AsType[*hocon.SyntaxError](err); isFault {
		s.damage = cmp.Or(s.damage, err)
		s.Findings.Add(finding.PuppetConfigInvalid, fault.File, fault.Error()+", so Puppet Server will not start",
			finding.Manual("correct the file"))
	} else if err != nil {
		s.unread = cmp.Or(s.unread, err)
		s.Findings.CouldNotCheck(file, err)
	}
}

// merge adds the settings of another file. Unlike two lines of one file, two files may not both give a setting.
func (s *ServerSettings) merge(into, from hocon.Value) {
	for _, name := range slices.Sorted(maps.Keys(from.Fields)) {
		switch old, added := into.Fields[name], from.Fields[name]; {
		case old.Kind == hocon.Object && added.Kind == hocon.Object:
			s.merge(old, added)
		case old.Kind == hocon.Absent || added.Kind == hocon.FromEnvironment:
			into.Fields[name] = added
		case old.Kind != hocon.FromEnvironment:
			repeated := fmt.Errorf("%s sets %s, and so does %s", added.Origin, name, old.Origin)
			s.damage = cmp.Or(s.damage, repeated)
			s.Findings.Add(finding.PuppetConfigInvalid, added.Origin.File,
				repeated.Error()+", so Puppet Server will not start",
				finding.Manual("keep the setting in only one file"))
			if old.Kind != hocon.Scalar || added.Kind != hocon.Scalar || old.Text != added.Text {
				into.Fields[name] = hocon.Value{Kind: hocon.Absent} // there is no telling which was meant
			}
		}
	}
}

// applyServerSettings returns the directories that Puppet Server's own settings impose on puppet.conf.
func (c *Config) applyServerSettings() (map[string]setting, error) {
	server := c.ServerSettings(c.m)
	c.Findings = append(c.Findings, server.Findings...)
	dirs := map[string]setting{}
	for _, kind := range []string{"conf", "code", "var"} {
		value, err := server.Get(JRubySection, "server-"+kind+"-dir")
		if value.Kind != hocon.Scalar {
			var olderErr error
			value, olderErr = server.Get(JRubySection, "master-"+kind+"-dir")
			err = cmp.Or(err, olderErr)
		}
		switch {
		case value.Kind == hocon.Scalar:
			dirs[kind+"dir"] = setting{value: value.Text, origin: value.Origin.String()}
		case err != nil && errors.Is(err, server.damage):
			c.Broken = true
		case err != nil:
			return nil, err
		}
	}
	if dir, ok := dirs["confdir"]; ok && c.ConfDir == c.layout.confDir {
		c.ConfDir = c.m.Abs(dir.value)
	}
	delete(dirs, "confdir")
	return dirs, nil
}
