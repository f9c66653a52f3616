package keystore

import (
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// behaviour is how a run of Salt releases reads its key directories.
// The zero value takes the files, and the links to files, for keys.
type behaviour struct {
	// listsAnyEntry takes any name among the accepted keys for a minion, a directory or a dangling link too.
	listsAnyEntry bool
	// usesDriver reads keys through keys.cache_driver. The driver for files ignores links, and
	// gives each id one state, in which pending or rejected beats accepted.
	usesDriver bool
	// confinesLinks refuses a minion's requests if a link takes the accepted keys, or its own, elsewhere.
	confinesLinks bool
}

// behaviours is the version table, oldest first. A row holds until the next one.
var behaviours = []struct {
	since saltversion.Version
	behaviour
}{
	{saltversion.Version{Major: 3006, Minor: 12}, behaviour{confinesLinks: true}},
	{saltversion.Version{Major: 3007}, behaviour{listsAnyEntry: true}},
	{saltversion.Version{Major: 3007, Minor: 4}, behaviour{listsAnyEntry: true, confinesLinks: true}},
	{saltversion.Version{Major: 3008}, behaviour{usesDriver: true, confinesLinks: true}},
}

func behaviourOf(version saltversion.Version) (found behaviour) {
	for _, row := range behaviours {
		if version.Compare(row.since) >= 0 {
			found = row.behaviour
		}
	}
	return found
}

// behaviourFor believes a version that is only assumed if the disk has minion data in the layout
// of 3008. Without that the master is likely older.
func behaviourFor(m *machine.Machine, master *saltconf.Config, version saltversion.Choice) behaviour {
	if version.Source == saltversion.Assumed {
		cached, _ := m.ReadDir(miniondata.Split.Dir(m, master.CacheDir)) // What cannot be read proves nothing.
		if len(cached) == 0 {
			return behaviour{}
		}
	}
	return behaviourOf(version.Version)
}
