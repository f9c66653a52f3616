package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
)

const localUnitDir = "/etc/systemd/system"

// unitDirs are where systemd looks for a unit. The first that has a file of a name wins.
var unitDirs = []string{
	"/run/systemd/transient", localUnitDir, "/run/systemd/system",
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

// Unit is a systemd service as its unit file and drop-ins define it.
type Unit struct {
	// Path is the unit file, or the template of an instance. It is empty if the machine has no such service.
	// That of a masked service is the one that the mask hides.
	Path string
	// Enabled means that the service starts at boot. A masked one does not, and nor does
	// one whose package has gone and left the link behind.
	Enabled bool

	settings map[string][]UnitSetting
}

// UnitSetting is one value that a unit gives to a name of its [Service] section.
type UnitSetting struct {
	Value string
	// File is the unit file or drop-in that sets it.
	File string
}

// Setting returns the last value of a setting, such as User.
func (u Unit) Setting(name string) UnitSetting {
	if all := u.settings[name]; len(all) > 0 {
		return all[len(all)-1]
	}
	return UnitSetting{}
}

// Settings returns the values of a setting that is a list, such as Environment, since an empty one last reset it.
func (u Unit) Settings(name string) []UnitSetting { return u.settings[name] }

type unitKey struct{ name string }

// Unit reads the systemd service of that name, which has no ".service" at its end.
func (m *Machine) Unit(name string) (Unit, error) {
	return Cached(m, unitKey{name}, func() (Unit, error) { return m.readUnit(name) })
}

func (m *Machine) readUnit(name string) (Unit, error) {
	unit := Unit{settings: map[string][]UnitSetting{}}
	allLinks, err := m.allUnitLinks()
	if err != nil {
		return unit, err
	}
	links, names := allLinks[name], []string{name}
	if prefix, instance, _ := strings.Cut(name, "@"); instance != "" {
		names = append(names, prefix+"@")
	}
	path, isMasked, err := m.firstUnitFile(inEach(m, unitDirs, names, ".service"))
	if err != nil {
		return unit, err
	}
	if path == "" && len(links) > 0 && m.Exists(links[0]) {
		path = links[0] // the link leads to a unit file outside the usual directories
	}
	files, err := m.unitDropIns(names)
	if err != nil {
		return unit, err
	}
	if path != "" {
		unit.Path, unit.Enabled = path, len(links) > 0 && !isMasked
		files = slices.Insert(files, 0, path)
	}
	return unit, unit.read(m, "[Service]", files)
}

// inEach returns the paths of the first name in each directory, then those of the second, and so on.
func inEach(m *Machine, dirs, names []string, suffix string) []string {
	var paths []string
	for _, name := range names {
		for _, dir := range dirs {
			paths = append(paths, m.Join(dir, name+suffix))
		}
	}
	return paths
}

// firstUnitFile passes over a mask, which is an empty file or a link to /dev/null. A mounted disk may lack that device.
func (m *Machine) firstUnitFile(paths []string) (found string, isMasked bool, err error) {
	for _, path := range paths {
		trail, err := m.Trace(path)
		switch {
		case trail.Path == "/dev/null", err == nil && (trail.Info.Kind != File || trail.Info.Size == 0):
			isMasked = true
		case err == nil:
			return path, isMasked, nil
		case !IsAbsent(err):
			return "", isMasked, err
		}
	}
	return "", isMasked, nil
}

type unitLinksKey struct{}

// allUnitLinks returns, for each service, the links by which it starts at boot.
func (m *Machine) allUnitLinks() (map[string][]string, error) {
	return Cached(m, unitLinksKey{}, func() (map[string][]string, error) {
		links := map[string][]string{}
		for _, kind := range []string{"*.wants", "*.requires"} {
			paths, err := m.Glob(m.Join(localUnitDir, kind, "*.service"))
			if err != nil {
				return nil, err
			}
			for _, path := range paths {
				name := strings.TrimSuffix(m.Base(path), ".service")
				links[name] = append(links[name], path)
			}
		}
		return links, nil
	})
}

// LinkedUnits returns the names of the services that start with prefix and are linked to start at boot, sorted.
func (m *Machine) LinkedUnits(prefix string) ([]string, error) {
	links, err := m.allUnitLinks()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(links)), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || name == prefix
	}), err
}

// unitDropIns returns a service's drop-ins. Those of salt-.service.d and of service.d are salt-minion's too.
func (m *Machine) unitDropIns(names []string) ([]string, error) {
	stem, _, _ := strings.Cut(names[0], "@")
	for end := strings.LastIndexByte(stem, '-'); end > 0; end = strings.LastIndexByte(stem[:end], '-') {
		names = append(slices.Clip(names), stem[:end+1])
	}
	var dirs []string
	for _, dir := range unitDirs {
		dirs = append(dirs, inEach(m, []string{dir}, names, ".service.d")...)
	}
	return m.dropIns(append(dirs, inEach(m, unitDirs, []string{"service"}, ".d")...))
}

// dropIns returns the files of dirs in the order of their names. Of two with one name, the first directory's counts.
func (m *Machine) dropIns(dirs []string) ([]string, error) {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		entries, err := m.ReadDir(dir)
		if err != nil && !IsAbsent(err) {
			return nil, err
		}
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name, ".conf") && !strings.HasPrefix(entry.Name, ".") {
				byName[entry.Name] = m.Join(dir, entry.Name)
			}
		}
	}
	return lists.Map(slices.Sorted(maps.Keys(byName)), func(name string) string { return byName[name] }), nil
}

type defaultEnvironmentKey struct{}

// DefaultEnvironment returns the values of that setting of systemd itself, which holds for every service.
func (m *Machine) DefaultEnvironment() ([]UnitSetting, error) {
	return Cached(m, defaultEnvironmentKey{}, func() ([]UnitSetting, error) {
		dirs := []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"}
		dropIns, err := m.dropIns(inEach(m, dirs, []string{"system.conf"}, ".d"))
		if err != nil {
			return nil, err
		}
		manager := Unit{settings: map[string][]UnitSetting{}}
		err = manager.read(m, "[Manager]", append([]string{"/etc/systemd/system.conf"}, dropIns...))
		return manager.Settings("DefaultEnvironment"), err
	})
}

func (u Unit) read(m *Machine, section string, files []string) error {
	for _, file := range files {
		lines, err := m.ServiceLines(file)
		if err != nil {
			return err
		}
		isInSection := false
		for _, line := range joinContinued(lines) {
			name, value, isSetting := strings.Cut(line, "=")
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			switch {
			case strings.HasPrefix(line, "["):
				isInSection = line == section
			case !isSetting || !isInSection:
			case value == "":
				delete(u.settings, name)
			default:
				u.settings[name] = append(u.settings[name], UnitSetting{Value: value, File: file})
			}
		}
	}
	return nil
}

// joinContinued drops comments, and joins each line that ends in a backslash to the next.
func joinContinued(lines []string) []string {
	var joined []string
	var whole strings.Builder
	for _, line := range append(lines, "") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			whole.WriteString(line[:len(line)-1] + " ")
			continue
		}
		joined = append(joined, whole.String()+line)
		whole.Reset()
	}
	return joined
}
