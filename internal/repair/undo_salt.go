package repair

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// isSaltMastersDoing reports whether a running master makes that change to a key file by itself. It files whichever
// key a minion sends as denied or pending, and takes ownership of its keys when it starts.
func (u *undoer) isSaltMastersDoing(path string, left, now plan.State) bool {
	state, isKey := keystore.StateAt(u.m, path)
	if state == keydir.Denied || state == keydir.Pending {
		return true
	}
	return isKey && now.Digest == left.Digest && now.Mode == left.Mode
}

// adviseEvictedMinions names each minion whose key the run had replaced.
func (u *undoer) adviseEvictedMinions() {
	for _, step := range u.record.Steps {
		isAccepted := func(c plan.Change) bool {
			state, _ := keystore.StateAt(u.m, c.Path)
			return state == keydir.Accepted
		}
		i := slices.IndexFunc(step.Changes, isAccepted)
		if i < 0 || step.Before.Digest == "" || step.Before.Digest == step.After.Digest {
			continue
		}
		id := u.m.Base(step.Changes[i].Path)
		restart := finding.Run(shell.POSIX.Call("systemctl", "restart", "salt-minion")).On(id)
		u.outcome.Findings.Add(finding.Restart, id,
			"the minion that had the earlier key of "+id+" stops if it was denied in the meantime. If it does not "+
				"answer, restart it", finding.NeedsPerson.Remedy(restart))
	}
}
