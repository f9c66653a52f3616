package saltversion

import (
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// RegistryKey is where Salt finds the directories that its Windows installer recorded. It asks for no view of
// the registry, so the service's program decides. Without that, only a 32-bit installer writes the 32-bit view.
func RegistryKey(m *machine.Machine) string {
	const key = `SOFTWARE\Salt Project\Salt`
	// A registry that cannot be read fails again when the key is read.
	service, _ := m.WindowsService("salt-minion")
	_, err := m.RegistryValues(key)
	_, err32 := m.RegistryValues(m.KeyFor32Bit(key))
	bits := m.ProgramBits(service.Program)
	if bits == machine.Bits32 || bits == machine.UnknownBits && machine.IsAbsent(err) && !machine.IsAbsent(err32) {
		return m.KeyFor32Bit(key)
	}
	return key
}

// Choose returns the given version, or else the installed one, or else the newest known.
func Choose(m *machine.Machine, given string) (Choice, error) {
	if given != "" {
		version, err := Parse(given)
		return Choice{version, Given}, err
	}
	version, _ := machine.Cached(m, installedKey{}, func() (Version, error) { return installed(m), nil })
	if version != (Version{}) {
		return Choice{version, Installed}, nil
	}
	return Choice{Newest, Assumed}, nil
}

// packageDirs returns the directories that may hold Salt's Python package, likeliest first.
func packageDirs(m *machine.Machine) []string {
	if !m.IsWindows() {
		return []string{
			"/opt/saltstack/salt/lib/python3*/site-packages",
			"/usr/lib/venv-salt-minion/lib*/python3*/site-packages",
			"/usr/lib/python3/dist-packages",
			"/usr/lib*/python[23]*/*-packages",
			"/usr/local/lib*/python3*/*-packages",
			"/opt/salt/lib/python3*/site-packages",
		}
	}
	installs := []string{
		`%ProgramFiles%\Salt Project\Salt`, `%SystemDrive%\Program Files (x86)\Salt Project\Salt`, `%SystemDrive%\salt`,
	}
	if dir, _, _ := m.RegistryText(RegistryKey(m), "install_dir"); dir != "" {
		installs = append([]string{dir}, installs...)
	}
	var dirs []string
	for _, install := range installs {
		dirs = append(dirs, m.Join(m.Expand(install), `Lib\site-packages`),
			m.Join(m.Expand(install), `bin\Lib\site-packages`))
	}
	return dirs
}

// PackageFiles returns the paths that fit pattern beside the installed Python package.
// What cannot be listed is left out: the result is evidence, and callers say when they had none.
func PackageFiles(m *machine.Machine, pattern string) []string {
	for _, dir := range packageDirs(m) {
		if paths, _ := m.Glob(m.Join(dir, pattern)); len(paths) > 0 {
			return paths
		}
	}
	return nil
}

type (
	installedKey struct{}
	dpkgKey      struct{}
)

// installed is zero if no version can be seen.
func installed(m *machine.Machine) Version {
	var spellings []string
	for _, path := range PackageFiles(m, "salt-[0-9]*-info") {
		name := strings.TrimPrefix(m.Base(path), "salt-")
		spellings = append(spellings, strings.TrimSuffix(strings.TrimSuffix(name, ".dist-info"), ".egg-info"))
	}
	if len(spellings) == 0 {
		for _, path := range PackageFiles(m, "salt/_version.txt") {
			data, _ := m.ReadFile(path, limit.Settings)
			spellings = append(spellings, strings.TrimSpace(string(data)))
		}
	}
	if len(spellings) == 0 {
		spellings = append(spellings, DebianPackage(m))
	}
	var newest Version
	for _, spelling := range spellings {
		// An upgrade can leave the older release's metadata behind.
		if version, err := Parse(spelling); err == nil && version.Compare(newest) > 0 {
			newest = version
		}
	}
	return newest
}

// DebianPackage returns the version that dpkg records for Salt, or "".
func DebianPackage(m *machine.Machine) string {
	version, _ := machine.Cached(m, dpkgKey{}, func() (string, error) {
		data, err := m.ReadFile("/var/lib/dpkg/status", limit.Cache)
		return versionInDpkgStatus(data), err
	})
	return version
}

func versionInDpkgStatus(data []byte) string {
	status := "\n" + string(data)
	for _, name := range []string{"salt-common", "salt-minion", "salt-master"} {
		_, rest, _ := strings.Cut(status, "\nPackage: "+name+"\n")
		stanza, _, _ := strings.Cut(rest, "\n\n")
		if strings.Contains(stanza, " config-files") || strings.Contains(stanza, " not-installed") {
			continue
		}
		for _, line := range text.Lines([]byte(stanza)) {
			if version, ok := strings.CutPrefix(line, "Version: "); ok {
				return version[strings.Index(version, ":")+1:] // without the epoch
			}
		}
	}
	return ""
}
