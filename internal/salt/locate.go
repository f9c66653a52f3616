package salt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// Locate returns Salt's key directories in scope, active ones first within a role.
// Settings that cannot be read are a finding; the error is for input that is over a limit.
func Locate(m *machine.Machine, scope keydir.Scope) (keydir.Survey, error) {
	_, survey, err := locate(m, scope)
	return survey, err
}

func locate(m *machine.Machine, scope keydir.Scope) ([]daemon, keydir.Survey, error) {
	var all []daemon
	var survey keydir.Survey
	roles := rolesIn(m, scope)
	if len(roles) > 0 && scope.PKIDir == "" {
		// What keeps Salt's root from being known hides every role. Other failures are reported with each below.
		if _, err := saltconf.Installs(m, saltconf.Role(roles[0]), scope.ConfigDir); machine.IsHiveError(err) {
			survey.CouldNotSearch(string(finding.Salt), err)
			return nil, survey, nil
		}
	}
	for _, role := range roles {
		daemons, err := daemonsOf(m, scope, role)
		if finding.IsInvalid(err) {
			return nil, survey, err
		} else if err != nil {
			survey.CouldNotSearch("salt "+string(role), err)
			continue
		}
		pairs := make([]pair, len(daemons))
		for i := range daemons {
			pairs[i] = daemons[i].describe(m, role, &survey.Findings)
			survey.Dirs = append(survey.Dirs, daemons[i].Dir)
			daemons[i].reportUnconfirmed(&survey)
		}
		if role != keydir.Syndic || scope.Role == keydir.Syndic { // otherwise the minion has said it
			reportSplits(m, daemons, pairs, &survey.Findings)
		}
		all = append(all, daemons...)
	}
	return all, survey, nil
}

// whyUnconfirmed says why a daemon may not use this directory, which was taken from --config-dir.
// It is then not changed.
func (d daemon) whyUnconfirmed() error {
	if d.isNamed {
		return nil
	}
	return d.config.Unconfirmed
}

func (d daemon) reportUnconfirmed(survey *keydir.Survey) {
	switch err := d.whyUnconfirmed(); {
	case err != nil && d.Exists:
		survey.Findings.Add(finding.KeyNote, d.Path,
			fmt.Sprintf("the keys that go with --config-dir are in %s, but %v", d.Path, err), nil)
	case err != nil:
		survey.CouldNotSearch(string(finding.Salt), err)
	}
}

// rolesIn returns Salt's roles in scope. The content of a directory that is named tells whose it is.
func rolesIn(m *machine.Machine, scope keydir.Scope) []keydir.Role {
	roles := scope.Roles(finding.Salt)
	if scope.PKIDir == "" || scope.Role != "" {
		return roles
	}
	has := func(role keydir.Role) bool {
		return slices.ContainsFunc(namesOf(role), func(name string) bool {
			return m.Exists(m.Join(scope.PKIDir, name))
		})
	}
	return slices.DeleteFunc(roles, func(role keydir.Role) bool {
		isMaster := role == keydir.Master && has(keydir.Master)
		isMinion := role == keydir.Minion && (has(keydir.Minion) || !has(keydir.Master))
		return !isMaster && !isMinion
	})
}

// namesOf returns the names by which a Salt daemon's key directory is recognised.
func namesOf(role keydir.Role) []string {
	names := []string{pairName(role) + ".pem", pairName(role) + ".pub"}
	if role == keydir.Master {
		return append(names, keystore.DirNames()...)
	}
	return append(names, trustOf(role).fileName)
}

// describe fills in the daemon's Dir, and returns its own pair.
func (d *daemon) describe(m *machine.Machine, role keydir.Role, findings *finding.List) pair {
	d.Tool, d.Role, d.Exists = finding.Salt, role, m.IsDir(d.Path)
	d.ID, d.User, d.HashType = d.config.ID, cmp.Or(d.config.Account, d.config.User), d.config.HashType
	if d.Active {
		*findings = append(*findings, d.config.Findings...)
	}
	own := d.ownPair(m)
	// An active directory is known by its .pub alone, but either half of an unused pair can be a stray key.
	if own.readError() != nil && (own.public.Key == nil || !d.Active) {
		findings.CouldNotCheck(d.Path, cmp.Or(own.public.Unread, own.private.Unread))
	}
	shown := own
	if d.Active && d.config.IsCluster() {
		if shown = d.clusterPair(m); shown.presented() == nil && shown.readError() != nil {
			findings.CouldNotCheck(d.config.KeyStore, shown.readError())
		}
	}
	d.PublicKey = shown.public.Path
	hash, err := keys.ParseHash(d.HashType)
	if key := shown.presented(); key != nil && err == nil {
		d.Fingerprint = key.SaltFingerprint(hash)
	} else if key != nil {
		findings.CouldNotCheck(d.Path, fmt.Errorf("hash_type: %w", err))
	}
	return own
}

