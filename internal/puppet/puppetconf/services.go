package puppetconf

import (
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// IsCADisabled reports whether Puppet Server is set up to leave signing to another machine.
func (i Install) IsCADisabled(m *machine.Machine) (bool, error) {
	return i.startsService(m, "certificate-authority-disabled-service")
}

// AutosignFile is the list of names, or the script, that decides which requests are signed at once. It is empty if
// the setting says all or none.
func (c *Config) AutosignFile() string {
	if !c.IsSetInFile("autosign") {
		return c.m.Join(c.Get("confdir"), "autosign.conf")
	} else if path := c.Get("autosign"); c.m.IsAbs(path) {
		return path
	}
	return ""
}

// IsCAEnabled reports whether Puppet Server is set up to sign. With no list of services, it is neither.
func (i Install) IsCAEnabled(m *machine.Machine) (bool, error) {
	return i.startsService(m, "certificate-authority-service")
}

func (i Install) startsService(m *machine.Machine, name string) (bool, error) {
	if !i.HasServer {
		return false, nil
	}
	files, err := m.Glob(m.Join(i.ServerDir(), "services.d", "*.cfg"))
	if err != nil {
		return false, err
	}
	if len(files) == 0 { // Puppet Enterprise and old releases list their services in one file
		files = []string{m.Join(i.ServerDir(), "bootstrap.cfg")}
	}
	for _, file := range files {
		lines, err := m.ServiceLines(file)
		if err != nil {
			return false, err
		}
		for _, line := range lines {
			service, _, _ := strings.Cut(strings.ReplaceAll(line, ";", "#"), "#")
			if strings.Contains(service, name) {
				return true, nil
			}
		}
	}
	return false, nil
}
