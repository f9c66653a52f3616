package access

import (
	"fmt"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// matcher lists the master's minions.
func (ms *master) matcher() (*target.Matcher, error) {
	store, err := keystore.Open(ms.m, ms.config, ms.version)
	if err != nil {
		return nil, err
	}
	if err := ms.checkNoResources(); err != nil {
		return nil, err
	}
	layout := ms.layout()
	if ms.Dialect != behaviourOf(ms.version.Version).Dialect {
		ms.findings.Add(finding.AccessAssumed, "salt_version",
			"neither an installed Salt nor a Salt 3008 cache was found, so targets are matched as in Salt 3006.0. "+
				"Give the master's version with --salt-version", nil)
	}
	keyDir := store.Dir(keydir.Accepted)
	if !ms.m.MayExist(keyDir) {
		ms.findings.Add(finding.AccessAssumed, keyDir,
			"there is no "+keyDir+", so nodetrust assumes that this master has accepted no keys", nil)
	}
	minions, err := store.Minions()
	if err != nil {
		return nil, err
	}
	cache := miniondata.Read(ms.m, miniondata.Disk{
		CacheDir: ms.config.CacheDir, Layout: layout,
		Driver: ms.config.Text("cache", miniondata.LocalDriver), IsOff: !ms.config.Flag("minion_data_cache", true),
	}, minions.Accepted, minions.Listed)
	if ms.config.Flag("enable_ssh_minions", false) {
		ms.findings.Add(finding.AccessAssumed, "enable_ssh_minions",
			"the master also matches the hosts of its salt-ssh roster, which this answer leaves out", nil)
	}
	return &target.Matcher{
		Cache: cache, Nodegroups: target.Nodegroups(ms.config.Settings.Get("nodegroups")),
		Regexes: ms.settings.Regexes, Dialect: ms.Dialect, HasRangeServer: ms.config.Flag("range_server", false),
	}, nil
}

// layout is the version's own, unless only the other one is on the disk. An installed
// version is then still believed, since Salt does not carry its cache over an upgrade.
func (ms *master) layout() miniondata.Layout {
	own, other := miniondata.Classic, miniondata.Split
	if ms.splitsCache {
		own, other = other, own
	}
	if !other.IsUsed(ms.m, ms.config.CacheDir) || own.IsUsed(ms.m, ms.config.CacheDir) {
		return own
	}
	dir := other.Dir(ms.m, ms.config.CacheDir)
	switch ms.version.Source {
	case saltversion.Installed:
		message := fmt.Sprintf("the minion data cache %s is in the %s layout, which Salt %s does not read, so the "+
			"master has no cached data for any minion",
			dir, other, ms.version)
		ms.findings.Add(finding.AccessCacheMissing, dir, message, ms.refreshAllMinions())
		ms.hasOnlyOldCache = true
		return own
	case saltversion.Given:
		ms.findings.Add(finding.AccessAssumed, dir,
			fmt.Sprintf("the minion data cache %s is in the %s layout. It was read as if Salt %s had written it", dir,
				other, ms.version), nil)
	}
	return other
}

// checkNoResources fails if the master also matches resources, whose index nodetrust does not read.
func (ms *master) checkNoResources() error {
	if !ms.splitsCache {
		return nil
	}
	dir := ms.m.Join(ms.config.CacheDir, "resource_grains")
	resources, err := ms.m.ReadDir(dir)
	if err != nil && !machine.IsAbsent(err) {
		return err
	}
	if len(resources) > 0 {
		return fmt.Errorf("this master matches resources as well as minions (see %s), "+
			"and nodetrust does not read its index of those", dir)
	}
	return nil
}
