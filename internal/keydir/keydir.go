// Package keydir holds what the key directories of Salt and Puppet have in common: how one
// is named and described, how its files are read, what an audit reports, and how a repair writes.
package keydir

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Role is the part that a machine plays.
type Role string

// The roles: Salt's four, then Puppet's two.
const (
	Minion Role = "minion"
	Master Role = "master"
	Syndic Role = "syndic"
	Proxy  Role = "proxy"
	Agent  Role = "agent"
	CA     Role = "ca"
)

var roles = []Role{Minion, Master, Syndic, Proxy, Agent, CA}

// Tool is the tool that has this role.
func (r Role) Tool() finding.Tool {
	if r == Agent || r == CA {
		return finding.Puppet
	}
	return finding.Salt
}

// Dir is a directory of keys.
type Dir struct {
	Tool finding.Tool `json:"tool"`
	Role Role         `json:"role"`
	Path string       `json:"path"`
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
	// CAFingerprint is what Puppet's setting ca_fingerprint takes for a CA: the SHA-256 of its whole bundle.
	CAFingerprint string `json:"ca_fingerprint"`
}

// Survey is the result of a search for key directories.
type Survey struct {
	Dirs     []Dir
	Findings finding.List
	// Partial means that settings could not be read, so a service may use a directory that is not in Dirs.
	Partial bool
}

// CouldNotSearch records that err kept the directories of subject from being found.
func (s *Survey) CouldNotSearch(subject string, err error) {
	s.Findings.CouldNotCheck(subject, err)
	s.Partial = true
}

// ActivePaths returns the directories that are in use, each once.
// That of proxy minions counts only where there is no other, since they run beside a minion or master.
func (s Survey) ActivePaths() []string {
	hasOther := slices.ContainsFunc(s.Dirs, func(dir Dir) bool { return dir.Active && dir.Role != Proxy })
	var paths []string
	for _, dir := range s.Dirs {
		if dir.Active && (dir.Role != Proxy || !hasOther) && !slices.Contains(paths, dir.Path) {
			paths = append(paths, dir.Path)
		}
	}
	return paths
}

// Scope says which directories are meant. The zero Scope is all that the machine has,
// and naming a directory limits it to that one.
type Scope struct {
	Tool finding.Tool
	Role Role
	// ConfigDir holds the settings of Salt or Puppet.
	ConfigDir             string
	PKIDir, SSLDir, CADir string
	Certname              string
}

// NothingFound is the error for a machine that has no directory in scope.
func (s Scope) NothingFound() error {
	what := "Salt or Puppet"
	if s.Role != "" {
		what = string(s.Role.Tool()) + " " + string(s.Role)
	} else if s.Tool != "" {
		what = string(s.Tool)
	}
	return errors.New("found no configuration or keys of " + what + " in " + cmp.Or(s.ConfigDir, "the usual places"))
}

// Validate refuses a scope that names a directory which is not there, or that leaves no role.
func (s Scope) Validate(m *machine.Machine) error {
	for _, dir := range []string{s.ConfigDir, s.PKIDir, s.SSLDir, s.CADir} {
		if dir == "" {
			continue
		}
		if info, err := m.Stat(dir); err != nil {
			return err
		} else if info.Kind != machine.Directory {
			return finding.Invalidf("%s is a %s, not a directory", dir, info.Kind)
		}
	}
	if !slices.ContainsFunc(roles, s.covers) {
		return finding.Invalidf("--tool, --role and the directories that you named contradict each other")
	}
	return nil
}

// Roles returns the roles of one tool that the scope leaves.
func (s Scope) Roles(tool finding.Tool) []Role {
	return slices.DeleteFunc(slices.Clone(roles), func(r Role) bool { return r.Tool() != tool || !s.covers(r) })
}

func (s Scope) covers(r Role) bool {
	switch {
	case s.Tool != "" && r.Tool() != s.Tool, s.Role != "" && r != s.Role:
		return false
	case s.PKIDir == "" && s.SSLDir == "" && s.CADir == "":
		return true
	case r == Agent:
		return s.SSLDir != ""
	case r == CA:
		return s.CADir != ""
	}
	return s.PKIDir != ""
}

// Distinct drops the items whose path leads to the same directory as an earlier one's.
func Distinct[T any](m *machine.Machine, items []T, path func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		resolved, _ := m.Resolve(path(item)) // whoever reads the directory reports what is wrong with it
		repeated := seen[m.PathKey(resolved)]
		seen[m.PathKey(resolved)] = true
		return repeated
	})
}