// clusterPair is what the minions of a cluster see in place of each master's own pair.
func (d daemon) clusterPair(m *machine.Machine) pair {
	return readPair(m, d.config.KeyStore, "cluster")
}

// shownPair is the pair that a master's minions see.
func (d daemon) shownPair(m *machine.Machine) pair {
	if d.config.IsCluster() {
		return d.clusterPair(m)
	}
	return d.ownPair(m)
}

func activeDaemon(config *saltconf.Config) daemon {
	dir := keydir.Dir{Role: keydir.Role(config.Role), Path: config.PKIDir, Active: true, Reason: config.PKIReason}
	return daemon{Dir: dir, config: config}
}

// daemonsOf returns the directories that a role uses, and then those that it has left behind.
func daemonsOf(m *machine.Machine, scope keydir.Scope, role keydir.Role) ([]daemon, error) {
	if scope.PKIDir != "" {
		named, err := namedDaemon(m, scope, role)
		return []daemon{named}, err
	}
	if role == keydir.Proxy {
		return proxyDaemons(m, scope.ConfigDir)
	}
	configs, err := saltconf.Active(m, saltconf.Role(role), scope.ConfigDir)
	if err != nil {
		return nil, err
	}
	var active []daemon
	for _, config := range configs {
		// A default directory is no sign of a daemon that the named settings do not have.
		holdsKeys := m.IsWindows() && m.Within(config.ConfigDir, config.PKIDir)
		if scope.ConfigDir == "" || scope.Role != "" || len(config.Files) > 0 || holdsKeys {
			active = append(active, activeDaemon(config))
		}
	}
	if len(active) == 0 || scope.ConfigDir != "" || role == keydir.Syndic {
		return active, nil
	}
	return withUnusedDirs(m, role, active)
}

// namedDaemon is a directory that the caller gave, with the machine's settings if they are for it.
func namedDaemon(m *machine.Machine, scope keydir.Scope, role keydir.Role) (daemon, error) {
	dir := keydir.Dir{Role: role, Path: m.Abs(scope.PKIDir), Active: true, Reason: "it was given with --pki-dir"}
	if role == keydir.Minion {
		proxies, _ := proxyDaemons(m, scope.ConfigDir) // Without their settings, it is taken for a minion's.
		for _, proxy := range proxies {
			if m.SamePath(proxy.Path, dir.Path) {
				return daemon{Dir: dir, config: proxy.config, isNamed: true, proxyIDs: proxy.proxyIDs}, nil
			}
		}
	}
	installs, err := saltconf.Installs(m, saltconf.Role(role), scope.ConfigDir)
	if err != nil && (m.IsMounted() || !m.IsWindows()) {
		// Salt's root or its start is not known, but settings that lead to the directory are usually two levels up.
		installs, err = saltconf.Installs(m, saltconf.Role(role), m.Dir(m.Dir(dir.Path)))
	}
	if err != nil {
		return daemon{}, err
	}
	loaded, err := saltconf.Load(m, installs[0])
	if scope.ConfigDir == "" && (err != nil || !m.SamePath(loaded.PKIDir, dir.Path)) {
		loaded, err = saltconf.Bare(m, installs[0], dir.Path), nil
	}
	if err != nil {
		return daemon{}, err
	}
	config := *loaded
	if config.KeyStore == config.PKIDir {
		config.KeyStore = dir.Path
	}
	return daemon{Dir: dir, config: &config, isNamed: true}, nil
}

// withUnusedDirs adds to the active directories those that other layouts, or the defaults, have left behind.
func withUnusedDirs(m *machine.Machine, role keydir.Role, daemons []daemon) ([]daemon, error) {
	installs, err := saltconf.Installs(m, saltconf.Role(role), "")
	if err != nil {
		return nil, err
	}
	active := daemons[0].config
	add := func(path, reason string, config *saltconf.Config) {
		isParent := m.Within(path, active.PKIDir) && !readPair(m, path, pairName(role)).exists()
		if m.MayExist(path) && !isParent {
			daemons = append(daemons, daemon{Dir: keydir.Dir{Path: path, Reason: reason}, config: config})
		}
	}
	for _, install := range installs {
		switch {
		case install.Active:
			reason := "unused: it is the default, but the configuration puts the keys in " + active.PKIDir
			add(install.DefaultPKIDir(m), reason, active)
		case install.Present(m):
			config, err := saltconf.Load(m, install)
			if err != nil {
				return nil, err
			}
			add(install.DefaultPKIDir(m), install.Reason, config)
			add(config.PKIDir, install.Reason, config)
		}
	}
	return keydir.Distinct(m, daemons, func(d daemon) string { return d.Path }), nil
}
