package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// checkPair checks the pair of a minion or master.
func (a *auditor) checkPair(p pair) {
	if privateUnread, publicUnread := a.IsUnread(p.private), a.IsUnread(p.public); privateUnread && publicUnread {
		return
	}
	d, rebuild := a.daemon, a.rebuildRemedy(p)
	a.reportLoadError(p.private, loadError(p.private, keys.Private, possibleVersions(a.ownVersion)...), rebuild)
	a.reportLoadError(p.public, loadErrorInEveryVersion(p.public), rebuild)
	switch {
	case !p.exists():
		a.Findings.Note(finding.KeyNote, d.Path, d.Path+" holds no pair yet; Salt makes one when it starts")
	case !p.private.Exists():
		a.Findings.Error(finding.SaltPairIncomplete, p.private.Path,
			fmt.Sprintf("%s is missing, so Salt will make a new pair and overwrite %s", p.private.Path, p.public.Path),
			rebuild)
	case !p.public.Exists() && d.Role != keydir.Master: // a master rebuilds its own
		a.Findings.Error(finding.SaltPairIncomplete, p.public.Path,
			p.public.Path+" is missing, and a minion does not rebuild it from its private key", rebuild)
	case p.private.Key != nil && p.public.Key != nil && !p.public.Holds(p.private.Key):
		a.Findings.Error(finding.SaltPairMismatch, p.public.Path,
			fmt.Sprintf("%s is the key %s, but the private key beside it is %s; "+
				"the two sides cannot decrypt each other's messages",
				p.public.Path, d.fingerprint(p.public.Key), d.fingerprint(p.private.Key)),
			rebuild)
	}
}

// rebuildRemedy makes a whole pair again, from its private half if that is sound.
func (a *auditor) rebuildRemedy(p pair) *finding.Remedy {
	switch {
	case a.daemon.Role == keydir.Master && p.private.IsPrivate():
		return finding.NeedsPerson.Remedy(finding.Do("remove the public key").By(a.removeCommand(p.public.Path))).
			Then(finding.Do("then restart the master, which rebuilds it").By(a.daemon.config.RestartCommand(a.m)))
	case p.private.IsPrivate() && p.private.Key.Algorithm == keys.RSA:
		return finding.Automatic(a.seedCommand(p)).Doing(a.seedOp(p.private.Key, ""))
	}
	return a.lostKeyRemedy(p)
}

func (a *auditor) seedCommand(p pair) shell.Call {
	return a.pkiCommand("seed").Flag("key-file", a.m.CallerPath(p.private.Path))
}

func (a *auditor) removeCommand(path string) shell.Call {
	return shell.Local().Call("rm").Args(a.m.CallerPath(path))
}

func (a *auditor) reportLoadError(f keydir.File, why error, remedy *finding.Remedy) {
	hasPassphrase := a.daemon.Role == keydir.Master && a.daemon.config.Settings.Get("key_pass").IsTrue()
	if why == nil || errors.Is(why, keys.ErrEncrypted) && hasPassphrase {
		return
	}
	if f.Key != nil && len(f.Key.Defects) > 0 {
		remedy = a.normalizeRemedy(f)
	}
	a.Findings.Error(finding.SaltKeyUnreadable, f.Path, fmt.Sprintf("Salt cannot load %s: %v", f.Path, why), remedy)
}
