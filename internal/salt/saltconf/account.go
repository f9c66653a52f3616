package saltconf

import (
	"cmp"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

const root = "root"

// followAccount makes User the account that the daemon runs as. If its next start will give it another, and one of
// the two is root, User is the other: root can use that account's files too, so both will work.
func (c *Config) followAccount(m *machine.Machine) error {
	if c.started == nil {
		return nil
	}
	state, next := c.started.state, c.started.state.Next
	wanted := c.started.next.user
	// A syndic has syndic_user in place of that setting.
	if setting := c.Settings.Get("user"); wanted.value == "" && setting.IsTrue() && c.Role != Syndic {
		wanted = given{setting.String(), fmt.Sprint("the user setting at ", setting.Origin)}
	}
	c.User, c.IsUserStarted = cmp.Or(wanted.value, c.User), c.started.next.user.value != "" || !next.IsRoot()
	if !next.IsRoot() {
		if c.User = next.User; wanted.value != "" && wanted.value != next.User {
			c.Broken = true
			c.Findings.Add(finding.SaltConfigInvalid, next.Source,
				fmt.Sprintf("%s is started as %s, but %s names %s. Only root can change to another account, so it "+
					"exits as soon as it starts", c.Service, next.User, wanted.source, wanted.value),
				finding.Manual("name the same account in both places, or remove "+wanted.source))
		}
	}
	if !state.IsRunning || state.Worker.UID == 0 {
		return nil
	}
	// Anyone can start a process of that name, so it counts only if its account already has the keys.
	if keys, _ := m.Stat(c.PKIDir); state.IsUnproven && keys.UID != state.Worker.UID {
		return nil
	}
	running := m.UserName(state.Worker.UID)
	if configured, err := m.User(c.User); err == nil && configured.UID == state.Worker.UID {
		return nil
	}
	if c.User != root && c.Role != Syndic {
		return service.TwoAccounts(c.Service, running, c.User)
	}
	c.User, c.IsUserStarted = running, true
	return nil
}

// IsStartedAsRoot reports whether the daemon is root until it has set up its directories.
func (i Install) IsStartedAsRoot() bool { return i.started == nil || i.started.state.Next.IsRoot() }

// Groups returns those that the daemon has beyond its account's own, by name or number.
func (i Install) Groups() []string {
	if i.started == nil {
		return nil
	}
	return i.started.state.AddedGroups()
}
