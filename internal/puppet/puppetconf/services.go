package puppetconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// IsCADisabled reports whether Puppet Server is set up to leave signing to another machine.
func (i Install) IsCADisabled(m *machine.Machine) (bool, error) {
	// The compilers of Puppet Enterprise pass each request on to the primary.
	return i.startsService(m, "certificate-authority-disabled-service", "reverse-proxy-ca-service")
}

// IssuesItsOwnCertificate reports whether the server with these settings is meant to run, is its own CA, and has
// yet to make its key and certificate.
func (c *Config) IssuesItsOwnCertificate() bool {
	// Whoever loads the settings reports a failure.
	unit, _ := c.m.Unit(c.ServiceName())
	isDisabled, _ := c.IsCADisabled(c.m)
	return c.HasServer && unit.Enabled && !isDisabled && !c.m.MayExist(c.Get("hostcert"))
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

func (i Install) startsService(m *machine.Machine, names ...string) (bool, error) {
	if !i.HasServer {
		return false, nil
	}
	files, err := m.Glob(m.Join(i.ServerDir(), "services.d", "*.cfg"))
	if err != nil {
		return false, err
	}
	if len(files) == 0 || i.IsEnterprise { // Puppet Enterprise and old releases list their services in one file
		files = append(files, m.Join(i.ServerDir(), "bootstrap.cfg"))
	}
	for _, file := range files {
		lines, err := m.ServiceLines(file)
		if err != nil {
			return false, err
		}
		for _, line := range lines {
			service, _, _ := strings.Cut(strings.ReplaceAll(line, ";", "#"), "#")
			if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(service, name) }) {
				return true, nil
			}
		}
	}
	return false, nil
}
