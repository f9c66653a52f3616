package repair

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// drift is how a path differs from what a run left.
type drift struct {
	path      string
	left, now plan.State
}

func (d drift) keepsBytes() bool { return d.left.Exists && d.now.Digest == d.left.Digest }

// habit reports whether a service makes such a change by itself.
type habit func(drift) bool

// isServicesDoing reports whether Salt or Puppet, and no later run, accounts for a change since the run.
func (u *undoer) isServicesDoing(path string, left, now plan.State) bool {
	if u.habits == nil {
		u.habits, u.changedLater = append(saltHabits(u.m), puppetHabits(u.m)...), u.targetsOfLaterRuns()
	}
	return !u.changedLater[u.m.PathKey(u.m.WithoutLinks(path))] &&
		slices.ContainsFunc(u.habits, func(makes habit) bool { return makes(drift{path, left, now}) })
}

func (u *undoer) targetsOfLaterRuns() map[string]bool {
	targets := map[string]bool{}
	names, _ := journal.Names(u.m) // They have just been read, to choose this run.
	for _, name := range names[slices.Index(names, u.record.Name)+1:] {
		if later, err := journal.Read(u.m, name); err == nil && later.Status != journal.Undone {
			for _, step := range later.Steps {
				targets[u.m.PathKey(step.Target.Path)] = true
			}
		}
	}
	return targets
}

// puppetHabits are an agent's. On each run it resets the owners and modes in its ssldir and makes or fetches what is
// missing there, and from time to time it fetches the CRL, the CA's certificate and its own again.
func puppetHabits(m *machine.Machine) (habits []habit) {
	for _, install := range puppetconf.Installs(m, "") {
		c, err := puppetconf.Load(m, install, puppetconf.Agent, nil)
		if err != nil {
			continue // Nothing is then taken for Puppet's doing.
		}
		user, _ := m.User(c.Get("user")) // Without that account, the files are root's.
		for _, setting := range puppetconf.SSLSettings {
			path, mode := m.WithoutLinks(c.Get(setting.Name)), cmp.Or(c.Metadata(setting.Name).Mode, setting.Mode)
			isFetched := slices.Contains([]string{"hostcrl", "localcacert", "hostcert"}, setting.Name)
			habits = append(habits, func(d drift) bool {
				isReset := d.now.Owner != nil && (d.now.Owner.UID == user.UID || d.now.Owner.UID == 0) &&
					strings.TrimLeft(d.now.Mode.String(), "0") == strings.TrimLeft(mode, "0")
				return m.SamePath(path, d.path) &&
					(!d.left.Exists || isFetched && !d.keepsBytes() || d.keepsBytes() && isReset)
			})
		}
	}
	return habits
}
