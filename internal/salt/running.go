package salt

import (
	"time"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// isConfigured reports whether the daemon's settings lead to its directory, which a named one's need not.
func (d daemon) isConfigured(m *machine.Machine) bool {
	return !d.isNamed || m.SamePath(d.Path, d.config.PKIDir) && len(d.config.Files) > 0
}

// users returns the settings of each service that reads the daemon's pair. A minion and a syndic share theirs.
func (d daemon) users(m *machine.Machine) []*saltconf.Config {
	if !d.isConfigured(m) {
		return nil
	}
	users := []*saltconf.Config{d.config}
	partner, hasPartner := map[saltconf.Role]saltconf.Role{
		saltconf.Minion: saltconf.Syndic, saltconf.Syndic: saltconf.Minion,
	}[d.config.Role]
	if hasPartner {
		others, _ := saltconf.Active(m, partner, "") // Their own audit reports what cannot be read.
		for _, other := range others {
			if m.SamePath(other.PKIDir, d.Path) {
				users = append(users, other)
			}
		}
	}
	return users
}

// servicesWithOldKey returns the services that may still work with the key that a file held before it last changed,
// since a daemon keeps its private key in memory.
func (d daemon) servicesWithOldKey(m *machine.Machine, private keydir.File) (services []string) {
	for _, user := range d.users(m) {
		if run, err := user.Running(m); err != nil || run.IsRunning && mayHaveChanged(m, private.Path, run.Since) {
			services = append(services, user.Service)
		}
	}
	return services
}

// mayHaveChanged reports whether a file may have been written, replaced or removed after a time.
func mayHaveChanged(m *machine.Machine, path string, after time.Time) bool {
	for !m.MayExist(path) && m.Dir(path) != path {
		path = m.Dir(path)
	}
	resolved, err := m.Resolve(path)
	if err != nil {
		return true
	}
	changed, err := m.ChangeTime(resolved)
	return err != nil || changed.After(after)
}
