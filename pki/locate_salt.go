package pki

import (
	"cmp"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// pairName is the stem of a role's own two key files.
func pairName(role Role) string {
	if role == Master {
		return "master"
	}
	return "minion"
}

func saltSites(m *machine.Machine, scope Scope, role Role, findings *finding.List) ([]site, error) {
	sites, err := saltDirs(m, scope, role)
	if err != nil {
		return nil, err
	}
	pairs := make([]pair, len(sites))
	for i := range sites {
		s := &sites[i]
		if s.Active {
			*findings = append(*findings, s.salt.Findings...)
		}
		s.ID, s.User, s.HashType = s.salt.ID, s.salt.User, s.salt.HashType
		pairs[i] = readPair(m, s.Path, pairName(role))
		// An active directory is known by its .pub alone, but either half of an unused pair can be a stray key.
		if pairs[i].unread() != nil && (pairs[i].public.key == nil || !s.Active) {
			findings.CouldNotCheck(s.Path, cmp.Or(pairs[i].public.unread, pairs[i].private.unread))
		}
		shown := pairs[i]
		if s.Active && s.salt.IsCluster() {
			// Minions never see the pair of a master that is one of a cluster.
			if shown = readPair(m, s.salt.KeyStore, "cluster"); shown.sent() == nil && shown.unread() != nil {
				findings.CouldNotCheck(s.salt.KeyStore, shown.unread())
			}
		}
		s.PublicKey = shown.public.path
		hash, err := keys.ParseHash(s.HashType)
		if key := shown.sent(); key != nil && err == nil {
			s.Fingerprint = key.SaltFingerprint(hash)
		} else if key != nil {
			findings.CouldNotCheck(s.Path, fmt.Errorf("hash_type: %w", err))
		}
	}
	if role != Syndic || scope.Role == Syndic { // otherwise the minion has said it
		reportSplits(m, role, sites, pairs, findings)
	}
	return sites, nil
}

// saltDirs returns the directories that a role uses, and then those that it has left behind.
func saltDirs(m *machine.Machine, scope Scope, role Role) ([]site, error) {
	if scope.PKIDir != "" {
		s, err := namedSaltDir(m, scope, role)
		return []site{s}, err
	}
	configs, err := saltconf.Active(m, saltconf.Role(role), scope.ConfigDir)
	if err != nil {
		return nil, err
	}
	var sites []site
	for _, config := range configs {
		// A default directory is no sign of a daemon that the named settings do not have.
		if scope.ConfigDir == "" || scope.Role != "" || len(config.Files) > 0 {
			sites = append(sites, site{Dir: Dir{Path: config.PKIDir, Active: true, Reason: config.PKIReason}, salt: config})
		}
	}
	if len(sites) == 0 || scope.ConfigDir != "" || role == Syndic {
		return sites, nil
	}
	unused, err := unusedSaltDirs(m, role, configs[0])
	return distinct(m, append(sites, unused...)), err
}

// namedSaltDir is a directory that the caller gave, with the machine's settings if they are for it.
func namedSaltDir(m *machine.Machine, scope Scope, role Role) (site, error) {
	s := site{Dir: Dir{Path: m.Abs(scope.PKIDir), Active: true, Reason: "--pki-dir names it"}, named: true}
	installs, err := saltconf.Installs(m, saltconf.Role(role), scope.ConfigDir)
	if err != nil {
		return s, err
	}
	s.salt, err = saltconf.Load(m, installs[0])
	if scope.ConfigDir == "" && (err != nil || !m.SamePath(s.salt.PKIDir, s.Path)) {
		s.salt, err = saltconf.Bare(m, installs[0], s.Path), nil
	}
	if err == nil && s.salt.KeyStore == s.salt.PKIDir {
		s.salt.KeyStore = s.Path
	}
	return s, err
}

func unusedSaltDirs(m *machine.Machine, role Role, active *saltconf.Config) ([]site, error) {
	installs, err := saltconf.Installs(m, saltconf.Role(role), "")
	if err != nil {
		return nil, err
	}
	var sites []site
	add := func(path, reason string, config *saltconf.Config) {
		isParent := m.Within(path, active.PKIDir) && !readPair(m, path, pairName(role)).exists()
		if m.MayExist(path) && !isParent {
			sites = append(sites, site{Dir: Dir{Path: path, Reason: reason}, salt: config})
		}
	}
	for _, install := range installs {
		switch {
		case install.Active:
			add(install.DefaultPKIDir(m), "unused: it is the default, and the settings move the keys to "+active.PKIDir, active)
		case install.Present(m):
			config, err := saltconf.Load(m, install)
			if err != nil {
				return sites, err
			}
			add(install.DefaultPKIDir(m), install.Reason, config)
			add(config.PKIDir, install.Reason, config)
		}
	}
	return sites, nil
}

// fingerprintIn is a key's fingerprint under a site's hash_type.
func fingerprintIn(s site, key *keys.Key) string { return key.SaltFingerprint(s.hash()) }

func (s site) hash() keys.Hash {
	if hash, err := keys.ParseHash(s.salt.HashType); err == nil {
		return hash
	}
	return keys.SHA256
}
