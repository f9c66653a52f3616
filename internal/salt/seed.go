package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// Seed installs a minion's pair where the service will read it, and id if it is not empty.
// Of the scope it uses ConfigDir and PKIDir.
func Seed(m *machine.Machine, scope keydir.Scope, key *keys.Key, id string, mode keydir.Mode) (keydir.Repair, error) {
	if _, err := key.PrivatePEM(); err != nil {
		return keydir.Repair{}, finding.Invalidf("the key to seed: %w", err)
	}
	if id != "" && idProblem(id) != "" {
		return keydir.Repair{}, finding.Invalidf("--id %+q %s", id, idProblem(id))
	}
	if err := requireRSA(key, "the key to seed"); err != nil {
		return keydir.Repair{}, err
	}
	targets, err := seedTargets(m, scope, id)
	if err != nil {
		return keydir.Repair{}, err
	}
	repair, err := edit(m, targets[0].Path, mode, func(e editor) error {
		for _, d := range targets {
			if err := e.seed(d, key, id, mode.Force); err != nil {
				return err
			}
		}
		e.adviseRestart(targets[0].config)
		return nil
	})
	repair.Fingerprint = targets[0].fingerprint(key)
	return repair, err
}

// seedTargets is the active directory and, while the Windows installer would still
// choose another, that one too: the service then sends this key either way.
func seedTargets(m *machine.Machine, scope keydir.Scope, id string) ([]daemon, error) {
	active, err := daemonToRepair(m, scope, keydir.Minion)
	if err != nil {
		return nil, err
	}
	targets := []daemon{active}
	if active.isNamed {
		return targets, nil
	}
	installs, err := saltconf.Installs(m, saltconf.Minion, scope.ConfigDir)
	if err != nil {
		return nil, err
	}
	for _, install := range installs {
		if install.InstallersChoice {
			config, err := saltconf.Load(m, install)
			if err != nil {
				return nil, err
			}
			targets = append(targets, daemon{Dir: keydir.Dir{Path: config.PKIDir}, config: config})
		}
	}
	for i, d := range targets {
		// The id can be a part of the directory's name.
		if id != "" && d.config.IDSource != saltconf.FromSettings {
			targets[i].Path = d.config.WithCachedID(m, id).PKIDir
		}
	}
	return targets, nil
}

func (e editor) seed(d daemon, key *keys.Key, id string, force bool) error {
	old := readPair(e.m, d.Path, pairName(keydir.Minion))
	if err := old.readError(); err != nil {
		return err
	}
	// If either half is of this key, the other is a stranger, or a job half done.
	other := old.private
	if len(other.Data) == 0 {
		other = old.public
	}
	if !force && !other.Holds(key) && !old.public.Holds(key) && (other.Key != nil || len(old.private.Data) > 0) {
		held := "something that is not a usable key"
		if other.Key != nil {
			held = "a different key, " + d.fingerprint(other.Key)
		}
		return finding.Refuse(finding.Refused, d.Path,
			fmt.Sprintf("the file %s already contains %s, which the master may have accepted", other.Path, held),
			finding.NeedsDecision.Remedy(d.readAcceptedKey()).Then(
				finding.Do("if the key that is here is no longer needed, `nodetrust pki seed --help` says how to "+
					"replace it")))
	}
	private, err := privateText(key, old.private)
	if err != nil {
		return err
	}
	public := key.PublicPEM()
	switch {
	case isCanonical(old.public, key):
		public = old.public.Data
	case old.public.Holds(key):
		e.warnOfTextChange(old.public)
	case old.public.Key != nil:
		e.warnOfNewKey(d, key, old.public)
	}
	if err := e.installPair(d, old, private, public); err != nil || id == "" {
		return err
	}
	if err := d.config.Unconfirmed; err != nil {
		return fmt.Errorf("it is not known where Salt reads minion_id, so leave out --id: %w", err)
	}
	return e.cacheID(d.config, id)
}

func (e editor) cacheID(config *saltconf.Config, id string) error {
	wanted := config.WithCachedID(e.m, id).ID
	switch {
	case config.IDSource == saltconf.FromSettings && config.ID != wanted:
		origin := config.Settings.Get("id").Origin.String()
		return finding.Refuse(finding.Refused, origin,
			fmt.Sprintf("%s sets the id to %s, which overrides --id %s", origin, config.ID, id),
			finding.Manual("change that setting, or leave out --id"))
	case config.ID == wanted && config.IDSource != saltconf.FromHostname:
		return nil
	case !config.Flag("minion_id_caching", true):
		return finding.Refuse(finding.Refused, config.IDFile,
			"minion_id_caching is off, so Salt would not read the id from "+config.IDFile,
			finding.Manual("set id in the minion's configuration file, and leave out --id"))
	}
	return e.Write(config.IDFile, machine.Content{Data: []byte(id)}, "the minion id "+id)
}
