package salt

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// checkFollowedRotation says which rotations a minion or syndic takes part in.
func (a *auditor) checkFollowedRotation() {
	file := a.daemon.followerRecord(a.m)
	record, err := file.read()
	if err != nil {
		a.Findings.CouldNotCheck(file.path(), err)
	}
	if record.MasterKey != (KeyChange{}) {
		a.Findings.Add(finding.RotationPending, file.path(),
			fmt.Sprintf("the master is changing its key to %s. This %s trusts that key and the old one until the "+
				"master has finished", record.MasterKey.To, a.daemon.Role), nil)
	}
	if record.IsSwitching {
		a.Findings.Add(finding.RotationPending, a.daemon.ID,
			fmt.Sprintf("the master is giving this minion a new key (%s). The minion takes it as soon as the master "+
				"accepts it, and otherwise keeps the old one", record.OwnKey.To), nil)
	}
}

// checkMasterRotation says where the change of a master's key stands, and reports whether its key is a planned one.
func (a *auditor) checkMasterRotation(shown pair) (isPlanned bool) {
	record, stage, err := a.daemon.rotation(a.m)
	if err != nil {
		a.Findings.CouldNotCheck(a.daemon.masterRecord(a.m).path(), err)
		return false
	}
	report := func(severity finding.Severity, message, advice, next string) {
		command := a.pkiCommand("rotate").Flag("role", "master").Flag("stage", next)
		a.Findings.AddAs(severity, finding.RotationPending, a.daemon.Path, message,
			finding.NeedsPerson.Remedy(finding.Do(advice).By(command)))
	}
	switch stage {
	case Prepared:
		report(finding.Info, fmt.Sprintf("this master's next key (%s) is prepared", record.Key.To),
			"once every minion is ready, change to it", "switch")
	case Switching:
		report(finding.Warning, "the switch of this master's key is under way, or was cut short",
			"unless that is still running, complete it", "switch")
		a.Findings = slices.DeleteFunc(a.Findings, func(f finding.Finding) bool {
			return f.ID == finding.SaltPairMismatch && f.Subject == shown.public.Path
		})
	case Switched:
		report(finding.Info, fmt.Sprintf("this master has a new key (%s), and its minions still trust the old one too",
			record.Key.To), "once they all answer, retire the old key", "finish")
	}
	return stage != NoRotation
}

// checkMinionChanges names the minions whose key is being changed. Either key may have been denied on the way.
func (a *storeAuditor) checkMinionChanges() {
	file := a.daemon.minionChanges(a.m)
	changes, err := file.read()
	if err != nil {
		a.Findings.CouldNotCheck(file.path(), err)
	}
	isExcused := map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		if !changes[id].Includes(a.store.Read(keydir.Accepted, id).Key) {
			continue
		}
		isExcused[id] = changes[id].Includes(a.store.Read(keydir.Denied, id).Key)
		a.Findings.Add(finding.RotationPending, id,
			"the change of the key of "+id+" is under way, or was cut short. The minion takes whichever key is "+
				"accepted",
			finding.NeedsPerson.Remedy(finding.Do("unless that is still running, complete it").
				By(rotateMinionCommand(id))))
	}
	a.Findings = slices.DeleteFunc(a.Findings, func(f finding.Finding) bool {
		return (f.ID == finding.SaltDeniedOtherKey || f.ID == finding.SaltDeniedSameKey) && isExcused[f.Subject]
	})
}

func rotateMinionCommand(id string) shell.Call {
	return shell.POSIX.Call("nodetrust", "pki", "rotate").Flag("id", id)
}
