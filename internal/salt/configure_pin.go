package salt

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// pinnedMasterKey returns the key that the fingerprint is of, from which master_finger can be worked out.
// If the key is not at hand it returns nil, unless the fingerprint cannot be one that Salt would match.
func (e editor) pinnedMasterKey(d daemon, want MinionSettings, cached keydir.File) (*keys.Key, error) {
	pin := want.MasterFinger
	isPinned := func(f keydir.File) bool {
		if f.Key == nil {
			return false
		}
		_, isVariant := pin.Variant(f.Key)
		return isVariant || pin.Matches(f.Key)
	}
	refuse := func(message string) (*keys.Key, error) {
		return nil, finding.Refuse(finding.SaltMasterFingerMismatch, "--fingerprint", message,
			finding.NeedsFingerprint.Remedy(
				finding.Do("read the fingerprint of the master's key").
					By(locateElsewhere(keydir.Master)).On(want.Masters[0]),
				finding.Do("run this command again with that fingerprint")))
	}
	atHand := []keydir.File{cached}
	masters, _ := saltconf.Active(e.m, saltconf.Master, "") // They only save the operator a copy of the key.
	for _, master := range masters {
		atHand = append(atHand, activeDaemon(master).shownPair(e.m).files()...)
	}
	switch i := slices.IndexFunc(atHand, isPinned); {
	case want.MasterKey != nil && !pin.Matches(want.MasterKey):
		return refuse("the key given with --master-pub does not match: " + pin.Mismatch(want.MasterKey))
	case slices.ContainsFunc(d.ownPair(e.m).files(), isPinned):
		return refuse("that is the fingerprint of this minion's own key, and not of its master's")
	case want.MasterKey != nil:
		return want.MasterKey, requireRSA(want.MasterKey, "--master-pub")
	case i >= 0:
		return atHand[i].Key, nil
	case !pin.Fits(d.hash()):
		return nil, finding.Invalidf("--fingerprint was not computed with the minion's hash_type, %s. "+
			"Add --master-pub to have it converted", d.hash())
	case !pin.LooksLikeSalts():
		return refuse("the fingerprint is not written as Salt writes one, so master_finger would never match it. " +
			"It can be converted only with the master's key, which --master-pub takes")
	}
	e.Findings.Add(finding.KeyNote, d.Path,
		"the master's key is not on this machine, so the fingerprint was taken as it is. "+
			"What `nodetrust pki locate` prints on the master is right. "+
			"What salt-key prints in Salt 3008 and later is not, and needs --master-pub", nil)
	return nil, nil
}
