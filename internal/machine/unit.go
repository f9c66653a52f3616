package machine

import (
	"maps"
	"slices"
	"strings"
)

// unitDirs are where systemd looks for a unit. The first that has a file of a name wins.
var unitDirs = []string{
	"/etc/systemd/system", "/run/systemd/system",
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

// Unit is a systemd service as its unit file and drop-ins define it.
type Unit struct {
	// Path is the unit file. It is empty if the machine has no such service.
	Path string
	// Enabled means that the service starts at boot. A masked one does not, and nor does
	// one whose package has gone and left the link behind.
	Enabled bool

	settings map[string]UnitSetting
}

// UnitSetting is the last value that a unit gives to a name of its [Service] section.
type UnitSetting struct {
	Value string
	// File is the unit file or drop-in that sets it.
	File string
}

// Setting returns a setting of the [Service] section, such as ExecStart or User.
func (u Unit) Setting(name string) UnitSetting { return u.settings[name] }

// Unit reads the systemd service of that name, which has no ".service" at its end.
func (m *Machine) Unit(name string) (Unit, error) {
	name += ".service"
	unit := Unit{settings: map[string]UnitSetting{}}
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		if _, err := m.Lstat(m.Join(dir, name)); err == nil {
			unit.Path = m.Join(dir, name)
		} else if !IsAbsent(err) {
			return unit, err
		}
		paths, err := m.Glob(m.Join(dir, name+".d", "*.conf"))
		if err != nil {
			return unit, err
		}
		for _, path := range paths {
			dropIns[m.Base(path)] = path
		}
	}
	links, err := m.Glob(m.Join(unitDirs[0], "*.wants", name))
	if err != nil {
		return unit, err
	}
	if unit.Path == "" && len(links) > 0 && m.Exists(links[0]) {
		unit.Path = links[0] // the link leads to a unit file outside the usual directories
	}
	var files []string
	if unit.Path != "" {
		info, _ := m.Stat(unit.Path) // a masked unit is a link to /dev/null, which a mounted disk may lack
		unit.Enabled = len(links) > 0 && info.Kind == File
		files = append(files, unit.Path)
	}
	for _, dropIn := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[dropIn])
	}
	for _, file := range files {
		if err := unit.read(m, file); err != nil {
			return unit, err
		}
	}
	return unit, nil
}

func (u Unit) read(m *Machine, file string) error {
	lines, err := m.ServiceLines(file)
	var section, continued string
	for _, line := range lines {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if start, continues := strings.CutSuffix(line, `\`); continues {
			continued += start + " "
			continue
		}
		line, continued = continued+line, ""
		if strings.HasPrefix(line, "[") {
			section = line
		} else if name, value, isSetting := strings.Cut(line, "="); isSetting && section == "[Service]" {
			u.settings[strings.TrimSpace(name)] = UnitSetting{Value: strings.TrimSpace(value), File: file}
		}
	}
	return err
}
