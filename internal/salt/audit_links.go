package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// checkLinkedDirs finds a directory of keys that was moved away, with a link left in its place.
func (a *storeAuditor) checkLinkedDirs() {
	for _, state := range keystore.States {
		if !a.store.RefusesDir(state) {
			continue
		}
		dir := a.store.Dir(state)
		a.Findings.Add(finding.SaltKeyUnreadable, dir,
			fmt.Sprintf("the key directory %s is a symbolic link. Salt %s refuses a path that leads out of %s, so "+
				"minions cannot work with this master", dir, a.masterVersion, a.store.Path),
			finding.Manual("replace the link with the directory itself, or with a bind mount. "+
				"Alternatively, move the whole of "+a.store.Path+", which Salt does allow to be a link"))
	}
}

// hasSalt3008 reports whether that release, or a later one, is known to be installed.
func hasSalt3008(m *machine.Machine) bool {
	version, _ := saltversion.Choose(m, "") // only a version that is given can be invalid
	return version.Source == saltversion.Installed && version.AtLeast(3008, 0)
}

func (a *auditor) isLink(f keydir.File) bool {
	info, err := a.m.Lstat(f.Path)
	return err == nil && info.Kind == machine.Link
}

func (a *auditor) checkLinkedMinionKey(p pair) {
	if hasSalt3008(a.m) && p.private.Exists() && a.isLink(p.private) {
		a.Findings.Add(finding.SaltPairIgnored, p.private.Path,
			fmt.Sprintf("the private key %s is a symbolic link. Salt %s does not follow the link, so the minion "+
				"cannot load its key",
				p.private.Path, a.ownVersion),
			finding.Manual("replace the link with a copy of its target, with the same owner and mode"))
	}
}

// checkIgnoredMasterKey finds a master.pem that a master of 3008 passes over. used is what ownPair has found.
func (a *auditor) checkIgnoredMasterKey(used pair) {
	if !hasSalt3008(a.m) || a.daemon.isNamed {
		return
	}
	d, old := a.daemon, readPair(a.m, a.daemon.Path, pairName(keydir.Master))
	_, isSaltsLink := a.targetBeside(old.private)
	switch isNamedAfterID := used.private.Path != old.private.Path; {
	case isNamedAfterID && old.private.Key != nil && used.private.Key != nil && !used.private.Holds(old.private.Key):
		a.Findings.AddAs(finding.Warning, finding.SaltPairIgnored, old.private.Path,
			fmt.Sprintf("Salt %s uses the key in %s (%s) and ignores a different key in %s (%s). "+
				"Minions that have cached the ignored key refuse this master", a.ownVersion,
				used.private.Path, d.fingerprint(used.private.Key), old.private.Path, d.fingerprint(old.private.Key)),
			finding.NeedsDecision.Remedy(
				readCachedMasterKey(),
				finding.Do(fmt.Sprintf("if they have the ignored key, move %s and %s to a safe place, and restart "+
					"the master",
					used.private.Path, used.public.Path)),
				finding.Do("if they have the key that Salt uses, move master.pem and master.pub out of the directory")))
	case !isNamedAfterID && old.private.Exists() && a.isLink(old.private) && !isSaltsLink:
		a.Findings.Add(finding.SaltPairIgnored, old.private.Path,
			fmt.Sprintf("the private key %s is a symbolic link, which Salt %s does not follow, and there is no "+
				"%s.pem beside it. The master will either fail to start, or generate a new key that every "+
				"minion refuses",
				old.private.Path, a.ownVersion, d.bareID()),
			finding.Manual("before the master next starts, replace master.pem and master.pub "+
				"with copies of their targets, with the same owner and mode"))
	}
}

// targetBeside returns the file that a link leads to, if that is in the key directory, as with Salt's link to ID.pem.
func (a *auditor) targetBeside(link keydir.File) (target string, isBeside bool) {
	target, targetErr := a.m.Resolve(link.Path)
	dir, dirErr := a.m.Resolve(a.daemon.Path)
	return target, a.isLink(link) && targetErr == nil && dirErr == nil && a.m.SamePath(a.m.Dir(target), dir)
}
