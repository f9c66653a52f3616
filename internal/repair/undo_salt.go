package repair

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// saltHabits are those of each daemon. A master also files whichever key a minion sends as denied or pending, and
// takes ownership of the keys that it has filed.
func saltHabits(m *machine.Machine) []habit {
	habits := []habit{func(d drift) bool {
		state, isKey := keystore.StateAt(m, d.path)
		return state == keydir.Denied || state == keydir.Pending || isKey && d.keepsBytes() && d.now.Mode == d.left.Mode
	}}
	configs, _ := saltconf.ProxiesOnDisk(m, "") // Nothing is taken for the doing of a daemon that cannot be read.
	for _, role := range []saltconf.Role{saltconf.Minion, saltconf.Master, saltconf.Syndic} {
		active, _ := saltconf.Active(m, role, "")
		configs = append(configs, active...)
	}
	for _, c := range configs {
		habits = append(habits, makesWhatIsMissing(m, c), verifiesEnv(m, c))
	}
	return habits
}

// makesWhatIsMissing is how a daemon comes by its key pair, its master's key and its cached id.
func makesWhatIsMissing(m *machine.Machine, c *saltconf.Config) habit {
	pkiDir, idFile := m.WithoutLinks(c.PKIDir), m.WithoutLinks(c.IDFile)
	return func(d drift) bool {
		return !d.left.Exists && (m.SamePath(m.Dir(d.path), pkiDir) || m.SamePath(d.path, idFile))
	}
}

// verifiesEnv is Salt's verify_env. As a daemon starts, it gives its directories and what is in them to its user and
// that user's own group, and closes its key directory.
func verifiesEnv(m *machine.Machine, c *saltconf.Config) habit {
	user, err := m.User(c.User)
	if err != nil && c.User != "root" {
		return func(drift) bool { return false }
	}
	dirs := []string{
		c.PKIDir, cmp.Or(c.KeyStore, c.PKIDir), c.CacheDir, m.Join(c.ConfigDir, string(c.Role)+".d"),
		c.Path(m, "sock_dir", c.DefaultSocketDir()), c.Path(m, "log_file", c.DefaultLogFile()),
	}
	for i := range dirs {
		dirs[i] = m.WithoutLinks(dirs[i])
	}
	return func(d drift) bool {
		isClosed := slices.Contains(dirs[:2], d.path) && d.now.Mode == 0o700
		return d.keepsBytes() && d.now.Owner != nil && *d.now.Owner == user.Owner &&
			(d.now.Mode == d.left.Mode && (d.left.SystemSetsACL || slices.Equal(d.now.ACL, d.left.ACL)) || isClosed) &&
			slices.ContainsFunc(dirs, func(dir string) bool { return m.Within(dir, d.path) })
	}
}

// adviseEvictedMinions names each minion whose key the run had replaced.
func (u *undoer) adviseEvictedMinions() {
	for _, step := range u.record.Steps {
		isAccepted := func(c plan.Change) bool {
			state, _ := keystore.StateAt(u.m, c.Path)
			return state == keydir.Accepted
		}
		if step.Before.Digest == "" || step.Before.Digest == step.After.Digest {
			continue
		}
		i := slices.IndexFunc(step.Changes, isAccepted)
		if i < 0 {
			continue
		}
		id := u.m.Base(step.Changes[i].Path)
		if !step.After.Exists {
			u.adviseWaitingMinion(step.Changes[i].Path)
			continue
		}
		restart := finding.Run(shell.POSIX.Call("systemctl", "restart", "salt-minion")).On(id)
		u.outcome.Findings.Add(finding.Restart, id,
			"the minion that had the earlier key of "+id+" stops if it was denied in the meantime. If it does not "+
				"answer, restart it", finding.NeedsPerson.Remedy(restart))
	}
}

// adviseWaitingMinion is for a pruned minion that has come back, and whose key the master has filed as pending.
func (u *undoer) adviseWaitingMinion(accepted string) {
	id := u.m.Base(accepted)
	if u.m.Exists(keystore.PathIn(u.m, keydir.Pending, accepted)) {
		u.outcome.Findings.AddAs(finding.Warning, finding.SaltStateConflict, id,
			"the minion id "+id+" has sent a key since it was pruned. From Salt 3008, that pending key keeps it out",
			finding.NeedsPerson.Remedy(finding.Do("see how to settle that").By(u.m.Nodetrust("pki", "audit"))))
	}
}
