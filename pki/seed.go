package pki

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// Seed installs a minion's pair where the service will read it, and id if it is not empty.
// Of the scope it uses ConfigDir and PKIDir.
func Seed(m *machine.Machine, scope Scope, key *keys.Key, id string, mode Mode) (Repair, error) {
	if _, err := key.PrivatePEM(); err != nil {
		return Repair{}, finding.Invalidf("the key to seed: %w", err)
	}
	if id != "" {
		if problem := idProblem(id); problem != "" {
			return Repair{}, finding.Invalidf("--id %+q %s", id, problem)
		}
	}
	if err := needRSA(key, "the key to seed"); err != nil {
		return Repair{}, err
	}
	targets, err := seedTargets(m, scope, id)
	if err != nil {
		return Repair{}, err
	}
	repair, err := runRepair(m, targets[0].Path, mode, func(r *repairer) error {
		for _, s := range targets {
			if err := r.seed(s, key, id, mode.Force); err != nil {
				return err
			}
		}
		r.restart(targets[0].salt)
		return nil
	})
	repair.Fingerprint = fingerprintIn(targets[0], key)
	return repair, err
}

// seedTargets is the active directory and, while the Windows installer would still
// choose another, that one too: the service then sends this key either way.
func seedTargets(m *machine.Machine, scope Scope, id string) ([]site, error) {
	active, err := saltTarget(m, scope, Minion)
	if err != nil {
		return nil, err
	}
	targets := []site{active}
	installs, err := saltconf.Installs(m, saltconf.Minion, scope.ConfigDir)
	if err != nil {
		return nil, err
	}
	for _, install := range installs {
		if install.InstallersChoice && !active.named {
			config, err := saltconf.Load(m, install)
			if err != nil {
				return nil, err
			}
			targets = append(targets, site{Dir: Dir{Path: config.PKIDir}, salt: config})
		}
	}
	for i, s := range targets {
		// The id can be a part of the directory's name.
		if id != "" && !s.named && s.salt.IDSource != saltconf.FromSettings {
			targets[i].Path = s.salt.WithCachedID(m, id).PKIDir
		}
	}
	return targets, nil
}

func (r *repairer) seed(s site, key *keys.Key, id string, force bool) error {
	old := readPair(r.m, s.Path, pairName(Minion))
	if err := old.unread(); err != nil {
		return err
	}
	// Beside this private key, another public one is just a job half done.
	other := old.private
	if len(other.data) == 0 {
		other = old.public
	}
	if !force && !other.holds(key) && (other.key != nil || len(old.private.data) > 0) {
		held := "something that is no usable key"
		if other.key != nil {
			held = "another key, " + fingerprintIn(s, other.key)
		}
		return finding.Refuse(finding.Refused, s.Path, fmt.Sprintf("%s holds %s, which the master may have accepted", other.path, held),
			"to replace it, add --force; it then goes to a backup")
	}
	d, err := r.openKeyDir(s)
	if err != nil {
		return err
	}
	private, err := privateText(key, old.private)
	if err != nil {
		return err
	}
	public := key.PublicPEM()
	if old.public.isCanonical(key) {
		public = old.public.data
	} else if old.public.holds(key) {
		r.warnOfTextChange(old.public)
	}
	if err := r.installPair(d, old, private, public); err != nil || id == "" {
		return err
	}
	return r.cacheID(s.salt, id)
}

func (r *repairer) cacheID(config *saltconf.Config, id string) error {
	wanted := config.WithCachedID(r.m, id).ID
	switch {
	case config.IDSource == saltconf.FromSettings && config.ID != wanted:
		origin := config.Settings.Get("id").Origin.String()
		return finding.Refuse(finding.Refused, origin, fmt.Sprintf("%s sets the id to %s, which beats --id %s", origin, config.ID, id), "change that setting, or leave out --id")
	case config.ID == wanted && config.IDSource != saltconf.FromHostname:
		return nil
	case !config.Flag("minion_id_caching", true):
		return finding.Refuse(finding.Refused, config.IDFile, "minion_id_caching is off, so Salt would not read the id from "+config.IDFile, "set id in the minion's settings, and leave out --id")
	}
	return r.Write(config.IDFile, machine.Content{Data: []byte(id)}, "the id "+id)
}
