package puppet

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
)

// checkFirstStart is for a CA's server that has no certificate yet. It makes one as it starts, and any of the
// directories for that which are missing, under its own account.
func (a *auditor) checkFirstStart(server directory) {
	c := server.config
	// A directory that was lost or moved must come back, and must not be made anew.
	hasLostKeys := a.Findings.Has(finding.PuppetKeyMissing) || a.Findings.Has(finding.PuppetSSLDirMoved)
	if !c.IssuesItsOwnCertificate() || !a.m.HasModes() || hasLostKeys {
		return
	}
	user, _, _ := c.ServiceAccount() // the directory was located with it
	account, err := permission.Lookup(a.m, user)
	if err != nil {
		return // the check of owners reports it
	}
	for setting, mode := range map[string]machine.Mode{"ssldir": sslDirMode, "cadir": keyDirMode} {
		dir := c.Get(setting)
		trail, err := a.m.Trace(dir)
		if !machine.IsAbsent(err) || len(trail.Searched) == 0 || setting == "cadir" && a.m.Within(server.Path, dir) {
			continue
		}
		parent := trail.Searched[len(trail.Searched)-1]
		obstacles, _ := account.At(a.m, parent, permission.Write|permission.Search)
		switch cannot := fmt.Sprintf("Puppet Server does not start, because it cannot make its %s %s", setting, dir); {
		case a.isDanglingLink(dir):
			a.Findings.Add(finding.OwnershipUnwritable, dir, cannot+", which is a link to the missing "+trail.Path,
				finding.Manual("mount the volume that the link leads to, or correct the link"))
		case len(obstacles) > 0:
			a.Findings.Add(finding.OwnershipUnwritable, dir,
				fmt.Sprintf("%s as the account %s: %s", cannot, user, obstacles[0].Reason),
				a.makeDirRemedy(server, dir, mode, account.Owner))
		}
	}
}

// makeDirRemedy hands the server that one directory, and leaves the one above it as it is.
func (a *auditor) makeDirRemedy(server directory, dir string, mode machine.Mode, owner machine.Owner) *finding.Remedy {
	m, service := a.m, server.config.ServiceName()
	restart := a.restart(service)
	return finding.ByRepair(a.inquiry.RepairCommand(m, inquiry.Files),
		keydir.Op(func(how keydir.Mode) (keydir.Repair, error) {
			return keydir.Edit(m, dir, how, func(e *keydir.Editor) error {
				e.AdviseRestart(service, service+" could not make "+dir+". If it has stopped, start it again", restart)
				return e.MakeDir(dir, mode, &owner)
			})
		}))
}
