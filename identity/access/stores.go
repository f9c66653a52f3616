package access

import (
	"fmt"

	"github.com/nodetrust/nodetrust/identity/access/internal/fleet"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
	"github.com/nodetrust/nodetrust/internal/saltversion"
)

// matcher lists the master's minions.
func (ms *master) matcher() (*target.Matcher, error) {
	if err := ms.checkStores(); err != nil {
		return nil, err
	}
	layout := ms.layout()
	if ms.Dialect != behaviourOf(ms.version.Version).Dialect {
		ms.findings.Note(finding.AccessAssumed, "salt_version", "neither Salt nor a cache of 3008 was found, so targets are matched "+
			"as Salt 3006.0 matches them; --salt-version gives the master's version")
	}
	keyDir := ms.m.Join(ms.config.KeyStore, "minions")
	if !ms.m.MayExist(keyDir) {
		ms.findings.Note(finding.AccessAssumed, keyDir, "there is no "+keyDir+", so this master is taken to have accepted no key")
	}
	minions, err := fleet.Read(ms.m, fleet.Disk{
		KeyDir: keyDir, CacheDir: ms.config.CacheDir, Layout: layout,
		Driver: ms.config.Text("cache", fleet.LocalDriver), CacheOff: !ms.config.Flag("minion_data_cache", true),
		KeyCache: ms.config.Flag("key_cache", false), Listing: ms.listing(layout),
	})
	if ms.config.Flag("enable_ssh_minions", false) {
		ms.findings.Note(finding.AccessAssumed, "enable_ssh_minions",
			"the master also matches the hosts of its salt-ssh roster, which are left out here")
	}
	return &target.Matcher{
		Fleet: minions, Nodegroups: target.Nodegroups(ms.config.Settings.Get("nodegroups")),
		Regexes: ms.settings.Regexes, Dialect: ms.Dialect, HasRangeServer: ms.config.Flag("range_server", false),
	}, err
}

// layout is the version's own, unless only the other one is on the disk. An installed
// version is then still believed, since Salt does not carry its cache over an upgrade.
func (ms *master) layout() fleet.Layout {
	own, other := fleet.Classic, fleet.Split
	if ms.splitsCache {
		own, other = other, own
	}
	if !other.IsUsed(ms.m, ms.config.CacheDir) || own.IsUsed(ms.m, ms.config.CacheDir) {
		return own
	}
	dir := other.Dir(ms.m, ms.config.CacheDir)
	switch ms.version.Source {
	case saltversion.Installed:
		message := fmt.Sprintf("%s is in the %s layout, which Salt %s does not read, so no minion has data",
			dir, other, ms.version)
		ms.findings.Warn(finding.AccessCacheMissing, dir, message, finding.Manual(refreshAdvice("'*'")))
		return own
	case saltversion.Given:
		ms.findings.Note(finding.AccessAssumed, dir,
			fmt.Sprintf("%s is in the %s layout; it is read as if Salt %s had written it", dir, other, ms.version))
	}
	return other
}

// listing is how the master finds its minions among the keys.
func (ms *master) listing(layout fleet.Layout) fleet.Listing {
	switch {
	// A version that is only assumed says less about the keys than the cache on the disk does.
	case ms.splitsCache && (layout == fleet.Split || ms.version.Source != saltversion.Assumed):
		return fleet.ByDriver
	case ms.listsAnyEntry:
		return fleet.AnyEntry
	}
	return fleet.FilesAndLinks
}

// checkStores fails if the master takes the ids that it matches from a store that nodetrust does not read.
func (ms *master) checkStores() error {
	if !ms.splitsCache {
		return nil
	}
	driver, isSet := ms.config.Settings.Lookup(python.NewStr("keys.cache_driver"))
	if isSet && driver.Text != localKeyDriver {
		return fmt.Errorf("keys.cache_driver is %s, which nodetrust does not read, so it cannot tell which minions "+
			"are accepted; the master does not use the key files in %s", driver, ms.config.KeyStore)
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

// localKeyDriver is the keys.cache_driver that keeps one file for each key.
const localKeyDriver = "localfs_key"
