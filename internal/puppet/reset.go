package puppet

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// Reset removes the agent's own key, certificate and request from every ssldir, with their backups.
func Reset(m *machine.Machine, scope keydir.Scope, mode keydir.Mode) (keydir.Repair, error) {
	dirs, survey, err := locate(m, scope)
	if err != nil {
		return keydir.Repair{}, err
	}
	return keydir.Reset(m, survey, nil, mode, func(e *keydir.Editor) error {
		for _, d := range dirs {
			if err := d.reset(e); err != nil {
				return err
			}
		}
		e.KeepStopped("puppet")
		return e.RequireStopped("puppet", dirs[0].config.AgentDaemon().Running, mode)
	})
}

func (d directory) reset(e *keydir.Editor) error {
	m := e.Machine
	if sign, err := d.signOfServer(m); err != nil {
		return err
	} else if sign != "" {
		return finding.Refuse(finding.Refused, d.Path,
			"this machine "+sign+", and the key in "+d.Path+" is also the server's key, which nodetrust never removes",
			finding.Manual("make the image from a machine that is only an agent"))
	}
	names := append(hostNames(m, d.config), d.ID)
	for _, setting := range []string{"hostcert", "hostcsr", "hostpubkey", "hostprivkey"} {
		own := d.config.Get(setting)
		dir := m.Dir(own)
		err := e.Purge(dir, func(name string) bool {
			name = asideSuffix.ReplaceAllString(name, "")
			// Outside the ssldir, a directory may hold the keys of other programs.
			isHosts := m.Within(d.Path, dir) &&
				slices.ContainsFunc(names, func(host string) bool { return strings.EqualFold(name, host+".pem") })
			return (isHosts || name == m.Base(own)) && !m.SamePath(m.Join(dir, name), d.config.Get("localcacert"))
		})
		if err != nil {
			return err
		}
	}
	if d.Active && d.config.IsSetInFile("certname") {
		e.WarnOfFixedName(d.config.Origin("certname"), "certname", d.ID)
	}
	return nil
}

// signOfServer says what shows that the agent shares its key with a server or a CA, or nothing.
func (d directory) signOfServer(m *machine.Machine) (string, error) {
	server, err := puppetconf.Load(m, d.config.Install, puppetconf.Server, nil)
	if err != nil {
		return "", err
	}
	for _, path := range []string{m.Join(d.Path, "ca"), server.Get("cadir")} {
		if path != "" && m.HasEntries(path) {
			return "has a CA in " + path, nil
		}
	}
	if d.config.HasServer {
		return "is a Puppet server", nil
	}
	return "", nil
}
