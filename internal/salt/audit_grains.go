package salt

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// host is what an accepted minion last told the master about itself.
type host struct {
	isProxy   bool
	machineID string
	// version is zero if the grain is missing.
	version saltversion.Version
}

// hostsByID has the minions whose grains the master has cached.
type hostsByID map[string]host

// proxyGrains are those that say "proxy" on a proxy minion. A proxy module may set some of them to its device's.
var proxyGrains = []string{"os", "os_family", "kernel"}

var hostGrains = miniondata.Need{
	string(miniondata.Grains): {"os": nil, "os_family": nil, "kernel": nil, "machine_id": nil, "saltversion": nil},
}

func hostOf(grains python.Value) host {
	var h host
	h.isProxy = slices.ContainsFunc(proxyGrains, func(name string) bool { return grains.Get(name).Text == "proxy" })
	h.version, _ = saltversion.Parse(grains.Get("saltversion").Text)
	if id := grains.Get("machine_id"); id.Kind == python.Str && id.Text != "uninitialized" {
		h.machineID = id.Text
	}
	return h
}

// areProxies reports whether some of the ids are known to be proxy minions, and none to be anything else.
func (hosts hostsByID) areProxies(ids []string) bool {
	isOther := func(id string) bool { h, isKnown := hosts[id]; return isKnown && !h.isProxy }
	return slices.ContainsFunc(ids, func(id string) bool { return hosts[id].isProxy }) &&
		!slices.ContainsFunc(ids, isOther)
}

// readHosts reads both layouts of the cache, since a minion that an upgrade has shut out is only in the older one.
func (a *storeAuditor) readHosts() hostsByID {
	config, hosts := a.daemon.config, hostsByID{}
	if config.CacheDir == "" || !config.Flag("minion_data_cache", true) {
		return hosts
	}
	if driver := config.Text("cache", miniondata.LocalDriver); driver != miniondata.LocalDriver {
		a.Findings.Add(finding.KeyNote, a.daemon.Path, "the minions' grains are stored by the cache driver "+driver+
			", so their versions and machine ids were not checked", nil)
		return hosts
	}
	layouts := []miniondata.Layout{miniondata.Classic, miniondata.Split}
	if !a.masterVersion.AtLeast(3008, 0) {
		slices.Reverse(layouts) // The last one counts.
	}
	for _, layout := range layouts {
		if layout.IsUsed(a.m, config.CacheDir) {
			disk := miniondata.Disk{CacheDir: config.CacheDir, Layout: layout, Driver: miniondata.LocalDriver}
			a.addHosts(hosts, disk)
		}
	}
	return hosts
}

func (a *storeAuditor) addHosts(hosts hostsByID, disk miniondata.Disk) {
	ids := a.held[keydir.Accepted].ids()
	cache := miniondata.Read(a.m, disk, ids, ids)
	var adding sync.Mutex
	err := cache.Each(hostGrains, miniondata.HasKey, func(i int, record *miniondata.Record) error {
		if record.Grains.State == miniondata.Unknown {
			return record.Grains.Cause
		}
		if record.Grains.Value.Kind == python.Dict {
			adding.Lock()
			defer adding.Unlock()
			hosts[cache.Minions[i].ID] = hostOf(record.Grains.Value)
		}
		return nil
	})
	if err != nil {
		a.Findings.CouldNotCheck(disk.Layout.Dir(a.m, disk.CacheDir), err)
	}
}

// checkAuthVersions finds the minions that sign in with an older protocol than the master allows.
func (a *storeAuditor) checkAuthVersions(hosts hostsByID) {
	const name = "minimum_auth_version"
	setting, version := a.daemon.config.Settings.Get(name), a.masterVersion
	isGuess := version.Source == saltversion.Assumed && setting.Kind == python.None
	if isGuess || !hasMinimumProtocol(version.Version) {
		return
	}
	minimum, err := strconv.Atoi(a.daemon.config.Text(name, fmt.Sprint(wire.Protocol3)))
	if err != nil {
		a.Findings.CouldNotCheck(setting.Origin.String(), fmt.Errorf("%s is not a whole number", name))
		return
	}
	for id, h := range hosts {
		protocol := int(signInBehaviourOf(h.version).protocol)
		if h.version == (saltversion.Version{}) || protocol >= minimum {
			continue
		}
		a.Findings.AddAs(finding.Warning, finding.SaltSignInRefused, id,
			fmt.Sprintf("the minion %s last reported Salt %s, which authenticates with protocol version %d, but this "+
				"master's %s is %d. Unless the minion has been upgraded since, the master refuses it", id, h.version,
				protocol, name, minimum),
			finding.NeedsDecision.Remedy(
				finding.Do("upgrade the minion to the newest release of Salt 3006 or later"),
				finding.Do(fmt.Sprintf("if the upgrade has to wait, you can set %s: %d on the master. "+
					"That lets the minion in, but also allows one minion to impersonate another", name, protocol))))
	}
}
