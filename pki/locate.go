package pki

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppetconf"
	"github.com/nodetrust/nodetrust/internal/saltconf"
)

// Dir is a directory of keys.
type Dir struct {
	Tool Tool   `json:"tool"`
	Role Role   `json:"role"`
	Path string `json:"path"`
	// Active marks the directory that the service uses, and Reason says why it does or does not.
	Active bool   `json:"active"`
	Exists bool   `json:"exists"`
	Reason string `json:"reason"`
	// ID is the minion's or master's id, or the certname.
	ID       string `json:"id"`
	User     string `json:"user"`
	HashType string `json:"hash_type"`
	// Fingerprint is Salt's for the daemon's public key, or Puppet's for the certificate or request.
	Fingerprint string `json:"fingerprint"`
	// PublicKey is the file of the key that a Salt daemon presents. In a cluster that is the cluster's.
	PublicKey string `json:"public_key"`
}

// site is a Dir with the settings behind it: Salt's or Puppet's.
type site struct {
	Dir
	salt   *saltconf.Config
	puppet *puppetconf.Config
	// named marks a directory that the caller gave.
	named bool
}

// Locate returns every key directory in scope, active ones first within a role.
// Settings that cannot be read are a finding; the error is for a scope that makes no sense.
func Locate(m *machine.Machine, scope Scope) ([]Dir, finding.List, error) {
	sites, findings, err := locate(m, scope)
	dirs := make([]Dir, len(sites))
	for i, s := range sites {
		dirs[i] = s.Dir
	}
	if err == nil && len(dirs) == 0 && len(findings) == 0 {
		findings.Error(pkiNone, "", scope.NothingFound().Error(), "")
	}
	return dirs, findings, err
}

// NothingFound is the error for a machine that has no directory in scope.
func (s Scope) NothingFound() error {
	what := "Salt or Puppet"
	if s.Role != "" {
		what = string(s.Role.tool()) + " " + string(s.Role)
	} else if s.Tool != "" {
		what = string(s.Tool)
	}
	return errors.New("found no settings or keys of " + what + " in " + cmp.Or(s.ConfigDir, "the usual places"))
}

func locate(m *machine.Machine, scope Scope) ([]site, finding.List, error) {
	wanted, err := scope.roles(m)
	if err != nil {
		return nil, nil, err
	}
	var sites []site
	var findings finding.List
	if wanted[0].tool() == Salt && scope.PKIDir == "" {
		// Whatever keeps the installs from being listed is reported with the roles below.
		if installs, _ := saltconf.Installs(m, saltconf.Role(wanted[0]), scope.ConfigDir); len(installs) > 0 && installs[0].Unconfirmed != nil {
			findings.CouldNotCheck(string(Salt), installs[0].Unconfirmed)
		}
	}
	for _, role := range wanted {
		find := saltSites
		if role.tool() == Puppet {
			find = puppetSites
		}
		found, err := find(m, scope, role, &findings)
		if finding.IsInvalid(err) {
			return nil, nil, err
		} else if err != nil {
			findings.CouldNotCheck(string(role.tool())+" "+string(role), err)
		}
		for i := range found {
			found[i].Tool, found[i].Role, found[i].Exists = role.tool(), role, m.IsDir(found[i].Path)
		}
		sites = append(sites, found...)
	}
	return sites, findings, nil
}

// roles returns the roles that the scope leaves.
func (s Scope) roles(m *machine.Machine) ([]Role, error) {
	for _, dir := range []string{s.ConfigDir, s.PKIDir, s.SSLDir, s.CADir} {
		if dir == "" {
			continue
		}
		if info, err := m.Stat(dir); err != nil {
			return nil, err
		} else if info.Kind != machine.Directory {
			return nil, finding.Invalidf("%s is a %s, not a directory", dir, info.Kind)
		}
	}
	left := slices.DeleteFunc(slices.Clone(roles), func(r Role) bool {
		return s.Tool != "" && r.tool() != s.Tool || s.Role != "" && r != s.Role || !s.namesDirOf(m, r)
	})
	if len(left) == 0 {
		return nil, finding.Invalidf("--tool, --role and the directories that are named do not fit each other")
	}
	return left, nil
}

func (s Scope) namesDirOf(m *machine.Machine, r Role) bool {
	switch {
	case s.PKIDir == "" && s.SSLDir == "" && s.CADir == "":
		return true
	case r == Agent:
		return s.SSLDir != ""
	case r == CA:
		return s.CADir != ""
	case s.PKIDir == "" || s.Role != "":
		return s.PKIDir != ""
	}
	// The content tells whose directory it is.
	has := func(role Role) bool {
		return slices.ContainsFunc(namesOf(role), func(name string) bool { return m.Exists(m.Join(s.PKIDir, name)) })
	}
	return r == Master && has(Master) || r == Minion && (has(Minion) || !has(Master))
}

// namesOf returns the names by which a Salt daemon's key directory is recognised.
func namesOf(role Role) []string {
	names := []string{pairName(role) + ".pem", pairName(role) + ".pub"}
	if role == Master {
		return append(names, stateDirs()...)
	}
	trusted, _ := trustOf(role)
	return append(names, trusted)
}

// distinct drops the sites that lead to the same directory as an earlier one.
func distinct(m *machine.Machine, sites []site) []site {
	seen := map[string]bool{}
	return slices.DeleteFunc(sites, func(s site) bool {
		resolved, _ := m.Resolve(s.Path) // whoever reads the directory reports what is wrong with it
		repeated := seen[m.PathKey(resolved)]
		seen[m.PathKey(resolved)] = true
		return repeated
	})
}
