package salt

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// Reset removes the own pair of the minion and of proxy minions from every directory,
// with its backups and the cached id.
func Reset(m *machine.Machine, scope keydir.Scope, mode keydir.Mode) (keydir.Repair, error) {
	daemons, survey, err := locate(m, scope)
	if err != nil {
		return keydir.Repair{}, err
	}
	if scope.PKIDir == "" {
		proxies, err := proxyDaemons(m, scope.ConfigDir)
		if err != nil {
			survey.CouldNotSearch("salt proxy", err)
		}
		for _, proxy := range proxies {
			proxy.describe(m, keydir.Proxy, &survey.Findings)
			daemons, survey.Dirs = append(daemons, proxy), append(survey.Dirs, proxy.Dir)
		}
	}
	var idFiles []string
	for _, d := range daemons {
		if !d.isNamed && d.Role != keydir.Proxy {
			idFiles = append(idFiles, d.config.IDFile, m.Join(d.config.ConfigDir, "minion_id"))
		}
	}
	slices.Sort(idFiles)
	return keydir.Reset(m, survey, idFiles, mode, func(e *keydir.Editor) error {
		return editor{e, m}.reset(daemons, idFiles, scope.ConfigDir, mode)
	})
}

func (e editor) reset(daemons []daemon, idFiles []string, configDir string, mode keydir.Mode) error {
	syndics, err := saltconf.Active(e.m, saltconf.Syndic, configDir)
	if err != nil && !machine.IsHiveError(err) { // the directory was named, and Windows has no syndic
		return err
	}
	isOwn := func(name string) bool { // The backups of the drop-in are here too, and may hold an id.
		return e.m.SamePath(name, "minion.pem") || e.m.SamePath(name, "minion.pub") || name == dropInName
	}
	for _, d := range daemons {
		if err := d.whyUnconfirmed(); err != nil {
			return err
		}
		if err := e.Purge(d.Path, isOwn); err != nil {
			return err
		}
		if err := e.removeForRotation(d, isFollowersFile); err != nil {
			return err
		}
		if d.Active && d.config.IDSource == saltconf.FromSettings {
			e.WarnOfFixedName(d.config.Settings.Get("id").Origin.String(), "id", d.ID)
		}
	}
	if len(syndics) > 0 && !mode.Force && !e.IsEmpty() {
		return finding.Refuse(finding.Refused, daemons[0].Path,
			"this machine is a syndic, and uses the minion's key pair to authenticate to the master above it",
			finding.Decide("if this machine really is going to be imaged, `nodetrust pki reset --help` says how to "+
				"remove that key pair anyway"))
	}
	for _, d := range daemons {
		if err := e.endUse(d, mode); err != nil {
			return err
		}
	}
	// The id goes last, since the directory's name may depend on it.
	for _, path := range idFiles {
		if err := e.Remove(path, "the cached minion id"); err != nil {
			return err
		}
		if err := e.Purge(e.m.Dir(path), func(name string) bool { return name == e.m.Base(path) }); err != nil {
			return err
		}
	}
	e.KeepStopped(daemons[0].config.Service)
	return nil
}

// endUse makes sure that no daemon uses a directory whose pair goes, and that none will miss that pair.
func (e editor) endUse(d daemon, mode keydir.Mode) error {
	if !d.Active || !d.isConfigured(e.m) {
		return nil
	}
	if err := e.RequireStopped(d.config.Service, d.config.Running, mode); err != nil {
		return err
	}
	// Where the id stays, only this directory tells an image from a minion that has lost its pair.
	if d.config.IDSource != saltconf.FromSettings {
		return nil
	}
	if err := e.Purge(d.jobsDir(e.m), func(string) bool { return true }); err != nil {
		return err
	}
	return e.Remove(d.jobsDir(e.m), "the record of running jobs")
}
